//! What a run has measured so far. The rounds only ever add to it.

use serde::{Deserialize, Serialize};

use crate::cell::Cell;
use crate::machine::{Environment, Machine};

#[derive(Default, Deserialize, Serialize)]
pub struct Measurements {
    /// False after an interrupt or a crash: the stored rounds are whole, and later ones are missing.
    pub finished: bool,
    pub environment: Environment,
    #[serde(default)]
    pub machine: Option<Machine>,
    /// The number of rounds that were run again because the run was suspended during them.
    #[serde(default)]
    pub redone_rounds: u64,
    /// What the run had to change, and what it could not measure.
    pub notes: Vec<String>,
    /// One for each point of the plan.
    #[serde(skip)]
    pub points: Vec<PointRecord>,
}

/// What was measured at one point.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct PointRecord {
    /// The rate in open loop. A share of a peak is known only once that peak has been measured.
    pub offered_rate: Option<u64>,
    /// Why the point got no rounds although it was planned.
    pub skipped: Option<String>,
    /// For a point with a log: before each round, the time of a bare write and sync of one record.
    pub bare_sync_us: Vec<f64>,
    /// For a point with a log, or with more workers than CPUs: before each round, how busy the CPUs
    /// were with no load.
    pub background: Vec<Background>,
    /// The part of the 5% chance of error that this point's intervals may spend; `None` is all of
    /// it. The rest went to the interim tests, and to a gate's other points.
    pub error_share: Option<f64>,
    /// What `--syscall-tax` was measured to add to an empty system call.
    pub syscall_tax_ns: Option<f64>,
    /// In open loop, the rounds of a bare responder, which show the machine's own latency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub floor: Option<Cell>,
    /// One for each entry, in the order of the plan.
    #[serde(skip)]
    pub cells: Vec<Cell>,
}

/// The share of each side's CPU time that was in use while the run sent no load.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Background {
    pub server: f64,
    pub load: f64,
}

impl Measurements {
    /// Adds a note, and returns whether it is new.
    pub fn note(&mut self, note: impl Into<String>) -> bool {
        let note = note.into();
        let is_new = !self.notes.contains(&note);
        if is_new {
            self.notes.push(note);
        }
        is_new
    }
}
