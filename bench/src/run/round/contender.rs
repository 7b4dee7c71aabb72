//! An entry at one point while its server runs, for one round.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ioduel_load::{Request, Turn};
use ioduel_results::{Cores, Costs, Memory, Round, Tally, TurnRecord, UpstreamCosts, Workload};

use super::disturbance::is_undisturbed;
use crate::run::hosts::{Endpoint, TurnReport};
use crate::worker::Id;

/// An entry whose server is running, and what it has done in this round.
pub struct Contender {
    /// The entry's index at its point, by which the workers know its server and its
    /// load.
    pub id: Id,
    pub endpoint: Endpoint,
    /// The indexes of this point's requests and of its tally, in the entry's load generator.
    pub mix: usize,
    pub tally: usize,
    /// The mixes to open the load with, in which each request has the length that its reply must have.
    pub mixes: Vec<Vec<Request>>,
    /// Whether it is an external with replies that can be checked under load by their checksums.
    pub has_usual_bodies: bool,
    /// For each kind of reply, the fetched bodies that were not the usual one, before the load.
    pub unusual_bodies: Vec<Option<u64>>,
    /// False if the server is warmed up with the same requests at another point.
    pub needs_warmup: bool,
    /// The length of its turns: long enough that filling and draining the connections is a small
    /// part of one.
    pub turn_length: Duration,
    /// In open loop, its next request is not due before this.
    pub next_arrival: Instant,
    /// Its rates in the latest windows of its warm-up, while they fall short of the offered one.
    pub short_rates: Vec<f64>,
    /// The replies that it gave outside the scored turns.
    pub unscored: u64,
    /// What went wrong outside the scored turns, by kind.
    pub unscored_errors: BTreeMap<String, u64>,
    /// A turn ran into the timeout. More of them would take long and tell nothing new.
    pub timed_out: bool,
    pub scored: Vec<TurnReport>,
    /// What each connection added to the server's memory, if that was measured.
    pub memory: Option<Memory>,
    pub search: Search,
    /// Its figures, once the scored turns are over.
    pub round: Option<Round>,
}

/// The state of the search for the highest rate that holds a latency target.
#[derive(Default)]
pub struct Search {
    /// The highest rate that has held the target.
    pub held: f64,
    /// The lowest rate that has missed the target.
    pub missed: f64,
    /// The generator was saturated at `missed`.
    pub load_limited: bool,
}

impl Contender {
    pub fn new(id: Id) -> Self {
        Self {
            id,
            endpoint: Endpoint::default(),
            mix: 0,
            tally: 0,
            mixes: Vec::new(),
            has_usual_bodies: false,
            unusual_bodies: Vec::new(),
            needs_warmup: true,
            turn_length: Duration::ZERO,
            next_arrival: Instant::now(),
            short_rates: Vec::new(),
            unscored: 0,
            unscored_errors: BTreeMap::new(),
            timed_out: false,
            scored: Vec::new(),
            memory: None,
            search: Search::default(),
            round: None,
        }
    }

    /// The turn, with this point's requests and tally.
    pub fn own(&self, turn: &Turn) -> Turn {
        Turn {
            mix: self.mix,
            tally: self.tally,
            ..turn.clone()
        }
    }

    pub fn scored_time(&self) -> Duration {
        Duration::from_secs_f64(self.scored.iter().map(|turn| turn.totals.seconds).sum())
    }

    /// Keeps errors from outside the scored turns, so that they count against the entry.
    pub fn charge(&mut self, errors: BTreeMap<String, u64>) {
        for (kind, count) in errors {
            *self.unscored_errors.entry(kind).or_default() += count;
        }
    }

    /// The figures of its scored turns, of which `tally` is the generator's account.
    pub fn record(&mut self, number: u64, workload: &Workload, mut tally: Tally) -> Round {
        let is_open_loop = workload.open_loop;
        self.charge(std::mem::take(&mut tally.unscored_errors));
        let turns = || self.scored.iter();
        let micros = |seconds: f64| (seconds * 1e6) as u64;
        let record = |turn: &TurnReport| TurnRecord {
            requests: turn.totals.replies,
            duration_us: micros(turn.totals.seconds),
            cpu_us: micros(turn.costs.cpu_seconds),
            server_stall_us: micros(turn.costs.stalled_seconds()),
            load_stall_us: is_open_loop.then(|| micros(turn.totals.stalled_seconds)),
            undisturbed: is_open_loop.then(|| is_undisturbed(workload, turn)),
        };
        Round {
            round: number,
            measurement: tally.into(),
            server: turns()
                .map(|turn| turn.costs.clone())
                .reduce(Costs::and)
                .unwrap_or_default(),
            turns: turns().map(record).collect(),
            server_stalls_us: turns()
                .filter(|_| is_open_loop)
                .map(|turn| micros(turn.costs.stalled_seconds()))
                .collect(),
            upstream: turns()
                .filter_map(|turn| turn.upstream)
                .reduce(UpstreamCosts::and),
            load_cores: Cores::sum(turns().map(|turn| turn.load_cores)),
            syn_retransmits: turns().map(|turn| turn.syn_retransmits).sum(),
            bytes_per_connection: self.memory,
            ..Round::default()
        }
    }

    /// Its round, with all that happened outside the scored turns.
    pub fn finish(self) -> Option<Round> {
        let mut round = self.round?;
        round.unscored_requests = self.unscored;
        round.measurement.tally.unscored_errors = self.unscored_errors;
        Some(round)
    }
}
