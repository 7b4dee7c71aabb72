//! `--slo`: the highest rate at which an entry holds a latency target, by bisection.

use std::time::Duration;

use anyhow::Result;

use super::Runner;
use super::round::{Contender, Terms};
use crate::load::Turn;
use crate::results::{Round, SloRate};
use crate::stats::Metric;

/// These resolve a sixty-fourth of the peak.
const STEPS: usize = 6;

impl Runner {
    pub(super) fn search(&mut self, terms: &Terms<'_>, contender: &mut Contender) -> Result<()> {
        let Some((slo, quantile)) = terms
            .point
            .slo
            .as_ref()
            .and_then(|slo| Some((slo, Metric::quantile(&slo.percentile)?)))
        else {
            return Ok(());
        };
        let limit = slo.limit.0.as_secs_f64() * 1e6;
        let threads = self.results.points[self.results.points.len() - 1].load_threads as f64;
        let peak = self.unscored(
            contender,
            &terms.lasting(contender.short_turn.max(Duration::from_millis(300))),
        )?;
        self.sides.take(contender.id)?;

        let (mut held, mut missed) = (0.0, 1.1 * peak.replies as f64 / peak.seconds);
        let (mut kept, mut load_limited) = (None::<Round>, false);
        for _ in 0..STEPS {
            let rate = ((held + missed) / 2.0).max(1.0);
            // One stall of the machine would halve the range for good, so a near miss gets a second try.
            for second_try in [false, true] {
                let seen = self.turn(
                    contender,
                    &Turn {
                        rate: Some(rate),
                        ..terms.whole.clone()
                    },
                )?;
                let tally = self.sides.take(contender.id)?;
                let within = |quantile| {
                    tally
                        .histograms
                        .latency
                        .micros_at(quantile)
                        .is_some_and(|micros| micros <= limit)
                };
                let (holds, near) = (within(quantile) && tally.error_count() == 0, within(0.5));
                if holds {
                    held = rate;
                } else if second_try || !near {
                    missed = rate;
                    load_limited =
                        (tally.cpu_seconds - tally.spin_seconds) / tally.seconds / threads > 0.95
                            && seen.spent.busiest_thread() < 0.9 * tally.seconds;
                }
                contender.unscored += tally.requests;
                // The figures are those of the highest rate that held, or else of the lowest tried.
                if holds || held == 0.0 {
                    (contender.spent, contender.syn_retransmits) =
                        (Some(seen.spent), seen.syn_retransmits);
                    kept = Some(contender.record(terms, tally.into()));
                }
                if holds || !near {
                    break;
                }
            }
        }
        contender.unscored -= kept
            .as_ref()
            .map_or(0, |round| round.measurement.tally.requests);
        contender.round = kept.map(|round| Round {
            slo: Some(SloRate {
                rate: (held > 0.0).then_some(held),
                load_limited,
            }),
            ..round
        });
        Ok(())
    }
}
