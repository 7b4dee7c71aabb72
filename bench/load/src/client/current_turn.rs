//! The turn under way.

use ioduel_results::CheckedBodies;
use rand::rngs::Xoshiro256PlusPlus;

use crate::recorder::Recorder;
use crate::schedule::{Schedule, Share};
use crate::{Nanos, Spec, Turn};

/// One thread's state for the turn that is running: its schedule, and the counts at its start.
pub struct CurrentTurn {
    pub schedule: Schedule,
    pub random: Xoshiro256PlusPlus,
    /// An index into the script's mixes.
    pub mix: usize,
    /// The measured time of earlier turns.
    pub measured: Nanos,
    pub replies_before: u64,
    pub errors_before: u64,
    pub last_reply: Nanos,
    pub last_error: Nanos,
    /// Whether the turn ended with no request late, so that its last replies took no time from the
    /// schedule.
    pub ended_calm: bool,
    /// `None` unless the turn checks bodies.
    pub bodies: Option<CheckedBodies>,
}

impl CurrentTurn {
    pub fn new(
        turn: &Turn,
        spec: &Spec,
        share: Share,
        start: Nanos,
        measured: Nanos,
        so_far: &Recorder,
    ) -> Self {
        CurrentTurn {
            schedule: Schedule::new(
                turn,
                share,
                (spec.connections as u64, spec.hot_connections as u64),
                start,
            ),
            random: share.random(turn.seed, 1),
            mix: turn.mix,
            measured,
            replies_before: so_far.tally.requests,
            errors_before: so_far.failed,
            last_reply: start,
            last_error: start,
            ended_calm: false,
            bodies: turn.checks_bodies.then(CheckedBodies::default),
        }
    }
}
