//! What the steps of one round share, and the one way in which they send load.

use std::time::{Duration, Instant};

use ioduel_load::{Totals, Turn};
use ioduel_results::{Cell, Workload};

use super::contender::Contender;
use super::lives::Life;
use crate::run::error::{Error, Result};
use crate::run::hosts::TurnReport;
use crate::run::state::{PointState, Run};
use crate::scenario::Point;
use crate::worker::orders;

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

/// In a gate on services, one round in this many is of sustained load, beginning with the second.
const SUSTAINED_EVERY: u64 = 4;

impl<'a, 'p> RoundState<'a, 'p> {
    pub fn new(run: &'a mut Run, state: &'a mut PointState<'p>, number: u64) -> Self {
        let (mut whole, mut interleaved) = (state.whole.clone(), state.is_interleaved(run));
        // Short turns give a service a rest that real load would not.
        let is_gated = run.results.plan.points[state.id].gated && state.point.slo.is_none();
        if interleaved && is_gated && state.has_services && number % SUSTAINED_EVERY == 2 {
            (whole.duration, interleaved) = (whole.duration.map(|usual| 2 * usual), false);
        }
        Self {
            point: state.point,
            number,
            whole,
            interleaved,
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

    /// The contender's process, if it is a service.
    pub fn life(&mut self, contender: &Contender) -> Option<&mut Life> {
        self.run.lives.get_mut(self.state.service(contender.id)?)
    }

    /// Does a step that gives the server work which is no load, such as accepting connections. A
    /// service is not charged for that work.
    pub fn outside_turns(
        &mut self,
        contender: &mut Contender,
        step: fn(&mut RoundState<'_, '_>, &mut Contender) -> Result<()>,
    ) -> Result<()> {
        if self.life(contender).is_none() {
            return step(self, contender);
        }
        self.run.sides.server.call(orders::Begin(contender.id))?;
        step(self, contender)?;
        let costs = self.run.sides.server.call(orders::End(contender.id))?;
        if let Some(life) = self.life(contender) {
            life.count(&costs, 0);
        }
        Ok(())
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
        if let Some(life) = self.life(contender) {
            life.count(&report.costs, report.totals.replies);
            if !turn.unscored {
                life.note_memory(report.costs.memory_bytes);
            }
        }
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
