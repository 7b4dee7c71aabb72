//! What lasts for a whole run, and what lasts for one point.

use std::collections::HashMap;

use ioduel_results::{Results, Workload};
use rand::rngs::Xoshiro256PlusPlus;

use super::folder::Folder;
use super::progress::Progress;
use super::settling::Settled;
use super::sides::Sides;
use super::suspension::Suspension;
use crate::scenario::Point;
use crate::worker::Id;

/// The workers, the results so far, and whatever else every step of a run works with.
pub struct Run {
    pub sides: Sides,
    pub results: Results,
    pub folder: Folder,
    pub progress: Progress,
    pub random: Xoshiro256PlusPlus,
    pub suspension: Suspension,
    /// The labels of externals whose cost per request was steady from their start.
    pub steady: Vec<String>,
    /// The index of the point whose copied replies the server's host holds.
    pub copied_point: Option<usize>,
}

impl Run {
    /// Prints a warning, unless it has been printed before, and keeps it among the run's notes.
    pub fn warn(&mut self, note: String) {
        if !self.results.notes.contains(&note) {
            self.progress.warn(&note);
        }
        self.results.note(note);
    }
}

/// A point of the plan that has been begun, and what its rounds have learnt so far.
pub struct PointState<'a> {
    pub point: &'a Point,
    /// Its index in the results' points.
    pub index: usize,
    /// The length of the seccomp filter that imposes `--syscall-tax`.
    pub tax_steps: u32,
    /// The most that each entry's log may hold; `None` if the point has no log.
    pub log_bytes: Option<u64>,
    /// By label: where the cost per request of an external's first process came to rest.
    pub settled: HashMap<String, Settled>,
    /// The labels of entries whose replies have been reported as differing from the baseline's.
    pub differing: Vec<String>,
}

impl PointState<'_> {
    pub fn workload<'r>(&self, results: &'r Results) -> &'r Workload {
        &results.points[self.index]
    }

    /// The indices of its cells in the results. They hold until a cell is removed, between rounds.
    pub fn cells(&self, results: &Results) -> Vec<Id> {
        let key = &self.workload(results).point;
        (0..results.cells.len())
            .filter(|&id| results.cells[id].point == *key)
            .collect()
    }
}
