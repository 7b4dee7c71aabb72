//! One round: fresh processes, a warm-up, scored turns in shuffled order, and the experiments.

use std::time::Duration;

use ioduel_load::Turn;
use ioduel_results::Round;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::contender::{Contender, Terms};
use super::runner::Runner;

use super::error::{Error, Result};
use super::{fit, progress, slo};
use crate::scenario::Point;
use crate::worker::Id;

const MAX_ATTEMPTS: u32 = 10;

impl Runner {
    /// Adds a round to each cell of the newest point. One in which the run was suspended is redone.
    pub(super) fn round(&mut self, point: &Point, number: u64) -> Result<()> {
        for _ in 0..MAX_ATTEMPTS {
            self.suspension.forget();
            let rounds = self.attempt(point, number)?;
            if !self.suspension.happened() {
                // Only now, so that an interrupt leaves no half round.
                for (id, round) in rounds {
                    self.results.cells[id].rounds.push(round);
                }
                return Ok(());
            }
            self.results.redone_rounds += 1;
            self.progress
                .extend(progress::cost(point) * point.entries.len() as u64);
            self.progress.warn(&format!(
                "the run was suspended, so round {number} is run again"
            ));
        }
        Err(Error::Lost(format!(
            "the run was suspended in each of {MAX_ATTEMPTS} tries of round {number}"
        )))
    }

    fn attempt(&mut self, point: &Point, number: u64) -> Result<Vec<(Id, Round)>> {
        let workload = &self.results.points[self.results.points.len() - 1];
        let flags = Turn::from_flags(&point.settings.load);
        // A server that hangs must not hold a run by count for ever.
        let at_slowest = |requests: u64| {
            Duration::from_secs(
                (30 + requests / workload.offered_rate.unwrap_or(2000).min(2000)).min(86_400),
            )
        };
        let duration = point.duration().or(flags.requests.map(at_slowest));
        let whole = Turn {
            duration,
            rate: workload.offered_rate.map(|rate| rate as f64),
            seed: self.random.random(),
            ..flags
        };
        // Load hosts cannot agree on a calm moment at which to end an open-loop turn.
        let unbroken = point.is_open_loop() && self.sides.loads.len() > 1
            || point.settings.load.requests.is_some();
        let together = (!unbroken || point.slo.is_some()) && fit::all_at_once(point, &self.sides);
        let terms = Terms {
            point,
            number,
            whole,
            interleaved: together && !unbroken,
        };

        let cells = self.results.cells.iter().enumerate();
        let mut ids: Vec<Id> = cells
            .filter(|(_, cell)| cell.point == workload.point && cell.failure.is_none())
            .map(|(id, _)| id)
            .collect();
        self.progress
            .advance(progress::cost(point) * (point.entries.len() - ids.len()) as u64);
        ids.shuffle(&mut self.random);
        let mut rounds = Vec::new();
        for group in ids.chunks(if together { usize::MAX } else { 1 }) {
            rounds.extend(self.run_together(&terms, group)?);
            self.progress
                .advance(progress::cost(point) * group.len() as u64);
        }
        Ok(rounds)
    }

    /// The entries whose servers run at the same time.
    fn run_together(&mut self, terms: &Terms<'_>, ids: &[Id]) -> Result<Vec<(Id, Round)>> {
        let mut live: Vec<_> = ids.iter().copied().map(Contender::new).collect();
        self.each(&mut live, |runner, contender| {
            runner.start(terms, contender)
        })?;
        // Turns of one length keep the entries in step, so that all meet the same noise.
        let longest = live
            .iter()
            .map(|contender| contender.short_turn)
            .max()
            .unwrap_or_default();
        live.iter_mut()
            .for_each(|contender| contender.short_turn = longest);
        if let Some(slo) = &terms.point.slo {
            // Step by step across the entries, so that all meet the machine's drift alike.
            self.each(&mut live, |runner, contender| {
                runner.begin_search(terms, contender)
            })?;
            for _ in 0..slo::STEPS {
                self.each(&mut live, |runner, contender| {
                    runner.bisect(terms, slo, contender)
                })?;
            }
        } else {
            let owed = |contender: &Contender| terms.owes(contender);
            while live.iter().any(owed) {
                self.each(&mut live, |runner, contender| {
                    if owed(contender) {
                        runner.score(terms, &terms.whole, contender)
                    } else {
                        Ok(())
                    }
                })?;
            }
            self.each(&mut live, |runner, contender| {
                let tally = runner.sides.take(contender.id)?;
                contender.round = Some(contender.record(terms, tally.into()));
                Ok(())
            })?;
        }
        self.each(&mut live, |runner, contender| {
            runner.experiment(terms, contender)
        })?;
        let mut rounds = Vec::new();
        for mut contender in live {
            self.stop(terms.point, &mut contender)?;
            rounds.extend(contender.round.map(|round| {
                (
                    contender.id,
                    Round {
                        unscored_requests: contender.unscored,
                        ..round
                    },
                )
            }));
        }
        Ok(rounds)
    }

    /// Does one step with each contender, in a new order. One that fails is out, and the rest go on.
    fn each(
        &mut self,
        live: &mut Vec<Contender>,
        step: impl Fn(&mut Self, &mut Contender) -> Result<()>,
    ) -> Result<()> {
        live.shuffle(&mut self.random);
        for mut contender in std::mem::take(live) {
            match step(self, &mut contender) {
                // The round will be redone, and what went wrong is no fault of the entry.
                Ok(()) | Err(Error::Failed(_)) if self.suspension.happened() => {
                    _ = self.sides.stop(contender.id)?
                }
                Ok(()) => live.push(contender),
                Err(Error::Unavailable(reason)) => {
                    self.sides.stop(contender.id)?;
                    let cell = &self.results.cells[contender.id];
                    let (model, point, known) = (
                        cell.model.clone(),
                        cell.point.clone(),
                        self.results.unavailable.len(),
                    );
                    self.results.miss(&model, &reason, &point);
                    if self.results.unavailable.len() > known {
                        self.progress
                            .warn(&format!("{model} is unavailable: {reason}"));
                    }
                }
                Err(Error::Failed(mut failure)) => {
                    // An upstream that has died is the cause, and ends the run.
                    self.sides.upstream_costs()?;
                    let words = self.sides.stop(contender.id)?;
                    if !words.is_empty() {
                        failure += &format!("; its last words: {words}");
                    }
                    let cell = &mut self.results.cells[contender.id];
                    self.progress
                        .warn(&format!("{} failed: {failure}", cell.model));
                    cell.failure = Some(failure);
                }
                Err(ending) => return Err(ending),
            }
        }
        Ok(())
    }
}
