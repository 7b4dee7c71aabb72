//! Reports entries that do different work from the baseline's, as soon as that shows.

use std::time::Duration;

use ioduel_results::stats::agreement::{self, Difference};
use ioduel_results::stats::{self, verdict};
use ioduel_results::{Cell, Reply, Results};

use super::contender::Contender;
use super::error::{Error, Result};
use super::launch;
use super::replies::{self, DIGITS};
use super::state::{PointState, Run};
use super::turns::RoundState;

/// How long to wait before fetching replies again: enough for a time in a reply to change.
const TICK: Duration = Duration::from_millis(1100);

/// After round `number`: warns of any new difference between the entries' replies. Returns whether
/// no two of them agree, so that more rounds could earn no verdict.
pub fn report(run: &mut Run, state: &mut PointState<'_>, number: u64) -> Result<bool> {
    if state.point.probe {
        return Ok(false);
    }
    if state.point.settings.check.is_none() {
        look_again(run, state, number)?;
    }
    for (baseline, other, difference) in new_differences(&run.results, state) {
        let advice = match difference {
            Difference::Replies(_) => {
                " If that is as meant, give --check length or --check status."
            }
            Difference::Tls(_) => "",
        };
        run.warn(format!(
            "{baseline} and {other} get no verdict: {difference}.{advice}"
        ));
        state.differing.push(other);
    }
    let workload = state.workload(&run.results);
    let cells = run.results.measured(workload);
    let differs_from_earlier = |index: usize| {
        let mut earlier = cells[..index].iter();
        earlier.all(|earlier| agreement::difference(workload, earlier, cells[index]).is_some())
    };
    Ok(cells.len() > 1 && (1..cells.len()).all(differs_from_earlier))
}

/// Fetches the replies of differing entries again, from fresh processes. A body that looked steady
/// may hold a time or an id, which a later process changes.
fn look_again(run: &mut Run, state: &mut PointState<'_>, number: u64) -> Result<()> {
    let (results, mut labels) = (&run.results, Vec::new());
    for (a, b, _) in new_differences(results, state) {
        let cell = |label| results.cell(state.workload(results), label);
        if cell(&a)
            .zip(cell(&b))
            .is_some_and(|(a, b)| may_be_twins(a, b))
        {
            labels.extend([a, b]);
        }
    }
    let mut ids = state.cells(results);
    ids.retain(|&id| labels.contains(&results.cells[id].model));
    if ids.is_empty() {
        return Ok(());
    }
    std::thread::sleep(TICK);
    let mut round = RoundState::new(run, state, number);
    for mut contender in ids.into_iter().map(Contender::new) {
        let launched = launch::launch(&mut round, &mut contender);
        let fetched = launched.and_then(|()| replies::fetch(&mut round, &mut contender));
        round.run.sides.stop(contender.id)?;
        let cell = round.cell(&contender);
        match fetched {
            Err(Error::Failed(why) | Error::Unavailable(why)) => {
                _ = cell.failure.get_or_insert(why)
            }
            fetched => fetched?,
        }
        if let Some(last) = cell.rounds.last_mut() {
            last.unscored_requests += contender.unscored;
        }
    }
    stats::summarise(&mut run.results, state.index);
    Ok(())
}

/// The labels of the baseline and of each entry that has newly been found to differ from it, and how.
fn new_differences(results: &Results, state: &PointState<'_>) -> Vec<(String, String, Difference)> {
    let workload = state.workload(results);
    let cells = results.measured(workload);
    let differs = |cell: &&Cell| {
        let baseline = verdict::baseline(workload, &cells)?;
        let is_new = baseline.model != cell.model && !state.differing.contains(&cell.model);
        let difference = agreement::difference(workload, baseline, cell).filter(|_| is_new)?;
        Some((baseline.model.clone(), cell.model.clone(), difference))
    };
    cells.iter().filter_map(differs).collect()
}

/// Whether their replies are near enough to agree, should they turn out to vary.
fn may_be_twins(a: &Cell, b: &Cell) -> bool {
    let longest = |reply: &Reply| {
        reply
            .sample
            .as_ref()
            .map_or(0, |sample| sample.lengths.longest)
    };
    a.replies.iter().zip(&b.replies).all(|(x, y)| {
        x.status == y.status && longest(x).abs_diff(longest(y)) <= DIGITS.max(longest(x) / 8)
    })
}
