//! One round: fresh processes, a warm-up, scored turns in shuffled order, and the experiments.

use ioduel_results::{Round, is_refusal};
use rand::seq::SliceRandom;

use super::contender::Contender;
use super::error::{Error, Result};
use super::state::{PointState, Run};
use super::turns::RoundState;
use super::{experiments, launch, replies, score, slo, start};
use crate::worker::Id;

const MAX_ATTEMPTS: u32 = 10;

/// Adds a round to each cell of the point. One in which the run was suspended is redone.
pub fn run(run: &mut Run, state: &mut PointState<'_>, number: u64) -> Result<()> {
    for _ in 0..MAX_ATTEMPTS {
        run.suspension.forget();
        let rounds = attempt(&mut RoundState::new(run, state, number))?;
        if !run.suspension.happened() {
            if rounds.iter().any(|(_, round)| has_errors(round)) {
                run.sides.check_upstreams(state.point)?;
            }
            // The rounds are stored only at the end, so that an interrupt leaves no half round.
            for (id, round) in rounds {
                run.results.cells[id].rounds.push(round);
            }
            return Ok(());
        }
        run.results.redone_rounds += 1;
        run.progress.warn(&format!(
            "the run was suspended, so round {number} is run again"
        ));
    }
    Err(Error::Lost(format!(
        "the run was suspended in each of {MAX_ATTEMPTS} tries of round {number}"
    )))
}

fn has_errors(round: &Round) -> bool {
    let tally = &round.measurement.tally;
    tally.error_count() > 0
        || !tally.unscored_errors.is_empty()
        || tally.statuses.keys().any(|status| is_refusal(status))
}

fn attempt(round: &mut RoundState<'_, '_>) -> Result<Vec<(Id, Round)>> {
    let mut ids = round.state.cells(&round.run.results);
    ids.retain(|&id| round.run.results.cells[id].failure.is_none());
    ids.shuffle(&mut round.run.random);
    let mut rounds = Vec::new();
    for group in ids.chunks(if round.together { usize::MAX } else { 1 }) {
        rounds.extend(run_together(round, group)?);
    }
    Ok(rounds)
}

/// Takes the entries whose servers run at the same time through every phase of the round.
fn run_together(round: &mut RoundState<'_, '_>, ids: &[Id]) -> Result<Vec<(Id, Round)>> {
    let mut live: Vec<_> = ids.iter().copied().map(Contender::new).collect();
    each(round, &mut live, start::start)?;
    // Turns of one length keep the entries in step, so that all meet the same noise.
    let longest = live.iter().map(|contender| contender.turn_length).max();
    for contender in &mut live {
        contender.turn_length = longest.unwrap_or_default();
    }
    if let Some(slo) = &round.point.slo {
        // Step by step across the entries, so that all meet the machine's drift alike.
        each(round, &mut live, slo::begin_search)?;
        for _ in 0..slo::STEPS {
            each(round, &mut live, |round, contender| {
                slo::bisect(round, slo, contender)
            })?;
        }
    } else {
        let whole = round.whole.clone();
        while live
            .iter()
            .any(|contender| score::is_owed(round, contender))
        {
            each(round, &mut live, |round, contender| {
                match score::is_owed(round, contender) {
                    true => score::next_turn(round, &whole, contender),
                    false => Ok(()),
                }
            })?;
        }
        each(round, &mut live, |round, contender| {
            contender.round = Some(score::take(round, contender)?);
            Ok(())
        })?;
    }
    each(round, &mut live, experiments::run)?;
    each(round, &mut live, |round, contender| {
        round.clear_tally(contender)?;
        replies::check_again(round, contender)
    })?;
    let mut rounds = Vec::new();
    for contender in live {
        let id = contender.id;
        launch::stop(round, &contender)?;
        rounds.extend(contender.finish().map(|figures| (id, figures)));
    }
    Ok(rounds)
}

/// Does one step with each contender, in a new order. Every phase of a round goes through here, so
/// a failure in any of them takes the entry out and is recorded in its cell.
fn each(
    round: &mut RoundState<'_, '_>,
    live: &mut Vec<Contender>,
    step: impl Fn(&mut RoundState<'_, '_>, &mut Contender) -> Result<()>,
) -> Result<()> {
    live.shuffle(&mut round.run.random);
    for mut contender in std::mem::take(live) {
        let (outcome, id) = (step(round, &mut contender), contender.id);
        let run = &mut *round.run;
        match outcome {
            // The round will be redone, and what went wrong is no fault of the entry.
            Ok(()) | Err(Error::Failed(_)) if run.suspension.happened() => {
                _ = run.sides.stop(id)?
            }
            Ok(()) => live.push(contender),
            Err(Error::Unavailable(reason)) => {
                run.sides.stop(id)?;
                let cell = &run.results.cells[id];
                let (model, point) = (cell.model.clone(), cell.point.clone());
                let known = run.results.unavailable.len();
                run.results.miss(&model, &reason, &point);
                if run.results.unavailable.len() > known {
                    run.progress
                        .warn(&format!("{model} is unavailable: {reason}"));
                }
            }
            Err(Error::Failed(mut failure)) => {
                let words = launch::stop(round, &contender)?;
                let run = &mut *round.run;
                // An upstream that has died or hangs is the cause, and ends the run.
                run.sides.check_upstreams(round.point)?;
                if !words.is_empty() {
                    failure += &format!("; its last words: {words}");
                }
                let cell = &mut run.results.cells[id];
                run.progress
                    .warn(&format!("{} failed: {failure}", cell.model));
                cell.failure = Some(failure);
            }
            Err(ending) => return Err(ending),
        }
    }
    Ok(())
}
