//! Reports entries that do different work from the baseline's, as soon as that shows.

use std::time::Duration;

use ioduel_analysis::agreement;
use ioduel_results::{CellView, PointView, Problem, Reply};

use super::contender::Contender;
use super::replies::{self, DIGITS};
use super::turns::RoundState;
use super::{launch, lives};
use crate::run::error::{Error, Result};
use crate::run::state::{PointState, Run};

/// How long to wait before fetching replies again: enough for a time in a reply to change.
const TICK: Duration = Duration::from_millis(1100);

/// After round `number`, warns of any new difference between the entries' replies. Returns whether
/// no two entries agree, so that more rounds could earn no verdict.
pub fn report(run: &mut Run, state: &mut PointState<'_>, number: u64) -> Result<bool> {
    if state.point.probe {
        return Ok(false);
    }
    if state.point.settings.check.is_none() {
        fetch_again(run, state, number)?;
    }
    let point = run.results.point(state.id);
    for (entry, baseline, difference) in new_differences(point, &state.differing) {
        run.progress
            .warn(&format!("{}: {difference}", entry.label()));
        quote(run, entry, baseline);
        state.differing.push(entry.label().to_owned());
    }
    let entries = point.measured();
    let differs_from_earlier = |index: usize| {
        let mut earlier = entries[..index].iter();
        earlier.all(|&earlier| agreement::difference(earlier, entries[index]).is_some())
    };
    Ok(entries.len() > 1 && (1..entries.len()).all(differs_from_earlier))
}

/// Shows the first two bodies that differ, from near where they part. They are private, so they go
/// to standard error and to the entries' logs, but not to the results.
fn quote(run: &Run, a: CellView<'_>, b: CellView<'_>) {
    const QUOTED: usize = 60;
    let mut replies = a.cell.replies.iter().zip(&b.cell.replies);
    let starts = replies.find_map(|(ours, theirs)| {
        let (ours, theirs) = (
            &ours.sample.as_ref()?.bodies,
            &theirs.sample.as_ref()?.bodies,
        );
        let mut pairs = ours
            .iter()
            .flat_map(|(x, _)| theirs.iter().map(move |(y, _)| (x, y)));
        let (x, y) = pairs.find(|(x, y)| x != y)?;
        run.reply_starts.get(x).zip(run.reply_starts.get(y))
    });
    let Some((ours, theirs)) = starts else {
        return;
    };
    let same = ours.chars().zip(theirs.chars()).take_while(|(x, y)| x == y);
    let skipped = same.count().saturating_sub(QUOTED / 2);
    for (label, start) in [(a.label(), ours), (b.label(), theirs)] {
        let part: String = start.chars().skip(skipped).take(QUOTED).collect();
        let dots = if skipped > 0 { "…" } else { "" };
        run.progress.warn(&format!("{label} sends {dots}{part:?}"));
        run.log(
            label,
            &format!("The start of a reply that differs:\n{start}"),
        );
    }
}

/// Fetches the replies of differing entries again, from fresh processes. A body that looked steady
/// may hold a time or an id, which a later process changes.
fn fetch_again(run: &mut Run, state: &mut PointState<'_>, number: u64) -> Result<()> {
    let suspects: Vec<_> = (new_differences(run.results.point(state.id), &state.differing)
        .into_iter())
    .filter(|&(entry, baseline, _)| may_agree(entry, baseline))
    .flat_map(|(entry, baseline, _)| [entry, baseline].map(|entry| entry.label().to_owned()))
    .collect();
    if suspects.is_empty() {
        return Ok(());
    }
    std::thread::sleep(TICK);
    let entries = &state.point.entries;
    let mut round = RoundState::new(run, state, number);
    for id in (0..entries.len()).filter(|&id| suspects.contains(&entries[id].label)) {
        let mut contender = Contender::new(id);
        lives::end(round.run, &entries[id].label)?;
        let launched = launch::launch(&mut round, &mut contender);
        let fetched = launched.and_then(|()| replies::fetch(&mut round, &mut contender));
        round.run.sides.stop(id)?;
        let cell = round.cell(&contender);
        match fetched {
            Err(Error::Failed(why) | Error::Unavailable(why)) => {
                cell.failure.get_or_insert(why);
            }
            fetched => fetched?,
        }
        if let Some(last) = cell.rounds.last_mut() {
            last.unscored_requests += contender.unscored;
        }
    }
    ioduel_analysis::update(&mut run.results, &[state.id]);
    Ok(())
}

/// Each entry that differs from the baseline and is not yet `reported`, the baseline, and how the
/// two differ.
fn new_differences<'a>(
    point: PointView<'a>,
    reported: &[String],
) -> Vec<(CellView<'a>, CellView<'a>, Problem)> {
    let differs = |entry: CellView<'a>| {
        let baseline = point.baseline()?;
        let is_new = baseline.label() != entry.label() && !reported.contains(&entry.cell.label);
        Some((
            entry,
            baseline,
            agreement::difference(entry, baseline).filter(|_| is_new)?,
        ))
    };
    point.measured().into_iter().filter_map(differs).collect()
}

/// Whether the replies of two entries are near enough to agree, should they turn out to vary.
fn may_agree(a: CellView<'_>, b: CellView<'_>) -> bool {
    let longest = |reply: &Reply| {
        reply
            .sample
            .as_ref()
            .map_or(0, |sample| sample.lengths.longest)
    };
    a.cell.replies.iter().zip(&b.cell.replies).all(|(x, y)| {
        x.status == y.status && longest(x).abs_diff(longest(y)) <= DIGITS.max(longest(x) / 8)
    })
}
