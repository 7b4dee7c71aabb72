//! `--slo`: the highest rate at which an entry holds a latency target, by bisection.

use std::time::Duration;

use ioduel_load::Turn;
use ioduel_results::{Slo, SloRate};

use super::contender::{Contender, Search};
use super::score;
use super::turns::RoundState;
use crate::run::error::Result;

/// The number of bisection steps. Six resolve a sixty-fourth of the peak rate.
pub const STEPS: usize = 6;

/// Finds the entry's peak rate, which bounds the search.
pub fn begin_search(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    let turn = round.lasting(contender.turn_length.max(Duration::from_millis(300)));
    let peak = round.turn(contender, &turn)?.totals;
    contender.search.missed = 1.1 * peak.replies as f64 / peak.seconds;
    Ok(())
}

/// Tries the rate midway between the highest that held and the lowest that missed.
pub fn bisect(round: &mut RoundState<'_, '_>, slo: &Slo, contender: &mut Contender) -> Result<()> {
    let limit = slo.limit.0.as_secs_f64() * 1e6;
    let threads = round.workload().load_threads as f64;
    let rate = ((contender.search.held + contender.search.missed) / 2.0).max(1.0);
    let turn = Turn {
        rate: Some(rate),
        ..round.whole.clone()
    };
    // A wrong miss would halve the range for good, so a near one gets a second try.
    for second_try in [false, true] {
        // The load is cut into turns, so that those which the machine disturbed can be left out.
        (contender.scored, contender.timed_out) = (Vec::new(), false);
        while score::is_owed(round, contender) {
            score::next_turn(round, &turn, contender)?;
        }
        let step = score::take(round, contender)?;
        let (tally, search) = (&step.measurement.tally, &mut contender.search);
        let holds = ioduel_analysis::holds_target(&step, slo);
        let near = (step.measurement.latency_us.p50).is_some_and(|median| median <= limit);
        if holds {
            search.held = rate;
        } else if second_try || !near {
            search.missed = rate;
            search.load_limited =
                (tally.cpu_seconds - tally.spin_seconds) / tally.seconds / threads > 0.95
                    && step.server.busiest_thread() < 0.9 * tally.seconds;
        }
        // The figures are those of the highest rate that held, or else of the lowest tried.
        let unkept = if holds || search.held == 0.0 {
            contender.round.replace(step)
        } else {
            Some(step)
        };
        if let Some(step) = unkept {
            contender.unscored += step.measurement.tally.requests;
            // The search overloads the server on purpose, so slowness and shed load are expected.
            let mut errors = step.measurement.tally.into_all_errors();
            errors.retain(|kind, _| {
                !["timeout", "aborted", "status 503", "status 429"].contains(&kind.as_str())
            });
            contender.charge(errors);
        }
        if holds || !near {
            break;
        }
    }
    let Search {
        held, load_limited, ..
    } = contender.search;
    if let Some(figures) = &mut contender.round {
        figures.slo = Some(SloRate {
            rate: (held > 0.0).then_some(held),
            load_limited,
        });
    }
    Ok(())
}
