//! What lasts for a whole run, and what lasts for one point.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use ioduel_load::Turn;
use ioduel_results::{Body, Cell, PointId, PointRecord, Results};
use rand::rngs::Xoshiro256PlusPlus;

use super::folder::Folder;
use super::hosts::Sides;
use super::prepare::fit;
use super::progress::Progress;
use super::round::Settled;
use super::round::lives::Life;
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
    /// The latest process of each service, by its label.
    pub lives: HashMap<String, Life>,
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
    /// For a point's bare responder: the id of its server, which follows those of the entries.
    pub floor_id: Option<Id>,
    /// All of an entry's scored load in a round, as one turn.
    pub whole: Turn,
    /// Whether some of the entries are services. A bare responder then gets the same kind of turns.
    pub has_services: bool,
    /// With `--mirror`: the headers that the service gets, which its mirrors get too.
    pub mirrored_headers: Vec<String>,
    /// With `--mirror`: the work that each mirror adds to a request.
    pub mirror_work: Duration,
    /// The entries that are too far behind the offered rate to get more rounds.
    pub retired: BTreeSet<Id>,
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

impl<'a> PointState<'a> {
    pub fn new(point: &'a Point, id: PointId, tax_steps: u32, rate: Option<u64>) -> Self {
        let flags = Turn::from_flags(&point.settings.load);
        // A server that hangs must not hold a run by count for ever.
        let at_slowest = |requests: u64| {
            Duration::from_secs((30 + requests / rate.unwrap_or(2000).min(2000)).min(86_400))
        };
        Self {
            point,
            id,
            floor_id: None,
            whole: Turn {
                duration: point.duration(rate).or(flags.requests.map(at_slowest)),
                rate: rate.map(|rate| rate as f64),
                ..flags
            },
            has_services: point.has_services(),
            mirrored_headers: Vec::new(),
            mirror_work: Duration::ZERO,
            retired: BTreeSet::new(),
            tax_steps,
            log_bytes: None,
            settled: HashMap::new(),
            latencies: HashMap::new(),
            differing: Vec::new(),
        }
    }

    /// The state of this point's bare responder, which gets the same turns as the entries.
    pub fn for_floor(&self, floor: &'a Point) -> Self {
        Self {
            floor_id: Some(self.point.entries.len()),
            whole: self.whole.clone(),
            has_services: self.has_services,
            ..Self::new(floor, self.id, self.tax_steps, None)
        }
    }

    /// The entry's label, if it is an external whose process serves many rounds.
    pub fn service(&self, id: Id) -> Option<&'a str> {
        let entry = self
            .point
            .entries
            .get(id)
            .filter(|_| self.has_services && self.floor_id.is_none())?;
        entry.program.model_name().is_none().then_some(&entry.label)
    }

    pub fn cell<'r>(&self, run: &'r mut Run, id: Id) -> &'r mut Cell {
        self.cell_in(run.record(self.id), id)
    }

    pub fn cell_in<'r>(&self, record: &'r mut PointRecord, id: Id) -> &'r mut Cell {
        match (self.floor_id, &mut record.floor) {
            (Some(_), Some(floor)) => floor,
            _ => &mut record.cells[id],
        }
    }

    /// The servers that take part in its next round.
    pub fn contenders(&self, run: &Run) -> Vec<Id> {
        let record = &run.results.measurements.points[self.id];
        let cells: Vec<_> = match self.floor_id {
            Some(id) => record.floor.iter().map(|floor| (id, floor)).collect(),
            None => record.cells.iter().enumerate().collect(),
        };
        (cells.into_iter())
            .filter(|(id, cell)| cell.is_running() && !self.retired.contains(id))
            .map(|(id, _)| id)
            .collect()
    }

    /// Whether each entry must get its scored load in one piece. Load hosts cannot agree on a calm
    /// moment at which to end an open-loop turn.
    fn is_unbroken(&self, run: &Run) -> bool {
        self.point.is_open_loop() && run.sides.loads.len() > 1
            || self.point.settings.load.requests.is_some()
    }

    /// Whether the entries' servers run at the same time.
    pub fn runs_together(&self, run: &Run) -> bool {
        (!self.is_unbroken(run) || self.point.slo.is_some())
            && fit::all_at_once(self.point, &run.sides)
    }

    /// Whether the scored load is cut into turns, which the entries take alternately.
    pub fn is_interleaved(&self, run: &Run) -> bool {
        self.runs_together(run) && !self.is_unbroken(run)
    }

    /// Whether its turns can also alternate with those of other points.
    pub fn takes_turns(&self, run: &Run) -> bool {
        self.is_interleaved(run) && self.point.slo.is_none()
    }
}
