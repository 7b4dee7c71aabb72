//! What the analysis makes of one cell's rounds.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::format;
use crate::histogram::Percentiles;
use crate::interval::Interval;
use crate::metric::{Metric, Percentile, Times};

/// One entry's figures at one point. The file leaves out those that only reports use.
#[derive(Default, Serialize)]
pub struct Summary {
    pub rate: Option<Interval>,
    pub cpu_us_per_request: Option<Interval>,
    pub slo_rate: Option<Interval>,
    /// The percentiles of all requests of all rounds.
    pub latency_us: Percentiles,
    /// In open loop, the percentiles of all requests in the turns that the machine did not disturb.
    pub undisturbed_us: Percentiles,
    /// The share of the turns that those were.
    pub undisturbed_share: Option<f64>,
    /// In open loop, each percentile in a round's median window, averaged over the rounds.
    pub typical_us: Percentiles,
    pub stalls: Option<Stalls>,
    pub contention: Option<Contention>,
    /// The requests that got no reply, by kind of error.
    pub errors: BTreeMap<String, u64>,
    /// What limited the rate. It is never `Contended`.
    pub bottleneck: Option<Limit>,
    /// `bottleneck`, or `Contended` where there was contention.
    pub limited_by: Option<Limit>,
    /// This field and the next two are the busy shares of each side's CPUs, from 0 to 1.
    pub server_busy: Option<f64>,
    pub load_busy: Option<f64>,
    pub upstream_busy: Option<f64>,
    /// What went wrong with the entry, in words. Any fault bars the entry from winning.
    pub faults: Vec<String>,
    /// The replies with a status from 400 on.
    #[serde(skip)]
    pub refusals: u64,
    #[serde(skip)]
    pub readings: Readings,
    /// In open loop, how late the load generator sent its requests.
    #[serde(skip)]
    pub send_delay_us: Percentiles,
    #[serde(skip)]
    pub usage: ResourceUsage,
    /// The replies in each whole second, with the rounds end to end.
    #[serde(skip)]
    pub replies_per_second: Vec<u64>,
}

/// What the tables and charts show of one entry. Where too few turns were undisturbed, the figures
/// for [`Times::Undisturbed`] are those of all turns.
#[derive(Default)]
pub struct Readings {
    /// The figure of each metric that the point compares or shows.
    pub figures: Vec<(Metric, Interval)>,
    /// The percentiles of each kind of time that was measured.
    pub distributions: Vec<(Times, Percentiles)>,
    /// The percentiles of its latency that are not significantly above the machine's floor.
    pub at_floor: Vec<Percentile>,
}

impl Summary {
    pub fn figure(&self, metric: &Metric) -> Option<Interval> {
        let found = self
            .readings
            .figures
            .iter()
            .find(|(known, _)| known == metric);
        found.map(|(_, figure)| *figure)
    }

    pub fn distribution(&self, times: &Times) -> Option<&Percentiles> {
        let found = self
            .readings
            .distributions
            .iter()
            .find(|(known, _)| known == times);
        found.map(|(_, percentiles)| percentiles)
    }

    pub fn error_count(&self) -> u64 {
        let counts = self.errors.values();
        counts.fold(0, |sum, &count| sum.saturating_add(count))
    }
}

/// What a server used of its host. Times and counts are per request, and `None` is not measured.
#[derive(Default)]
pub struct ResourceUsage {
    pub user_us: Option<f64>,
    pub kernel_us: Option<f64>,
    /// The server's CPU time plus the load generator's.
    pub with_load_us: Option<f64>,
    pub syscalls: Option<f64>,
    pub context_switches: Option<f64>,
    pub run_queue_us: Option<f64>,
    /// This field and the next two are the most that any round had.
    pub peak_memory_bytes: Option<u64>,
    pub threads: Option<u64>,
    pub io_uring_threads: Option<u64>,
    /// The busiest thread's share of the server's CPU time.
    pub busiest_thread: Option<f64>,
    /// With several workers: the mean share of the work of the busiest, of the next, and so on.
    pub worker_shares: Vec<f64>,
}

/// What kept an entry's rate from being higher.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    Server,
    Load,
    /// Both the server and the load generator were saturated.
    Both,
    /// The server that the entries call.
    Upstream,
    /// The disk that the server reads from: neither side was saturated, and the reads bypass the
    /// page cache.
    Disk,
    /// The offered rate was met, so nothing else was a limit.
    Rate,
    /// Neither side was saturated: the entry spent its time waiting.
    Neither,
    /// Other work, or a CPU quota, held a side back.
    Contended,
}

impl Limit {
    /// Whether the generator or the upstream had no time to spare.
    pub fn is_outside_the_server(self) -> bool {
        matches!(self, Self::Load | Self::Both | Self::Upstream)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The shares of each side's time that the machine took from it, from 0 to 1.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Stalls {
    pub server: f64,
    pub load: f64,
}

/// A disturbance from outside the run that took a large share of one side's time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Contention {
    /// Other programs took this share of a side's cores.
    OtherWork { side: Side, share: f64 },
    /// Work outside this virtual machine took this share of a side's cores.
    Hypervisor { side: Side, share: f64 },
    /// A CPU quota stopped a side for this share of its time.
    Quota { side: Side, share: f64 },
}

/// The server's CPUs or the load generator's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Server,
    Load,
}

impl Contention {
    pub fn side_and_share(self) -> (Side, f64) {
        let (Self::OtherWork { side, share }
        | Self::Hypervisor { side, share }
        | Self::Quota { side, share }) = self;
        (side, share)
    }
}

impl fmt::Display for Contention {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self {
            Self::OtherWork { .. } => "other programs",
            Self::Hypervisor { .. } => "the hypervisor",
            Self::Quota { .. } => "a CPU quota",
        };
        let (side, share) = match self.side_and_share() {
            (Side::Server, share) => ("server", format::share(share)),
            (Side::Load, share) => ("load generator", format::share(share)),
        };
        write!(formatter, "{cause} took {share} of the {side}'s CPU time")
    }
}
