//! What the statistics make of one cell.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::histogram::Percentiles;
use crate::interval::Interval;
use crate::metric::Percentile;

/// What the statistics make of a cell's rounds.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Summary {
    pub rate: Option<Interval>,
    pub cpu_us_per_request: Option<Interval>,
    pub slo_rate: Option<Interval>,
    /// Pooled over the rounds, for display.
    pub latency_us: Percentiles,
    /// Each percentile in the median short window of a round; over the rounds, the geometric mean.
    /// Open loop only.
    pub typical_us: Percentiles,
    pub stalls: Option<Stalls>,
    pub pauses: Option<Pauses>,
    /// From this percentile up, `latency_us` shows the machine's stalls and not the server.
    pub machine_tail: Option<Percentile>,
    pub contention: Option<Contention>,
    pub errors: BTreeMap<String, u64>,
    /// What held the rate back, whether or not other work did too. It is never `Contended`.
    pub bottleneck: Option<Limit>,
    /// `bottleneck`, or `Contended` where there was contention.
    pub limited_by: Option<Limit>,
    /// This field and the next two are the busy shares of each side's CPUs, from 0 to 1.
    pub server_busy: Option<f64>,
    pub load_busy: Option<f64>,
    pub upstream_busy: Option<f64>,
    /// What went wrong with the entry, in words. Any fault bars it from winning.
    pub faults: Vec<String>,
}

/// What kept an entry's rate from being higher.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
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

/// The shares of each side's time that the machine took from it, from 0 to 1.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Stalls {
    pub server: f64,
    pub load: f64,
}

/// Times at which a server kept its clients waiting, and no stall of the machine was the cause.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Pauses {
    /// Half of the time spent in pauses is in ones no longer than this.
    pub micros: f64,
    pub per_second: f64,
}

/// What held a cell back from outside.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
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
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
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
