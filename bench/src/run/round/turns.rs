//! What the steps of one round share, and the one way in which they send load.

use std::time::{Duration, Instant};

use ioduel_load::{Totals, Turn};
use ioduel_results::{Cell, Workload};

use super::contender::Contender;
use crate::run::error::{Error, Result};
use crate::run::hosts::TurnReport;
use crate::run::state::{PointState, Run};
use crate::scenario::Point;

/// One round of one point, while it runs.
pub struct RoundState<'a, 'p> {
    pub run: &'a mut Run,
    pub state: &'a mut PointState<'p>,
    pub point: &'p Point,
    /// The round's number, counted from 1.
    pub number: u64,
    /// The whole of an entry's scored load, as one turn.
    pub whole: Turn,
    /// The scored load is cut into turns, which the entries take alternately.
    pub interleaved: bool,
}

impl<'a, 'p> RoundState<'a, 'p> {
    pub fn new(run: &'a mut Run, state: &'a mut PointState<'p>, number: u64) -> Self {
        Self {
            point: state.point,
            number,
            whole: state.whole.clone(),
            interleaved: state.is_interleaved(run),
            run,
            state,
        }
    }

    pub fn workload(&self) -> &Workload {
        &self.run.results.plan.points[self.state.id]
    }

    pub fn cell(&mut self, contender: &Contender) -> &mut Cell {
        self.state.cell(self.run, contender.id)
    }

    /// A turn of the round's load that lasts this long, and is not scored.
    pub fn lasting(&self, duration: Duration) -> Turn {
        Turn {
            duration: Some(duration),
            requests: None,
            unscored: true,
            ..self.whole.clone()
        }
    }

    /// Runs a turn, and counts what the server spends on it.
    pub fn turn(&mut self, contender: &mut Contender, turn: &Turn) -> Result<TurnReport> {
        let start = Instant::now();
        let report = self.run.sides.turn(contender.id, &contender.own(turn))?;
        self.account(contender, turn, report.totals, start)?;
        Ok(report)
    }

    /// Runs an unscored turn that another follows at once, so the server is left as it is.
    pub fn lead_in(&mut self, contender: &mut Contender, turn: &Turn) -> Result<()> {
        let start = Instant::now();
        let totals = self.run.sides.lead_in(contender.id, &contender.own(turn))?;
        self.account(contender, turn, totals, start)
    }

    fn account(
        &mut self,
        contender: &mut Contender,
        turn: &Turn,
        totals: Totals,
        start: Instant,
    ) -> Result<()> {
        contender.unscored += if turn.unscored { totals.replies } else { 0 };
        if totals.replies == 0 && totals.errors > 0 {
            let kinds = self
                .run
                .sides
                .take(contender.id, contender.tally)?
                .into_all_errors()
                .into_keys();
            let kinds = kinds.collect::<Vec<_>>().join(", ");
            return Err(Error::Failed(format!(
                "it answered no request in a turn ({kinds})"
            )));
        }
        contender.timed_out |= totals.errors > 0
            && !contender.scored.is_empty()
            && start.elapsed().as_secs_f64() > totals.seconds + 1.0;
        Ok(())
    }

    /// Empties the generator's tally outside the scored turns. Its errors count against the entry.
    pub fn clear_tally(&mut self, contender: &mut Contender) -> Result<()> {
        contender.charge(
            self.run
                .sides
                .take(contender.id, contender.tally)?
                .into_all_errors(),
        );
        Ok(())
    }
}
