//! `--slo`: the highest rate at which an entry holds a latency target, by bisection.

use std::time::Duration;

use ioduel_load::Turn;
use ioduel_results::{Slo, SloRate};

use super::contender::{Contender, Search, Terms};
use super::error::Result;
use super::runner::Runner;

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
        // One stall of the machine would halve the range for good, so a near miss gets a second try.
        for second_try in [false, true] {
            let report = self.turn(contender, &turn)?;
            let tally = self.sides.take(contender.id)?;
            let within = |quantile| {
                let micros = tally.histograms.latency.micros_at(quantile);
                micros.is_some_and(|micros| micros <= limit)
            };
            let holds = within(slo.percentile.quantile()) && tally.error_count() == 0;
            let (near, search) = (within(0.5), &mut contender.search);
            if holds {
                search.held = rate;
            } else if second_try || !near {
                search.missed = rate;
                search.load_limited =
                    (tally.cpu_seconds - tally.spin_seconds) / tally.seconds / threads > 0.95
                        && report.costs.busiest_thread() < 0.9 * tally.seconds;
            }
            // The figures are those of the highest rate that held, or else of the lowest tried.
            let unkept = if holds || search.held == 0.0 {
                (contender.costs, contender.syn_retransmits) =
                    (Some(report.costs), report.syn_retransmits);
                let earlier = contender
                    .round
                    .replace(contender.record(terms, tally.into()));
                earlier.map_or(0, |round| round.measurement.tally.requests)
            } else {
                tally.requests
            };
            contender.unscored += unkept;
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
