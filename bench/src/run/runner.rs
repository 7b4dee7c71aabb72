//! What every step of a run works with, and the one way in which it sends load.

use std::time::Instant;

use anyhow::{Result, ensure};
use ioduel_load::{Lap, Turn};
use ioduel_results::Results;
use rand::rngs::Xoshiro256PlusPlus;

use super::contender::Contender;
use super::folder::Folder;
use super::progress::Progress;
use super::sides::{Seen, Sides};

pub(super) struct Runner {
    pub sides: Sides,
    pub results: Results,
    pub folder: Folder,
    pub progress: Progress,
    pub random: Xoshiro256PlusPlus,
}

impl Runner {
    pub(super) fn turn(&mut self, contender: &mut Contender, turn: &Turn) -> Result<Seen> {
        let start = Instant::now();
        let seen = self.sides.turn(contender.id, turn)?;
        if seen.lap.replies == 0 && seen.lap.errors > 0 {
            let kinds: Vec<_> = self.sides.take(contender.id)?.errors.into_keys().collect();
            ensure!(
                kinds.is_empty(),
                "it answered no request in a turn ({})",
                kinds.join(", ")
            );
        }
        contender.stalled |= seen.lap.errors > 0
            && contender.spent.is_some()
            && start.elapsed().as_secs_f64() > seen.lap.seconds + 1.0;
        Ok(seen)
    }

    pub(super) fn unscored(&mut self, contender: &mut Contender, turn: &Turn) -> Result<Lap> {
        let lap = self.turn(contender, turn)?.lap;
        contender.unscored += lap.replies;
        Ok(lap)
    }

    pub(super) fn warn(&mut self, note: String) {
        if !self.results.notes.contains(&note) {
            self.progress.warn(&note);
        }
        self.results.note(note);
    }
}
