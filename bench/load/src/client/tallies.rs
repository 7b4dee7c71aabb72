//! Keeps the counts of different workloads apart, and those of scored and unscored turns.

use std::collections::HashMap;
use std::mem;

use ioduel_results::Tally;

use super::state::Client;
use crate::recorder::Recorder;

/// Names a recorder.
#[derive(Clone, Copy, Default, Eq, Hash, PartialEq)]
pub struct Account {
    pub tally: usize,
    pub unscored: bool,
}

/// The recorders that are not counting at the moment.
#[derive(Default)]
pub struct Shelf {
    recorders: HashMap<Account, Recorder>,
    /// The account of the recorder that is counting.
    current: Account,
    /// Whether a tally has been taken since the latest turn.
    was_taken: bool,
}

impl Client {
    /// Counts what follows in this account. `mix` gives a new account its groups.
    pub fn count_in(&mut self, account: Account, mix: usize) {
        if mem::take(&mut self.shelf.was_taken) {
            for connection in &mut self.connections {
                (connection.asked, connection.served) = (false, false);
            }
        }
        let previous = mem::replace(&mut self.shelf.current, account);
        if previous != account {
            let next = self.shelf.recorders.remove(&account);
            let next = next.unwrap_or_default();
            let recorder = mem::replace(&mut self.recorder, next);
            self.shelf.recorders.insert(previous, recorder);
        }
        if self.recorder.tally.scheduled == 0 {
            self.recorder.set_groups(&self.script.mixes[mix].groups);
        }
    }

    /// Adds the latencies of the latest turn to those of the undisturbed turns.
    pub fn keep_as_undisturbed(&mut self) {
        let histograms = &mut self.recorder.tally.histograms;
        histograms.undisturbed.add(&self.turn_latencies);
    }

    /// Everything that has been counted in one tally since it was last taken.
    pub fn take(&mut self, tally: usize) -> Tally {
        let mut finish = |unscored| {
            let account = Account { tally, unscored };
            let recorder = if account == self.shelf.current {
                Some(mem::take(&mut self.recorder))
            } else {
                self.shelf.recorders.remove(&account)
            };
            recorder.map(Recorder::finish).unwrap_or_default()
        };
        let mut tally = finish(false);
        tally.unscored_errors = finish(true).into_all_errors();
        // The tallies share the connections, and only one with errors can have left any unserved.
        if !(tally.errors.is_empty() && tally.unscored_errors.is_empty()) {
            let connections = self.connections.iter();
            let unserved = connections.filter(|connection| connection.asked && !connection.served);
            tally.unserved = unserved.count() as u64;
        }
        self.shelf.was_taken = true;
        tally
    }
}
