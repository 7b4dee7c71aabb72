//! Load that a fresh server gets before any is scored.

use std::time::Duration;

use ioduel_results::Program;

use super::contender::{Contender, SHORT_TURN, Terms};
use super::error::Result;
use super::runner::Runner;
use super::settling::{LONGEST_WATCH, Settled, WINDOW};
use crate::scenario::Warmup;

impl Runner {
    pub(super) fn warm_up(&mut self, terms: &Terms<'_>, contender: &mut Contender) -> Result<()> {
        let cell = &self.results.cells[contender.id];
        let length = match (terms.point.settings.warmup, &cell.program) {
            (Some(Warmup::For(span)), _) => span.0,
            (None, Program::Model { .. }) => WINDOW,
            _ => {
                self.settle(terms, contender)?;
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
                Duration::from_secs_f64((8.0 * latency).min(1.0)).max(SHORT_TURN);
        }
        Ok(())
    }

    /// The entry's first process is watched until its cost has settled. That says where the later
    /// ones' will, and about when.
    fn settle(&mut self, terms: &Terms<'_>, contender: &mut Contender) -> Result<()> {
        let (label, mut costs) = (self.results.cells[contender.id].model.clone(), Vec::new());
        if self.warmups.steady.contains(&label) {
            return Ok(());
        }
        if let Some(&first) = self.warmups.settled.get(&contender.id) {
            while !first.is_matched_by(&costs) {
                costs.extend(self.costs_of_a_turn(terms, contender)?);
            }
            return Ok(());
        }
        let settled = loop {
            costs.extend(self.costs_of_a_turn(terms, contender)?);
            if let Some(settled) = Settled::of(&costs) {
                break settled;
            }
        };
        let time = WINDOW * settled.after as u32;
        if settled.after == 0 {
            self.warmups.steady.push(label);
        } else if settled.after < LONGEST_WATCH {
            self.progress.log(format_args!(
                "{label}'s cost per request settled after {time:.1?}"
            ));
        } else {
            self.warn(format!("{label}'s cost per request was still falling after {time:?} of warm-up, so its figures may be too poor. Give a longer --warmup."));
        }
        self.warmups.settled.insert(contender.id, settled);
        Ok(())
    }

    /// The cost per request, once for each window: a turn waits for its last reply, so a slow one
    /// fills several.
    fn costs_of_a_turn(
        &mut self,
        terms: &Terms<'_>,
        contender: &mut Contender,
    ) -> Result<Vec<f64>> {
        let report = self.turn(contender, &terms.lasting(WINDOW))?;
        let (replies, seconds) = (report.totals.replies, report.totals.seconds);
        contender.unscored += replies;
        let cost = match self.results.cells[contender.id].costs_unknown {
            Some(_) => seconds,
            None => report.costs.cpu_seconds,
        };
        let windows = (seconds / WINDOW.as_secs_f64()).round().max(1.0) as usize;
        Ok(vec![cost / replies.max(1) as f64; windows])
    }
}
