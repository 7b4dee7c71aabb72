//! A whole run.

use serde::{Deserialize, Serialize};

use crate::cell::Cell;
use crate::comparison::Comparison;
use crate::machine::{Environment, Machine};
use crate::metric::Metric;
use crate::scenario::{Layer, Scenario};
use crate::workload::Workload;

/// The contents of `results.json`: what was run and where, every round, and the statistics.
#[derive(Default, Deserialize, Serialize)]
pub struct Results {
    pub format: u64,
    /// False after an interrupt or a crash: the rounds here are whole, and later ones are missing.
    pub finished: bool,
    pub started: String,
    pub command: Vec<String>,
    pub seed: u64,
    pub environment: Environment,
    #[serde(default)]
    pub machine: Option<Machine>,
    /// Rounds that were run again, as the run was suspended in them.
    #[serde(default)]
    pub redone_rounds: u64,
    /// The scenario as it was run: the file with the flags applied.
    pub scenario: Scenario,
    /// What the run had to change, and what it could not measure.
    pub notes: Vec<String>,
    pub unavailable: Vec<Unavailable>,
    pub points: Vec<Workload>,
    pub cells: Vec<Cell>,
    pub comparisons: Vec<Comparison>,
}

/// An entry that could not run at some points, and why.
#[derive(Deserialize, Serialize)]
pub struct Unavailable {
    pub model: String,
    pub reason: String,
    /// The points that it missed. Empty in older files, where it missed all.
    #[serde(default)]
    pub points: Vec<Layer>,
}

impl Unavailable {
    pub fn is_at(&self, workload: &Workload) -> bool {
        self.points.is_empty() || self.points.contains(&workload.point)
    }
}

impl Results {
    /// Every point but the probes.
    pub fn shown_points(&self) -> impl Iterator<Item = &Workload> {
        self.points.iter().filter(|workload| !workload.probe)
    }

    /// The cells of [`Self::shown_points`], each with its point.
    pub fn shown_cells(&self) -> impl Iterator<Item = (&Workload, &Cell)> {
        self.shown_points()
            .flat_map(|workload| self.cells_of(workload).map(move |cell| (workload, cell)))
    }

    /// The comparisons of one metric at one point.
    pub fn comparisons_of<'a>(
        &'a self,
        workload: &'a Workload,
        metric: &Metric,
    ) -> impl Iterator<Item = &'a Comparison> + use<'a> {
        let metric = metric.clone();
        (self.comparisons.iter())
            .filter(move |pair| pair.metric == metric && pair.point == workload.point)
    }

    pub fn cells_of<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Cell> {
        self.cells
            .iter()
            .filter(|cell| cell.point == workload.point)
    }

    /// The cells that have figures.
    pub fn measured<'a>(&'a self, workload: &'a Workload) -> Vec<&'a Cell> {
        self.cells_of(workload)
            .filter(|cell| !cell.rounds.is_empty())
            .collect()
    }

    pub fn cell<'a>(&'a self, workload: &'a Workload, model: &str) -> Option<&'a Cell> {
        self.cells_of(workload).find(|cell| cell.model == model)
    }

    /// The shown points of each part, in order.
    pub fn parts(&self) -> Vec<Vec<&Workload>> {
        let mut parts: Vec<Vec<&Workload>> = Vec::new();
        for workload in self.shown_points() {
            match parts.iter_mut().find(|part| part[0].part == workload.part) {
                Some(part) => part.push(workload),
                None => parts.push(vec![workload]),
            }
        }
        parts
    }

    /// Records that an entry cannot run at a point.
    pub fn miss(&mut self, model: &str, reason: &str, point: &Layer) {
        let is_known = |known: &Unavailable| known.model == model && known.reason == reason;
        match self.unavailable.iter_mut().find(|known| is_known(known)) {
            Some(known) => known.points.push(point.clone()),
            None => self.unavailable.push(Unavailable {
                model: model.to_owned(),
                reason: reason.to_owned(),
                points: vec![point.clone()],
            }),
        }
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
