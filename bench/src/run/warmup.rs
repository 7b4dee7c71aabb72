//! Load that a fresh server gets before any is scored.

use std::time::Duration;

use ioduel_results::Program;

use super::contender::{Contender, SHORT_TURN, Terms};
use super::error::Result;
use super::runner::Runner;
use super::settling::{LONGEST_WATCH, WINDOW, settled_after};
use crate::scenario::Warmup;

impl Runner {
    pub(super) fn warm_up(&mut self, terms: &Terms<'_>, contender: &mut Contender) -> Result<()> {
        let cell = &self.results.cells[contender.id];
        let length = match (terms.point.settings.warmup, &cell.program) {
            (Some(Warmup::For(span)), _) => span.0,
            (None, Program::Model { .. }) => WINDOW,
            _ if self.warmups.steady.contains(&cell.model) => WINDOW,
            _ if let Some(&needed) = self.warmups.needed.get(&contender.id) => needed,
            _ => {
                self.watch_it_settle(terms, contender)?;
                WINDOW
            }
        };
        if !length.is_zero() {
            let totals = self.unscored(contender, &terms.lasting(length))?;
            if totals.stray_line_ends {
                let label = &self.results.cells[contender.id].model;
                self.warn(format!("{label} sends a line end after a reply, outside its stated length. It was passed over."));
            }
            let in_flight = terms.point.spec.connections * terms.point.spec.pipeline;
            let latency = in_flight as f64 * totals.seconds / totals.replies.max(1) as f64;
            contender.short_turn =
                Duration::from_secs_f64((10.0 * latency).min(1.0)).max(SHORT_TURN);
        }
        Ok(())
    }

    /// Learns from this process how long the entry's later ones will need.
    fn watch_it_settle(&mut self, terms: &Terms<'_>, contender: &mut Contender) -> Result<()> {
        let cell = &self.results.cells[contender.id];
        let (label, sees_cpu) = (cell.model.clone(), cell.costs_unknown.is_none());
        let (mut costs, mut settled) = (Vec::new(), None);
        while settled.is_none() && costs.len() < LONGEST_WATCH {
            let report = self.turn(contender, &terms.lasting(WINDOW))?;
            let (replies, seconds) = (report.totals.replies, report.totals.seconds);
            contender.unscored += replies;
            let cost = if sees_cpu {
                report.costs.cpu_seconds
            } else {
                seconds
            };
            // A turn waits for its last reply, so a slow one fills several windows.
            let windows = (seconds / WINDOW.as_secs_f64()).round().max(1.0) as usize;
            costs.extend(vec![cost / replies.max(1) as f64; windows]);
            settled = settled_after(&costs);
        }
        let needed = match settled {
            Some(0) => {
                self.warmups.steady.push(label);
                return Ok(());
            }
            // Half as long again, as no two processes settle at quite the same time.
            Some(windows) => WINDOW * (windows as u32 + 1) * 3 / 2,
            None => {
                let limit = WINDOW * LONGEST_WATCH as u32;
                self.warn(format!("{label}'s cost per request was still falling after {limit:?} of warm-up, so its figures may be too poor. Give a longer --warmup."));
                limit
            }
        };
        self.progress.log(format_args!(
            "{label} gets {needed:.1?} of warm-up in each round"
        ));
        self.warmups.needed.insert(contender.id, needed);
        Ok(())
    }
}
