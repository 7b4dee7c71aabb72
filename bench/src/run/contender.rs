//! An entry while its server runs, and what all entries get in one round.

use std::time::Duration;

use ioduel_load::Turn;
use ioduel_results::{Costs, Memory, Round};

use super::sides::TurnReport;
use crate::scenario::Point;
use crate::worker::Id;

/// Short enough that every entry meets the same noise.
pub(super) const SHORT_TURN: Duration = Duration::from_millis(50);

/// An entry while its server runs.
pub(super) struct Contender {
    /// Its cell's index.
    pub id: Id,
    pub port: u16,
    /// Long enough that filling and draining the connections is a small part of it.
    pub short_turn: Duration,
    pub unscored: u64,
    /// A turn ran into the timeout. More of them would take long and tell nothing new.
    pub stalled: bool,
    pub costs: Option<Costs>,
    pub syn_retransmits: Option<u64>,
    pub seconds: f64,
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
            stalled: false,
            costs: None,
            syn_retransmits: Some(0),
            seconds: 0.0,
            memory: None,
            search: Search::default(),
            round: None,
        }
    }

    pub fn add(&mut self, report: TurnReport) {
        self.seconds += report.totals.seconds;
        self.syn_retransmits = self
            .syn_retransmits
            .zip(report.syn_retransmits)
            .map(|(sum, count)| sum + count);
        self.costs = Some(match self.costs.take() {
            Some(earlier) => earlier.and(report.costs),
            None => report.costs,
        });
    }

    pub fn record(&self, terms: &Terms<'_>, measurement: ioduel_results::Measurement) -> Round {
        Round {
            round: terms.number,
            measurement,
            server: self.costs.clone().unwrap_or_default(),
            syn_retransmits: self.syn_retransmits,
            unscored_requests: 0,
            load_elasticity: None,
            slo: None,
            bytes_per_connection: self.memory,
        }
    }
}
