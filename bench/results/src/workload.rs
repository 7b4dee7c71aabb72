//! One point of a run.

use ioduel_sys::units::Span;
use serde::{Deserialize, Serialize, Serializer};

use crate::interval::Interval;
use crate::metric::{Metric, Percentile};
use crate::reply::Check;
use crate::scenario::Layer;

/// In fewer rounds than this, the hot connections might by luck fall on the workers in the same way
/// each time. The interval would then be narrow, and wrong.
pub const ROUNDS_TO_SAMPLE_PLACEMENT: usize = 13;

/// One point of the plan: what its cells were given, and how they are to be judged.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Workload {
    /// The settings that tell this point from the run's others. Cells and comparisons repeat it.
    pub point: Layer,
    pub part: String,
    /// Parts with the same group share a chart.
    #[serde(default)]
    pub group: Option<String>,
    /// The part as a phrase for the answer's sentences, such as `with TLS`.
    #[serde(default)]
    pub when: Option<String>,
    /// The keys of `point` that this part sweeps.
    pub axes: Vec<String>,
    pub title: String,
    /// Whether the point only finds the peak rate for a later one. A probe is neither shown nor
    /// judged.
    #[serde(default)]
    pub probe: bool,
    /// Why the point got no rounds although it was planned.
    #[serde(default)]
    pub skipped: Option<String>,
    pub open_loop: bool,
    pub offered_rate: Option<u64>,
    /// Connections times pipeline depth.
    pub in_flight: u64,
    /// The connections that the load means to open for each request; `None` in older files.
    #[serde(default)]
    pub connects_per_request: Option<f64>,
    pub idle: u64,
    #[serde(default)]
    pub subscribers: u64,
    /// For a point with a log: before each round, the time of a bare write and sync of its record.
    #[serde(default)]
    pub bare_sync_us: Vec<f64>,
    /// For a point with a log, or with more workers than CPUs: before each round, how busy the CPUs
    /// were with no load.
    #[serde(default)]
    pub background: Vec<Background>,
    pub server_cpus: usize,
    pub load_threads: usize,
    /// The load runs on a server's core.
    #[serde(default)]
    pub shared_cores: bool,
    /// Where the upstreams ran; `None` if the entries call no other server.
    #[serde(default)]
    pub upstream: Option<UpstreamPlace>,
    /// With TLS: the point that has the same workload in plain text, if there is one.
    #[serde(default)]
    pub plain: Option<Layer>,
    pub baseline: String,
    /// The metric that the plan asked for.
    pub metric: Metric,
    /// A flag or the scenario named `metric`; it is not merely the default for this kind of load.
    #[serde(default)]
    pub metric_is_named: bool,
    /// The metric that decides this point: `metric`, or the nearest one that its figures can judge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judged: Option<Metric>,
    /// Further metrics to tabulate and compare.
    pub show: Vec<Metric>,
    /// Pairs of labels that the scenario's answer compares, besides the usual pairs.
    #[serde(default)]
    pub pairs: Vec<[String; 2]>,
    /// What the entries' replies must agree in. With `None`, steady bodies must be equal; where all
    /// vary, the statuses must be, and the mean lengths must be within a tenth.
    #[serde(default)]
    pub check: Option<Check>,
    /// Differences within this many percent are a tie.
    pub margin: Option<f64>,
    /// `--fail-over` holds this point's entries against the baseline.
    #[serde(default)]
    pub gated: bool,
    /// The part of the 5% chance of error that this point's intervals may spend; `None` is all of
    /// it. The rest went to the other looks at its intervals, and to a gate's other points.
    #[serde(default)]
    pub error_share: Option<f64>,
    /// How earlier releases recorded `error_share`.
    #[serde(default, skip_serializing)]
    pub looks: Option<u32>,
    pub slo: Option<Slo>,
    /// The wait that each request asks for.
    #[serde(serialize_with = "plainly")]
    pub sleep_millis: Option<f64>,
    /// Whether some of the requests wait on a timer.
    #[serde(default)]
    pub uses_timers: bool,
    /// Whether some of the requests are for files.
    #[serde(default)]
    pub uses_files: bool,
    /// Whether some of those files are dropped from the page cache before each turn.
    #[serde(default)]
    pub evicts_files: bool,
    /// The blocks of the data file that the mean request reads; `None` if the requests read none.
    #[serde(default)]
    pub reads_per_request: Option<f64>,
    /// Whether the data file is read with `O_DIRECT`.
    #[serde(default)]
    pub bypasses_page_cache: bool,
    /// With `--mirror`: how the external's cost splits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirror: Option<Mirror>,
    /// With `--syscall-tax`: what it added to an empty system call, as measured.
    #[serde(default)]
    pub syscall_tax_ns: Option<f64>,
    pub needs_cores: Option<usize>,
}

/// An external, set against models that send copies of its replies.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Mirror {
    /// The external's label.
    pub of: String,
    /// The label of the model that stands for the external's runtime.
    pub floor: String,
    /// The label of the cheapest model that it could move to.
    pub best: String,
    /// The CPU per request of `floor`, as a share of the external's. This field and the next are
    /// `None` where the two cannot be compared.
    pub io_share: Option<Interval>,
    /// The CPU per request of `floor` less that of `best`, as a share of the external's.
    pub saving: Option<Interval>,
}

/// The share of each side's CPU time that was in use while the run sent no load.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Background {
    pub server: f64,
    pub load: f64,
}

/// Where the servers that the entries call ran.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct UpstreamPlace {
    pub cpus: usize,
    pub shares_load_cores: bool,
}

/// A latency target: this percentile must be at most `limit`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Slo {
    pub percentile: Percentile,
    pub limit: Span,
}

impl Workload {
    /// The metric that the table, the answer, the gate and the stopping rule go by.
    pub fn judged_metric(&self) -> &Metric {
        self.judged.as_ref().unwrap_or(&self.metric)
    }

    /// Whether both lie in one sweep: in one part, and apart only along its last axis.
    pub fn shares_series_with(&self, other: &Self) -> bool {
        let mut outer_axes = self.axes.iter().rev().skip(1);
        self.part == other.part && outer_axes.all(|key| self.point.get(key) == other.point.get(key))
    }

    pub fn has_hot_connections(&self) -> bool {
        self.point.contains_key("hot-connections")
    }

    pub fn uses_log(&self) -> bool {
        !self.bare_sync_us.is_empty()
    }

    /// Whether some of the requests wait for the disk, to read or to write.
    pub fn waits_for_disk(&self) -> bool {
        self.uses_log() || self.bypasses_page_cache || self.evicts_files
    }

    /// The median time of a bare write and sync, over the rounds.
    pub fn bare_sync(&self) -> Option<f64> {
        let mut times = self.bare_sync_us.clone();
        times.sort_by(f64::total_cmp);
        times.get(times.len() / 2).copied()
    }

    pub fn upstream_shares_load_cores(&self) -> bool {
        self.upstream.is_some_and(|place| place.shares_load_cores)
    }
}

/// Serializes a whole number without a fraction, for readers that expect an integer.
fn plainly<S: Serializer>(number: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    match number {
        Some(whole) if whole.fract() == 0.0 => serializer.serialize_u64(*whole as u64),
        _ => number.serialize(serializer),
    }
}
