//! The folder that the servers' logs go to, and what a sync costs there.

use super::error::{Error, Result};
use super::runner::Runner;
use crate::scenario::Point;
use crate::worker::orders;

/// No disk flushes its cache this quickly, so a sync that takes less has not waited for one.
const HOLLOW_MICROS: f64 = 20.0;

impl Runner {
    /// Before each round of a point with a log, since a disk's speed drifts too.
    pub(super) fn time_bare_sync(&mut self, point: &Point) -> Result<()> {
        let Some(length) = point.record_length() else {
            return Ok(());
        };
        let order = orders::PrepareLog(
            point.settings.log_dir.clone(),
            length,
            self.sides.placement.server.0[0],
        );
        let (system, micros) = self.sides.server.call(order).map_err(|error| match error {
            Error::Failed(why) => Error::Lost(format!("cannot write a log: {why}")),
            other => other,
        })?;
        if system.is_in_memory() || micros < HOLLOW_MICROS {
            let name = system.name.as_deref().unwrap_or("a file system");
            self.warn(format!("The log is on {name}, where a sync does nothing, so these figures say nothing of durable writes. Give a --log-dir on a disk."));
        }
        let facts = &mut self.results.environment.facts;
        facts.insert("log_file_system".to_owned(), system.name);
        self.results
            .points
            .last_mut()
            .into_iter()
            .for_each(|workload| workload.bare_sync_us.push(micros));
        Ok(())
    }
}
