//! One round: fresh processes, a warm-up, scored turns in shuffled order, and diagnostic turns.

mod contender;
mod diagnostics;
pub mod differences;
pub mod launch;
mod replies;
mod score;
mod settling;
mod slo;
mod start;
mod turns;
mod warmup;

use ioduel_results::{Round, is_refusal};
use rand::seq::SliceRandom;

pub use contender::Contender;
pub use settling::Settled;
pub use turns::RoundState;

use super::error::{Error, Result};
use super::state::{PointState, Run};
use crate::worker::{Id, last_lines};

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
                run.record(state.id).cells[id].rounds.push(round);
            }
            return Ok(());
        }
        run.results.measurements.redone_rounds += 1;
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
    let cells = &round.run.record(round.state.id).cells;
    let mut ids: Vec<_> = (0..cells.len())
        .filter(|&id| cells[id].is_running())
        .collect();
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
                if score::is_owed(round, contender) {
                    score::next_turn(round, &whole, contender)?;
                }
                Ok(())
            })?;
        }
        each(round, &mut live, |round, contender| {
            contender.round = Some(score::take(round, contender)?);
            Ok(())
        })?;
    }
    each(round, &mut live, diagnostics::run)?;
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
                let output = run.sides.stop(id)?.output;
                let label = &round.point.entries[id].label;
                let mut cells = run
                    .results
                    .measurements
                    .points
                    .iter()
                    .flat_map(|point| &point.cells);
                if !cells
                    .any(|cell| cell.label == *label && cell.unavailable.as_ref() == Some(&reason))
                {
                    let is_external = round.point.entries[id].program.model_name().is_none();
                    let output = if is_external { &output } else { "" };
                    warn_with_output(run, label, &format!("is unavailable: {reason}"), output);
                }
                let cell = round.cell(&contender);
                (cell.unavailable, cell.rounds) = (Some(reason), Vec::new());
            }
            Err(Error::Failed(failure)) => {
                let output = launch::stop(round, &contender)?;
                // An upstream that has died or hangs is the cause, and ends the run.
                round.run.sides.check_upstreams(round.point)?;
                let label = &round.point.entries[id].label;
                warn_with_output(round.run, label, &format!("failed: {failure}"), &output);
                round.cell(&contender).failure = Some(failure);
            }
            Err(ending) => return Err(ending),
        }
    }
    Ok(())
}

/// A server's output is private, so it goes to standard error and to its log, but not to the results.
fn warn_with_output(run: &Run, label: &str, problem: &str, output: &str) {
    let mut warning = format!("{label} {problem}");
    if !last_lines(output).is_empty() {
        warning += &format!("; the end of its output: {}", last_lines(output));
        run.log(label, output);
    }
    run.progress.warn(&warning);
}
