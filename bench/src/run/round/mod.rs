//! One round of a batch of points: servers that are started or taken up, a warm-up, scored turns in shuffled order, and
//! diagnostic turns.

mod connections;
mod contender;
mod diagnostics;
pub mod differences;
mod disturbance;
mod field;
pub mod launch;
pub mod lives;
pub mod replies;
mod score;
mod settling;
mod slo;
mod turns;
mod warmup;

use ioduel_results::{Round, is_refusal};
use rand::seq::SliceRandom;

pub use contender::Contender;
pub use settling::Settled;
pub use turns::RoundState;

use super::error::{Error, Result};
use super::state::{PointState, Run};
use crate::worker::Id;
use field::{Field, Finished};

const MAX_ATTEMPTS: u32 = 10;

/// Adds a round to each cell of these points. One in which the run was suspended is redone.
pub fn run(run: &mut Run, states: &mut [&mut PointState<'_>], number: u64) -> Result<()> {
    for _ in 0..MAX_ATTEMPTS {
        run.suspension.forget();
        let rounds = attempt(run, states, number)?;
        if !run.suspension.happened() {
            if let Some(finished) = rounds.iter().find(|finished| has_errors(&finished.round)) {
                run.sides.check_upstreams(states[finished.lane].point)?;
            }
            // The rounds are stored only at the end, so that an interrupt leaves no half round.
            for Finished { lane, id, round } in rounds {
                states[lane].cell(run, id).rounds.push(round);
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

fn attempt(
    run: &mut Run,
    states: &mut [&mut PointState<'_>],
    number: u64,
) -> Result<Vec<Finished>> {
    let mut ids: Vec<Id> = states
        .iter()
        .flat_map(|state| state.contenders(run))
        .collect();
    ids.sort_unstable();
    ids.dedup();
    ids.shuffle(&mut run.random);
    let at_once = if states[0].runs_together(run) {
        usize::MAX
    } else {
        1
    };
    let mut rounds = Vec::new();
    for group in ids.chunks(at_once) {
        let mut field = Field::new(run, states, number, group);
        start(&mut field)?;
        match &field.states[0].point.slo {
            Some(target) => {
                // Step by step across the entries, so that all meet the machine's drift alike.
                field.each(0, &slo::begin_search)?;
                for _ in 0..slo::STEPS {
                    field.each(0, &|round, contender| slo::bisect(round, target, contender))?;
                }
            }
            None => score(&mut field)?,
        }
        field.everywhere(&diagnostics::run)?;
        field.everywhere(&|round, contender| round.clear_tally(contender))?;
        field
            .everywhere(&|round, contender| round.outside_turns(contender, replies::check_again))?;
        field.everywhere(&score::add_life)?;
        rounds.extend(field.finish()?);
    }
    Ok(rounds)
}

/// Brings every server to where it can be scored: started, its replies checked, connected and warm.
fn start(field: &mut Field<'_, '_, '_>) -> Result<()> {
    field.each_server(&launch::launch)?;
    field.everywhere(&|round, contender| round.outside_turns(contender, replies::check))?;
    field.gather_mixes();
    field.each_server(&|round, contender| round.outside_turns(contender, connections::open))?;
    field.everywhere(&warmup::warm_up)?;
    field.equalise_turns();
    field.each_server(&lives::begin_measuring)?;
    field.everywhere(&|round, contender| round.clear_tally(contender))
}

/// Gives out turns until every entry has had its load at every point. All entries take their turns
/// at one point in a row, so that those which are compared are close in time.
fn score(field: &mut Field<'_, '_, '_>) -> Result<()> {
    while field.any(score::is_owed) {
        field.everywhere(&|round, contender| {
            if score::is_owed(round, contender) {
                score::next_turn(round, &round.whole.clone(), contender)?;
            }
            Ok(())
        })?;
    }
    field.everywhere(&|round, contender| {
        contender.round = Some(score::take(round, contender)?);
        Ok(())
    })
}
