//! One point of a run.

use ioduel_sys::units::Span;
use serde::{Deserialize, Serialize, Serializer};

use crate::metric::{Metric, Percentile};
use crate::reply::Check;
use crate::scenario::Layer;

/// One point of the plan: what its cells were given, and how they are to be judged.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Workload {
    pub point: Layer,
    pub part: String,
    /// The keys of `point` that this part sweeps.
    pub axes: Vec<String>,
    pub title: String,
    pub open_loop: bool,
    pub offered_rate: Option<u64>,
    /// Connections times pipeline depth.
    pub in_flight: u64,
    pub idle: u64,
    #[serde(default)]
    pub subscribers: u64,
    /// For a point with a log: before each round, the time of a bare write and sync of its record.
    #[serde(default)]
    pub bare_sync_us: Vec<f64>,
    pub server_cpus: usize,
    pub load_threads: usize,
    /// The load runs on a server's core.
    #[serde(default)]
    pub shared_cores: bool,
    /// `None` if the entries call no other server.
    #[serde(default)]
    pub upstream: Option<UpstreamPlace>,
    /// With TLS: the point that has the same workload in plain text, if there is one.
    #[serde(default)]
    pub plain: Option<Layer>,
    pub baseline: String,
    pub metric: Metric,
    pub show: Vec<Metric>,
    /// `None`: steady bodies must be equal; where all vary, the statuses, and the mean lengths within a tenth.
    #[serde(default)]
    pub check: Option<Check>,
    /// In percent.
    pub margin: Option<f64>,
    /// With `--precision`: how many times the intervals were looked at.
    pub looks: Option<u32>,
    pub slo: Option<Slo>,
    /// The wait that each request asks for.
    #[serde(serialize_with = "plainly")]
    pub sleep_millis: Option<f64>,
    /// Some of its requests wait on a timer.
    #[serde(default)]
    pub uses_timers: bool,
    /// With `--syscall-tax`: what it added to an empty system call, as measured.
    #[serde(default)]
    pub syscall_tax_ns: Option<f64>,
    pub needs_cores: Option<usize>,
}

/// Where the servers that the entries call ran.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct UpstreamPlace {
    pub cpus: usize,
    pub shares_load_cores: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Slo {
    pub percentile: Percentile,
    pub limit: Span,
}

impl Workload {
    /// The median over the rounds.
    pub fn bare_sync(&self) -> Option<f64> {
        let mut times = self.bare_sync_us.clone();
        times.sort_by(f64::total_cmp);
        times.get(times.len() / 2).copied()
    }

    pub fn upstream_shares_load_cores(&self) -> bool {
        self.upstream.is_some_and(|place| place.shares_load_cores)
    }

    pub fn is_answerable(&self) -> bool {
        self.needs_cores
            .is_none_or(|cores| self.server_cpus >= cores)
    }
}

/// A whole number is written as one, for readers that expect no fraction.
fn plainly<S: Serializer>(number: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    match number {
        Some(whole) if whole.fract() == 0.0 => serializer.serialize_u64(*whole as u64),
        _ => number.serialize(serializer),
    }
}
