//! What a run is to measure, and how it is to be judged. It is fixed before the first round.

use ioduel_sys::units::Span;
use serde::{Deserialize, Serialize, Serializer};

use crate::metric::{Metric, Percentile};
use crate::reply::Check;
use crate::scenario::{Layer, Scenario};

/// In fewer rounds than this, the hot connections might by luck fall on the workers in the same way
/// each time. The interval would then be narrow, and wrong.
pub const ROUNDS_TO_SAMPLE_PLACEMENT: usize = 13;

/// A point's index in the plan, in the measurements and in the analysis.
pub type PointId = usize;

#[derive(Default, Deserialize, Serialize)]
pub struct Plan {
    pub started: String,
    pub command: Vec<String>,
    pub seed: u64,
    /// The scenario as it was run: the file with the flags applied.
    pub scenario: Scenario,
    /// Whether `--store-inputs` was given. `None` in older files, which stored nearly every input.
    #[serde(default)]
    pub stores_inputs: Option<bool>,
    /// An older file's scenario with its private inputs, which only a repeat may use.
    #[serde(skip)]
    pub private_scenario: Option<Scenario>,
    #[serde(skip)]
    pub points: Vec<Workload>,
}

/// One point of the plan. A field with a default is missing from the files of some earlier release.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Workload {
    /// The settings that tell this point from the run's others, and that name it in the file.
    #[serde(rename = "point")]
    pub key: Layer,
    pub part: String,
    /// Parts with the same group share a chart.
    #[serde(default)]
    pub group: Option<String>,
    /// The heading of the part's column, which also names it in a sentence, such as `with TLS`.
    #[serde(default)]
    pub when: Option<String>,
    /// The settings of `key` that this part sweeps.
    pub axes: Vec<String>,
    /// The workload in short phrases, such as `/plaintext` and `64 connections`.
    #[serde(default)]
    pub description: Vec<String>,
    /// Whether the point only finds the peak rate for another. A probe is neither shown nor
    /// judged.
    #[serde(default)]
    pub probe: bool,
    pub open_loop: bool,
    /// Connections times pipeline depth.
    pub in_flight: u64,
    /// The connections that the load means to open for each request.
    #[serde(default)]
    pub connects_per_request: Option<f64>,
    pub idle: u64,
    #[serde(default)]
    pub subscribers: u64,
    pub server_cpus: usize,
    pub load_threads: usize,
    /// Whether the load generator and a server may run on the same core.
    #[serde(default)]
    pub shared_cores: bool,
    /// Whether the load comes from another host.
    #[serde(default)]
    pub crosses_network: bool,
    /// Where the upstreams run; `None` if the entries call no other server.
    #[serde(default)]
    pub upstream: Option<UpstreamPlace>,
    /// With TLS: the key of the point that has the same workload in plain text, if there is one.
    #[serde(default)]
    pub plain: Option<Layer>,
    /// In open loop: the key of the point that has the same workload at full load, if there is one.
    #[serde(default)]
    pub full_load: Option<Layer>,
    /// With `of-peak`: whose peak the rate is a share of, such as `tokio` or `the slowest entry`.
    #[serde(default)]
    pub peak_of: Option<String>,
    pub baseline: String,
    /// The metric that the point is judged by.
    pub metric: Metric,
    /// Whether a flag or the scenario named `metric`.
    #[serde(default)]
    pub metric_is_named: bool,
    /// Further metrics to tabulate and compare.
    pub show: Vec<Metric>,
    /// The pairs of labels that the scenario's questions name.
    #[serde(default)]
    pub pairs: Vec<[String; 2]>,
    /// What the entries' replies must agree in. With `None`, steady bodies must be equal; where all
    /// vary, the statuses must be, and the mean lengths must be within a tenth.
    #[serde(default)]
    pub check: Option<Check>,
    /// Differences within this many percent are a tie.
    pub margin: Option<f64>,
    /// Whether `--fail-over` compares this point's entries with the baseline.
    #[serde(default)]
    pub gated: bool,
    pub slo: Option<Slo>,
    /// The wait that each request asks for.
    #[serde(serialize_with = "without_zero_fraction")]
    pub sleep_millis: Option<f64>,
    #[serde(default)]
    pub uses_timers: bool,
    #[serde(default)]
    pub uses_log: bool,
    #[serde(default)]
    pub uses_files: bool,
    /// Whether some of the files are dropped from the page cache before each turn.
    #[serde(default)]
    pub evicts_files: bool,
    /// The blocks of the data file that the mean request reads; `None` if the requests read none.
    #[serde(default)]
    pub reads_per_request: Option<f64>,
    /// Whether the data file is read with `O_DIRECT`.
    #[serde(default)]
    pub bypasses_page_cache: bool,
    /// With `--mirror`. The file stores these labels as part of the analysis.
    #[serde(default, skip_serializing)]
    pub mirror: Option<MirrorRoles>,
    pub needs_cores: Option<usize>,
}

/// The labels of a mirrored external, and of the model that stands for its runtime.
#[derive(Clone, Deserialize)]
pub struct MirrorRoles {
    pub of: String,
    pub floor: String,
}

/// Where the servers that the entries call run.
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
    pub fn title(&self) -> String {
        self.description.join(", ")
    }

    /// The metrics that decide the point. At full load CPU time misses what a server loses by
    /// waiting, and the load generator may limit the rate, so by default both count.
    pub fn judged_metrics(&self) -> Vec<Metric> {
        let by_default = !self.open_loop && !self.metric_is_named && self.mirror.is_none();
        match self.metric {
            Metric::Cpu | Metric::CpuPerRead if by_default => {
                vec![self.metric.clone(), Metric::Rate]
            }
            Metric::Rate if by_default => vec![Metric::Rate, Metric::Cpu],
            Metric::Latency(..) if self.gated && self.crosses_network && !self.metric_is_named => {
                vec![self.metric.clone(), Metric::Cpu]
            }
            _ => vec![self.metric.clone()],
        }
    }

    /// Whether the metric can be judged under this kind of load.
    pub fn can_judge(&self, metric: &Metric) -> bool {
        metric.suits(self.open_loop, self.slo.is_some())
    }

    /// The share within which two figures of this metric are a tie.
    pub fn tie_margin(&self, metric: &Metric) -> f64 {
        let usual = match metric.percentile() {
            Some(_) => 10.0,
            None => 5.0,
        };
        self.margin.unwrap_or(usual) / 100.0
    }

    /// Whether both points are in one part, and differ at most along its last axis.
    pub fn shares_series_with(&self, other: &Self) -> bool {
        let mut outer_axes = self.axes.iter().rev().skip(1);
        self.part == other.part && outer_axes.all(|axis| self.key.get(axis) == other.key.get(axis))
    }

    /// Whether the point is part of a sweep of the offered rate.
    pub fn sweeps_load(&self) -> bool {
        (self.axes.last()).is_some_and(|axis| axis == "rate" || axis == "of-peak")
    }

    /// Whether `next` adds the point at full load to this point's sweep of the offered rate.
    pub fn is_saturated_by(&self, next: &Self) -> bool {
        self.sweeps_load() && next.axes.is_empty() && self.full_load.as_ref() == Some(&next.key)
    }

    pub fn has_hot_connections(&self) -> bool {
        self.key.contains_key("hot-connections")
    }

    /// Whether some of the requests wait for the disk, to read or to write.
    pub fn waits_for_disk(&self) -> bool {
        self.uses_log || self.bypasses_page_cache || self.evicts_files
    }

    pub fn upstream_shares_load_cores(&self) -> bool {
        self.upstream.is_some_and(|place| place.shares_load_cores)
    }
}

/// Serializes a whole number as an integer, for readers that expect one.
fn without_zero_fraction<S: Serializer>(
    number: &Option<f64>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match number {
        Some(whole) if whole.fract() == 0.0 => serializer.serialize_u64(*whole as u64),
        _ => number.serialize(serializer),
    }
}
