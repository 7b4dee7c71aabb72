//! One entry at one point, and its rounds.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::costs::{Cores, Costs, Memory, UpstreamCosts};
use crate::histogram::Histogram;
use crate::profile::Profile;
use crate::reply::Reply;
use crate::scenario::{Layer, Program};
use crate::summary::Summary;
use crate::tally::{Histograms, Measurement};

/// All that was measured of one entry at one point of a run.
#[derive(Deserialize, Serialize)]
pub struct Cell {
    pub model: String,
    pub family: Family,
    /// What is known of the entry's model; `None` for an external.
    #[serde(default)]
    pub traits: Option<Traits>,
    pub point: Layer,
    #[serde(flatten)]
    pub summary: Summary,
    pub program: Program,
    /// The `KEY=VALUE` words that the server announced, then any features that it had to do
    /// without, in brackets.
    pub settings: Option<String>,
    /// The versions of the runtimes, for a model from another build.
    pub build: Option<String>,
    /// Why the entry was taken out of the run, with the last lines that its server printed.
    pub failure: Option<String>,
    /// What went wrong with the entry in the probe that found this point's rate.
    #[serde(default)]
    pub probe_faults: Vec<String>,
    /// The limit of ioduel's own that the entry ran into, in words. Its figures then get no
    /// verdict.
    #[serde(default)]
    pub limit_reached: Option<String>,
    /// Why what the server spent could not be seen, if it could not.
    #[serde(default)]
    pub costs_unknown: Option<String>,
    /// One reply to each kind of request, fetched before the clock started. A length or checksum
    /// that varied is 0.
    pub replies: Vec<Reply>,
    /// What a TLS handshake with the server agreed on.
    #[serde(default)]
    pub tls: Option<Tls>,
    /// System calls per request by name, from a turn that was not scored.
    pub syscalls: Option<BTreeMap<String, f64>>,
    pub profile: Option<Profile>,
    pub rounds: Vec<Round>,
}

/// How an entry waits for I/O, in the order that tables list them.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Readiness,
    Completion,
    Hybrid,
    Blocking,
    External,
}

/// What a TLS handshake agreed on, as the results store it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Tls {
    pub version: String,
    pub group: String,
    pub cipher: String,
    /// The type of the server's key.
    pub key: String,
}

impl fmt::Display for Tls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            version,
            group,
            cipher,
            key,
        } = self;
        write!(
            formatter,
            "TLS {version} with {group}, {cipher} and an {key} key"
        )
    }
}

/// What the build that ran a model knew of it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Traits {
    /// The model that differs from this one in its I/O model alone.
    pub twin: Option<String>,
    /// Each worker is a process that serves one connection at a time.
    pub process_per_connection: bool,
    /// The kernel interface that the model uses, in words.
    pub mechanism: Option<String>,
}

/// One entry's measurements in one round, which runs on a fresh server process.
#[derive(Deserialize, Serialize)]
pub struct Round {
    pub round: u64,
    #[serde(flatten)]
    pub measurement: Measurement,
    pub server: Costs,
    /// For each scored turn in open loop, how long the machine kept the server from running.
    #[serde(default)]
    pub server_stalls_us: Vec<u64>,
    #[serde(default)]
    pub load_cores: Option<Cores>,
    #[serde(default)]
    pub upstream: Option<UpstreamCosts>,
    pub syn_retransmits: Option<u64>,
    /// Replies to checks, warm-up and unscored turns. The server answered these too.
    pub unscored_requests: u64,
    /// Closed loop: how much of some work added to the generator showed in the time per request.
    /// Near 0, the generator had time to spare; near 1, it had none.
    pub load_elasticity: Option<f64>,
    pub slo: Option<SloRate>,
    /// Growth of the server's memory per connection held.
    pub bytes_per_connection: Option<Memory>,
}

/// The outcome of one round's search for the highest rate that holds a latency target.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct SloRate {
    /// `None` if no rate that was tried held the target.
    pub rate: Option<f64>,
    /// The next rate up failed with the generator itself saturated.
    pub load_limited: bool,
}

impl fmt::Display for Family {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Cell {
    /// A cell with no rounds yet, of a server that nothing is known about.
    pub fn new(label: &str, program: Program, point: Layer) -> Self {
        Self {
            model: label.to_owned(),
            family: Family::External,
            traits: None,
            costs_unknown: None,
            point,
            summary: Summary::default(),
            program,
            settings: None,
            build: None,
            failure: None,
            probe_faults: Vec::new(),
            limit_reached: None,
            replies: Vec::new(),
            tls: None,
            syscalls: None,
            profile: None,
            rounds: Vec::new(),
        }
    }

    /// The value that the server announced for one of its settings.
    pub fn setting(&self, key: &str) -> Option<&str> {
        let mut words = self.settings.as_deref()?.split(' ');
        words.find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    /// Whether the server had to do without a feature that it uses by default.
    pub fn lacks_features(&self) -> bool {
        self.settings
            .as_ref()
            .is_some_and(|settings| settings.ends_with(')'))
    }

    /// Whether it is one of the loops that use no runtime.
    pub fn is_hand_written(&self) -> bool {
        matches!(
            self.program.model_name(),
            Some("epoll" | "uring" | "poll" | "select")
        )
    }

    /// Whether it is a model with no runtime. Those show what the I/O alone costs, and nobody would
    /// choose one for a service.
    pub fn is_control(&self) -> bool {
        self.is_hand_written() || self.family == Family::Blocking
    }

    /// Whether it is a model that waits with io_uring.
    pub fn uses_ring(&self) -> bool {
        matches!(self.family, Family::Completion | Family::Hybrid)
    }

    /// Each worker's share of the workers' CPU time in a round, the busiest first. `None` unless the
    /// server has several workers, and those are the threads that did its work.
    pub fn worker_shares(&self, round: &Round) -> Option<Vec<f64>> {
        let workers: usize = self.setting("workers")?.parse().ok()?;
        if workers < 2 || self.family == Family::Blocking {
            return None;
        }
        let mut seconds = Vec::from_iter(round.server.thread_seconds.values().copied());
        seconds.sort_by(|a, b| b.total_cmp(a));
        seconds.resize(workers.min(4096), 0.0);
        let total: f64 = seconds.iter().sum();
        (total > 0.8 * round.server.cpu_seconds)
            .then(|| seconds.iter().map(|own| own / total).collect())
    }

    /// Whether it failed, or had anything else that bars it from winning.
    pub fn is_faulty(&self) -> bool {
        !self.summary.faults.is_empty()
    }

    pub fn total(&self, of: impl Fn(&Round) -> f64) -> f64 {
        self.rounds.iter().map(of).sum()
    }

    /// The sum of something over the rounds, per request; `None` if any round lacks it.
    pub fn per_request(&self, of: impl Fn(&Round) -> Option<f64>) -> Option<f64> {
        let requests = self.total(|round| round.measurement.tally.requests as f64);
        Some(self.rounds.iter().map(of).sum::<Option<f64>>()? / requests).filter(|_| requests > 0.0)
    }

    /// One of the rounds' histograms, pooled.
    pub fn pooled(&self, of: impl Fn(&Histograms) -> Option<&Histogram>) -> Histogram {
        let mut pooled = Histogram::default();
        self.rounds
            .iter()
            .filter_map(|round| of(&round.measurement.tally.histograms))
            .for_each(|histogram| pooled.add(histogram));
        pooled
    }

    /// The share of the timed TLS handshakes that resumed a session, if there were any.
    pub fn resumed_share(&self) -> Option<f64> {
        let all = self.total(|round| round.measurement.tally.histograms.handshake.len() as f64);
        (all > 0.0).then(|| self.total(|round| round.measurement.tally.resumed as f64) / all)
    }

    /// The connections that were opened on the clock, for each request.
    pub fn connects_per_request(&self) -> Option<f64> {
        self.per_request(|round| Some(round.measurement.tally.connects as f64))
    }

    pub fn syscalls_per_request(&self) -> Option<f64> {
        self.syscalls.as_ref().map(|calls| calls.values().sum())
    }
}
