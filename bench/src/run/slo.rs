//! `--slo`: the highest rate at which an entry holds a latency target, by bisection.

use std::time::Duration;

use ioduel_load::Turn;
use ioduel_results::{Slo, SloRate};

use super::contender::{Contender, Search, Terms};
use super::error::Result;
use super::runner::Runner;
use ioduel_results::stats;

/// These resolve a sixty-fourth of the peak.
pub(super) const STEPS: usize = 6;

impl Runner {
    pub(super) fn begin_search(
        &mut self,
        terms: &Terms<'_>,
        contender: &mut Contender,
    ) -> Result<()> {
        let turn = terms.lasting(contender.short_turn.max(Duration::from_millis(300)));
        let peak = self.unscored(contender, &turn)?;
        contender.search.missed = 1.1 * peak.replies as f64 / peak.seconds;
        self.sides.take(contender.id).map(drop)
    }

    pub(super) fn bisect(
        &mut self,
        terms: &Terms<'_>,
        slo: &Slo,
        contender: &mut Contender,
    ) -> Result<()> {
        let limit = slo.limit.0.as_secs_f64() * 1e6;
        let threads = self.results.points[self.results.points.len() - 1].load_threads as f64;
        let rate = ((contender.search.held + contender.search.missed) / 2.0).max(1.0);
        let turn = Turn {
            rate: Some(rate),
            ..terms.whole.clone()
        };
        // A wrong miss would halve the range for good, so a near one gets a second try.
        for second_try in [false, true] {
            // In turns, so that each stall is set against the hold-up that it caused.
            (contender.scored, contender.timed_out) = (Vec::new(), false);
            while terms.owes(contender) {
                self.score(terms, &turn, contender)?;
            }
            let round = contender.record(terms, self.sides.take(contender.id)?.into());
            let (tally, search) = (&round.measurement.tally, &mut contender.search);
            let holds = stats::holds_target(&round, slo);
            let near = round
                .measurement
                .latency_us
                .p50
                .is_some_and(|median| median <= limit);
            if holds {
                search.held = rate;
            } else if second_try || !near {
                search.missed = rate;
                search.load_limited =
                    (tally.cpu_seconds - tally.spin_seconds) / tally.seconds / threads > 0.95
                        && round.server.busiest_thread() < 0.9 * tally.seconds;
            }
            // The figures are those of the highest rate that held, or else of the lowest tried.
            let unkept = if holds || search.held == 0.0 {
                contender.round.replace(round)
            } else {
                Some(round)
            };
            contender.unscored += unkept.map_or(0, |round| round.measurement.tally.requests);
            if holds || !near {
                break;
            }
        }
        let Search {
            held, load_limited, ..
        } = contender.search;
        if let Some(round) = &mut contender.round {
            round.slo = Some(SloRate {
                rate: (held > 0.0).then_some(held),
                load_limited,
            });
        }
        Ok(())
    }
}
