//! One entry at one point, and its rounds.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::costs::{Cores, Costs, Memory, UpstreamCosts};
use crate::metric::Percentile;
use crate::profile::Profile;
use crate::reply::{CheckedBodies, Reply};
use crate::scenario::Program;
use crate::tally::Measurement;

/// Everything that was measured of one entry at one point of a run.
#[derive(Deserialize, Serialize)]
pub struct Cell {
    #[serde(rename = "model")]
    pub label: String,
    pub family: Family,
    /// What is known of the entry's model; `None` for an external.
    #[serde(default)]
    pub traits: Option<Traits>,
    pub program: Program,
    /// The `KEY=VALUE` words that the server announced.
    pub settings: Option<String>,
    /// The features that the model uses by default, and that this kernel lacks.
    #[serde(default)]
    pub missing_features: Vec<String>,
    /// The versions of the runtimes, for a model from another build.
    pub build: Option<String>,
    /// Why the entry was taken out of the run, with the last lines that its server printed.
    pub failure: Option<String>,
    /// Why the entry cannot run this workload on this machine. The file lists such cells apart.
    #[serde(skip)]
    pub unavailable: Option<String>,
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
    /// Only earlier releases measured this field and the next.
    #[serde(default)]
    pub pauses: Option<Pauses>,
    #[serde(default)]
    pub machine_tail: Option<Percentile>,
    pub rounds: Vec<Round>,
}

/// The median length and the frequency of a server's own pauses.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Pauses {
    pub micros: f64,
    pub per_second: f64,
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

/// One entry's measurements in one round.
#[derive(Default, Deserialize, Serialize)]
pub struct Round {
    pub round: u64,
    #[serde(flatten)]
    pub measurement: Measurement,
    pub server: Costs,
    /// The scored turns, in order. Older files have none.
    #[serde(default)]
    pub turns: Vec<TurnRecord>,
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
    /// `None` if the round had a fresh process of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceRound>,
    /// How long the server waited for a CPU while other entries worked between their turns.
    #[serde(default)]
    pub crowded_out_seconds: f64,
    /// Whether the round's load came in one long turn, as some of a gate's rounds do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sustained: bool,
    /// For an external: a sample of its replies under load, from a turn that was not scored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bodies: Option<CheckedBodies>,
    /// For a mirror: the work that it was given for each request, to be as busy as its service.
    /// This is part of `server.cpu_seconds`, but not of the figure for CPU per request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_work_us: Option<f64>,
}

/// What is measured of a process that serves many rounds.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct ServiceRound {
    /// Whether this was the process's first round at the point.
    pub is_first: bool,
    /// The CPU time that it used between its turns, per request.
    pub between_turns_us: f64,
    /// The growth of its anonymous resident memory since its first scored turn.
    pub memory_growth_bytes: f64,
    /// The number of CPUs that it was kept to, if it was.
    pub cpus: Option<usize>,
}

/// One uninterrupted stretch of load on one entry.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct TurnRecord {
    pub requests: u64,
    pub duration_us: u64,
    /// The server's CPU time.
    pub cpu_us: u64,
    /// How long the machine kept the server from running.
    pub server_stall_us: u64,
    /// The same for the load generator, which can measure its stalls only in open loop.
    pub load_stall_us: Option<u64>,
    /// In open loop, whether the stalls of both sides were short enough to be ignored.
    #[serde(default)]
    pub undisturbed: Option<bool>,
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
    pub fn new(label: &str, program: Program) -> Self {
        Self {
            label: label.to_owned(),
            family: Family::External,
            traits: None,
            costs_unknown: None,
            program,
            settings: None,
            missing_features: Vec::new(),
            build: None,
            failure: None,
            unavailable: None,
            probe_faults: Vec::new(),
            limit_reached: None,
            replies: Vec::new(),
            tls: None,
            syscalls: None,
            profile: None,
            pauses: None,
            machine_tail: None,
            rounds: Vec::new(),
        }
    }

    /// A cell that holds only what is known of the server, whatever point it serves.
    pub fn server_facts(&self) -> Self {
        let mut facts = Self::new(&self.label, self.program.clone());
        facts.adopt(self);
        facts
    }

    /// Takes what is known of the server from a cell of another point that it serves.
    pub fn adopt(&mut self, other: &Self) {
        self.family = other.family;
        self.traits.clone_from(&other.traits);
        self.settings.clone_from(&other.settings);
        self.missing_features.clone_from(&other.missing_features);
        self.build.clone_from(&other.build);
        self.costs_unknown.clone_from(&other.costs_unknown);
        self.tls.clone_from(&other.tls);
    }

    /// The value that the server announced for one of its settings.
    pub fn setting(&self, key: &str) -> Option<&str> {
        let mut words = self.settings.as_deref()?.split(' ');
        words.find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    /// Whether the entry takes part in further rounds.
    pub fn is_running(&self) -> bool {
        self.failure.is_none() && self.unavailable.is_none()
    }

    pub fn is_external(&self) -> bool {
        self.program.model_name().is_none()
    }

    /// Whether the entry's processes each served many rounds.
    pub fn is_service(&self) -> bool {
        self.rounds.iter().any(|round| round.service.is_some())
    }

    /// Whether the entry is one of the loops that use no runtime.
    pub fn is_hand_written(&self) -> bool {
        matches!(
            self.program.model_name(),
            Some("epoll" | "uring" | "poll" | "select")
        )
    }

    /// Whether the entry is a model with no runtime. Such a model shows what the I/O alone costs,
    /// and nobody would choose it for a service.
    pub fn is_control(&self) -> bool {
        self.is_hand_written() || self.family == Family::Blocking
    }

    /// Whether the entry is a model that waits with io_uring.
    pub fn uses_ring(&self) -> bool {
        matches!(self.family, Family::Completion | Family::Hybrid)
    }
}
