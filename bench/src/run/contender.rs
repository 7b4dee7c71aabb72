//! An entry while its server runs, and what all entries get in one round.

use std::time::Duration;

use ioduel_load::Turn;
use ioduel_results::{Costs, Memory, Round, UpstreamCosts};

use super::sides::TurnReport;
use crate::scenario::Point;
use crate::worker::Id;
use ioduel_results::Cores;

/// Short enough that every entry meets the same noise.
pub(super) const SHORT_TURN: Duration = Duration::from_millis(20);

/// An entry while its server runs.
pub(super) struct Contender {
    /// Its cell's index.
    pub id: Id,
    pub port: u16,
    /// Long enough that filling and draining the connections is a small part of it.
    pub short_turn: Duration,
    pub unscored: u64,
    /// A turn ran into the timeout. More of them would take long and tell nothing new.
    pub timed_out: bool,
    pub scored: Vec<TurnReport>,
    pub memory: Option<Memory>,
    pub search: Search,
    pub round: Option<Round>,
}

/// The rates between which the answer lies.
#[derive(Default)]
pub(super) struct Search {
    pub held: f64,
    pub missed: f64,
    /// The generator was saturated at `missed`.
    pub load_limited: bool,
}

/// What all entries get in one round.
pub(super) struct Terms<'a> {
    pub point: &'a Point,
    pub number: u64,
    /// The whole of an entry's scored load, as one turn.
    pub whole: Turn,
    pub interleaved: bool,
}

impl Terms<'_> {
    pub fn lasting(&self, duration: Duration) -> Turn {
        Turn {
            duration: Some(duration),
            requests: None,
            ..self.whole.clone()
        }
    }
}

impl Contender {
    pub fn new(id: Id) -> Self {
        Self {
            id,
            port: 0,
            short_turn: SHORT_TURN,
            unscored: 0,
            timed_out: false,
            scored: Vec::new(),
            memory: None,
            search: Search::default(),
            round: None,
        }
    }

    pub fn scored_time(&self) -> Duration {
        Duration::from_secs_f64(self.scored.iter().map(|turn| turn.totals.seconds).sum())
    }

    pub fn record(&self, terms: &Terms<'_>, measurement: ioduel_results::Measurement) -> Round {
        let turns = || self.scored.iter();
        let open_loop = turns().filter(|_| terms.point.is_open_loop());
        Round {
            round: terms.number,
            measurement,
            server: turns()
                .map(|turn| turn.costs.clone())
                .reduce(Costs::and)
                .unwrap_or_default(),
            server_stalls_us: open_loop
                .map(|turn| (turn.costs.stalled_seconds() * 1e6) as u64)
                .collect(),
            upstream: turns()
                .filter_map(|turn| turn.upstream)
                .reduce(UpstreamCosts::and),
            load_cores: Cores::sum(turns().map(|turn| turn.load_cores)),
            syn_retransmits: turns().map(|turn| turn.syn_retransmits).sum(),
            unscored_requests: 0,
            load_elasticity: None,
            slo: None,
            bytes_per_connection: self.memory,
        }
    }
}
