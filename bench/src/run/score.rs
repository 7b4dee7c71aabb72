//! Cuts an entry's scored load into turns.

use std::time::Duration;

use ioduel_load::Turn;

use super::contender::{Contender, Terms};
use super::error::Result;
use super::runner::Runner;

/// An open-loop turn is long enough to see a pause whole, and to offer its rate exactly.
const OPEN_TURN: Duration = Duration::from_millis(50);
const MIN_ARRIVALS: f64 = 1000.0;

impl Terms<'_> {
    /// Whether an entry has some of its scored load still to come.
    pub fn owes(&self, contender: &Contender) -> bool {
        let due = self.whole.duration.unwrap_or_default().mul_f64(0.98);
        !contender.timed_out
            && (contender.scored.is_empty() || self.interleaved && contender.scored_time() < due)
    }
}

impl Runner {
    /// Runs the next turn of `whole`.
    pub(super) fn score(
        &mut self,
        terms: &Terms<'_>,
        whole: &Turn,
        contender: &mut Contender,
    ) -> Result<()> {
        let left = whole
            .duration
            .unwrap_or_default()
            .saturating_sub(contender.scored_time());
        let short = whole.rate.map_or(contender.short_turn, |rate| {
            OPEN_TURN.max(Duration::from_secs_f64(MIN_ARRIVALS / rate))
        });
        // What would be left over is too short to be a turn of its own.
        let length = if left < short.mul_f64(1.5) {
            left
        } else {
            short
        };
        // Every entry's turn of one number has the same arrivals and requests.
        let seed = whole.seed.wrapping_add(contender.scored.len() as u64);
        let turn = match whole.rate {
            _ if !terms.interleaved => whole.clone(),
            Some(_) => Turn {
                seed,
                enough: Some(length),
                duration: Some(left),
                ..whole.clone()
            },
            None => Turn {
                seed,
                ..terms.lasting(length)
            },
        };
        let report = self.turn(contender, &turn)?;
        contender.scored.push(report);
        Ok(())
    }
}
