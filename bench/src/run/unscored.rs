//! Turns that explain a result, and would distort it if they were scored.

use std::time::Duration;

use ioduel_load::{Totals, Turn};

use super::contender::{Contender, Terms};
use super::error::{Error, Result};
use super::runner::Runner;
use crate::worker::orders::{self, Order};

/// The work added to the generator, as a share of the time that a request took.
const HANDICAP: f64 = 0.25;
/// So many rounds tell who was the limit. Later ones spend their time on the score.
const LIMIT_ROUNDS: u64 = 8;
const BRIEF: Duration = Duration::from_millis(50);
const PROFILE: Duration = Duration::from_secs(2);

impl Runner {
    pub(super) fn experiment(
        &mut self,
        terms: &Terms<'_>,
        contender: &mut Contender,
    ) -> Result<()> {
        // A server that hung in its last turn has only timeouts to show for it. One more tells.
        let mut errors = contender
            .round
            .iter()
            .map(|round| &round.measurement.tally.errors);
        if errors.any(|errors| errors.contains_key("timeout")) {
            self.unscored(contender, &terms.lasting(contender.short_turn))?;
        }
        let Some(round) = contender.round.as_ref().filter(|_| !contender.timed_out) else {
            return Ok(());
        };
        let (id, rate, slo_rate) = (
            contender.id,
            round.measurement.rate,
            round.slo.and_then(|slo| slo.rate),
        );
        let like = |duration: Duration| Turn {
            rate: terms.whole.rate.or(slo_rate),
            ..terms.lasting(duration)
        };
        // After a run by count, one wave over its connections will do.
        let brief = like(if terms.whole.requests.is_some() {
            BRIEF
        } else {
            contender.short_turn.clamp(BRIEF, 4 * BRIEF)
        });
        if !terms.point.is_open_loop() && rate > 0.0 && terms.number <= LIMIT_ROUNDS {
            let threads = self.results.points[self.results.points.len() - 1].load_threads as f64;
            let room = Duration::from_millis(10).saturating_sub(brief.handicap);
            let added = Duration::from_secs_f64(HANDICAP * threads / rate).min(room);
            // The machine's speed drifts, so the turn to compare with is the one just before.
            let each = |totals: Totals| totals.seconds / totals.replies as f64;
            let plain = each(self.unscored(contender, &brief)?);
            let totals = self.unscored(
                contender,
                &Turn {
                    handicap: brief.handicap + added,
                    ..brief.clone()
                },
            )?;
            let slowdown = each(totals) - plain;
            let elasticity = Some(slowdown / (added.as_secs_f64() / threads))
                .filter(|elasticity| elasticity.is_finite());
            contender
                .round
                .iter_mut()
                .for_each(|round| round.load_elasticity = elasticity);
        }
        if terms.number > 1 {
            return Ok(());
        }
        let census = if terms.point.is_open_loop() {
            like(2 * BRIEF)
        } else {
            brief
        };
        let counted = self.watch(
            "System calls were not counted",
            (orders::BeginCensus(id), orders::EndCensus(id)),
            contender,
            &census,
        )?;
        self.results.cells[id].syscalls =
            counted
                .filter(|(_, totals)| totals.replies > 0)
                .map(|(calls, totals)| {
                    calls
                        .into_iter()
                        .map(|(name, count)| (name, count / totals.replies as f64))
                        .collect()
                });
        if terms.point.settings.profile == Some(true) {
            let turn = like(
                terms
                    .whole
                    .duration
                    .map_or(PROFILE, |duration| (2 * duration).min(PROFILE)),
            );
            let sampled = self.watch(
                "There is no profile",
                (orders::BeginProfile(id), orders::EndProfile(id)),
                contender,
                &turn,
            )?;
            self.results.cells[id].profile = sampled.map(|(profile, _)| profile);
        }
        Ok(())
    }

    /// A turn under an instrument. If that cannot be had, the run goes on and says why.
    fn watch<End: Order>(
        &mut self,
        lack: &str,
        (begin, end): (impl Order<Reply = ()>, End),
        contender: &mut Contender,
        turn: &Turn,
    ) -> Result<Option<(End::Reply, Totals)>> {
        let reading = match self.sides.server.call(begin) {
            Ok(()) => {
                let totals = self.unscored(contender, turn)?;
                self.sides.server.call(end).map(|reading| (reading, totals))
            }
            Err(error) => Err(error),
        };
        match reading {
            Err(Error::Failed(why)) => {
                self.warn(format!("{lack}: {why}."));
                Ok(None)
            }
            reading => reading.map(Some),
        }
    }
}
