//! What lasts for a whole run, and what lasts for one point.

use std::collections::HashMap;

use ioduel_results::{Body, PointId, PointRecord, Results};
use rand::rngs::Xoshiro256PlusPlus;

use super::folder::Folder;
use super::hosts::Sides;
use super::progress::Progress;
use super::round::Settled;
use super::suspension::Suspension;
use crate::scenario::Point;
use crate::worker::Id;

/// The workers, the results so far, and whatever else every step of a run works with.
pub struct Run {
    pub sides: Sides,
    /// The rounds add to its measurements. Its analysis is brought up to date between rounds.
    pub results: Results,
    pub folder: Folder,
    pub progress: Progress,
    pub random: Xoshiro256PlusPlus,
    pub suspension: Suspension,
    /// The labels of externals whose cost per request was steady from their start.
    pub steady: Vec<String>,
    /// The point whose copied replies the server's host holds.
    pub copied_point: Option<PointId>,
    /// The first bytes of the bodies that the results list. They are private, so they are kept here.
    pub reply_starts: HashMap<Body, String>,
}

impl Run {
    pub fn record(&mut self, id: PointId) -> &mut PointRecord {
        &mut self.results.measurements.points[id]
    }

    /// Keeps text from an entry's server in the run's `logs/` folder, which no report quotes.
    pub fn log(&self, label: &str, text: &str) {
        if let Err(error) = self.folder.append_log(label, text) {
            self.progress.warn(&format!("{error:#}"));
        }
    }

    /// Prints a warning, unless it has been printed before, and keeps it among the run's notes.
    pub fn warn(&mut self, note: String) {
        if self.results.measurements.note(&note) {
            self.progress.warn(&note);
        }
    }
}

/// A point that has been begun, and what its rounds have learnt so far.
pub struct PointState<'a> {
    pub point: &'a Point,
    pub id: PointId,
    /// The length of the seccomp filter that imposes `--syscall-tax`.
    pub tax_steps: u32,
    /// The most that each entry's log may hold; `None` if the point has no log.
    pub log_bytes: Option<u64>,
    /// For each external, where the cost per request of its first process came to rest.
    pub settled: HashMap<Id, Settled>,
    /// For each entry, the mean latency in seconds in each part of each of its warm-ups.
    pub latencies: HashMap<Id, Vec<f64>>,
    /// The entries whose replies have been reported as differing from the baseline's.
    pub differing: Vec<String>,
}
