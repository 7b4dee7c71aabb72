//! What every step of a run works with, and the one way in which it sends load.

use std::time::Instant;

use ioduel_load::{Totals, Turn};
use ioduel_results::Results;
use rand::rngs::Xoshiro256PlusPlus;

use super::contender::Contender;
use super::error::{Error, Result};
use super::folder::Folder;
use super::progress::Progress;
use super::settling::Warmups;
use super::sides::{Sides, TurnReport};
use super::suspension::Suspension;
use crate::worker::Id;

pub(super) struct Runner {
    pub sides: Sides,
    pub results: Results,
    pub folder: Folder,
    pub progress: Progress,
    pub random: Xoshiro256PlusPlus,
    pub warmups: Warmups,
    pub suspension: Suspension,
    /// Of the point that is being measured.
    pub tax_steps: u32,
    /// The cells whose replies have been reported as differing from the baseline's.
    pub differing: Vec<Id>,
}

impl Runner {
    pub(super) fn turn(&mut self, contender: &mut Contender, turn: &Turn) -> Result<TurnReport> {
        let start = Instant::now();
        let report = self.sides.turn(contender.id, turn)?;
        if report.totals.replies == 0 && report.totals.errors > 0 {
            let kinds: Vec<_> = self.sides.take(contender.id)?.errors.into_keys().collect();
            if !kinds.is_empty() {
                let kinds = kinds.join(", ");
                return Err(Error::Failed(format!(
                    "it answered no request in a turn ({kinds})"
                )));
            }
        }
        contender.timed_out |= report.totals.errors > 0
            && !contender.scored.is_empty()
            && start.elapsed().as_secs_f64() > report.totals.seconds + 1.0;
        Ok(report)
    }

    pub(super) fn unscored(&mut self, contender: &mut Contender, turn: &Turn) -> Result<Totals> {
        let totals = self.turn(contender, turn)?.totals;
        contender.unscored += totals.replies;
        Ok(totals)
    }

    pub(super) fn warn(&mut self, note: String) {
        if !self.results.notes.contains(&note) {
            self.progress.warn(&note);
        }
        self.results.note(note);
    }
}
