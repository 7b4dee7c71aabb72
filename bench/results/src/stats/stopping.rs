//! When a point has had enough rounds.
//!
//! Stopping at the first interval that looks decided would find false gaps. So the intervals are
//! looked at only after numbers of rounds that are fixed beforehand, and each look spends a small
//! part of the chance of error. What is left goes to the look at the end of the budget. The parts
//! add up to no more than a run with a fixed number of rounds spends (Bonferroni).

use super::gate::{self, Gate, InconclusiveReason};
use super::{agreement, verdict};
use crate::{Cell, Comparison, Interval, Results, Verdict, Workload};

/// The numbers of rounds after which a point may stop early.
pub const LOOKS: [u64; 13] = [6, 9, 13, 19, 27, 39, 56, 80, 120, 180, 270, 420, 660];
/// The part of the chance of error that each of those looks spends.
pub const LOOK_SHARE: f64 = 0.02;
/// The part that is left for the look at the end of the budget.
pub const FINAL_SHARE: f64 = 1.0 - LOOK_SHARE * LOOKS.len() as f64;

/// A pause is named once it has been seen a few times, so one that comes each second needs this
/// many seconds of load on each entry.
const SECONDS_TO_SEE_PAUSES: f64 = 8.0;
/// A short burst of other work can mark a few rounds as contended. After this many, it is no burst.
const ROUNDS_TO_OUTLAST_CONTENTION: usize = 39;

/// Whether more rounds would not change what the point says. With `precision`, in percent, its
/// intervals must also be that narrow.
pub fn is_settled(results: &Results, workload: &Workload, precision: Option<f64>) -> bool {
    let cells = results.measured(workload);
    let metric = workload.judged_metric();
    let may_be_a_burst = |cell: &&Cell| {
        cell.summary.contention.is_some() && cell.rounds.len() < ROUNDS_TO_OUTLAST_CONTENTION
    };
    let may_hide_pauses = |cell: &&Cell| {
        metric.percentile().is_some()
            && cell.total(|round| round.measurement.tally.seconds) < SECONDS_TO_SEE_PAUSES
    };
    let mut running = cells.iter().copied().filter(|cell| cell.failure.is_none());
    if running.any(|cell| may_be_a_burst(&cell) || may_hide_pauses(&cell)) {
        return false;
    }
    let pairs = results.comparisons_of(workload, metric);
    let pairs: Vec<_> = pairs
        .filter(|pair| can_improve(results, workload, pair))
        .collect();
    let alone = match cells[..] {
        [cell] => Interval::of(&metric.values(workload, cell), verdict::alpha(workload, 1)),
        _ => None,
    };
    let reach = |interval: Interval| interval.reach().unwrap_or(f64::INFINITY);
    let mut intervals = pairs.iter().map(|pair| pair.ratio).chain(alone);
    if precision.is_some_and(|percent| intervals.any(|interval| reach(interval) > percent / 100.0))
    {
        return false;
    }
    if let Some(percent) = gate::percent(results).filter(|_| workload.gated) {
        let decisions = gate::decisions_at(results, workload, percent);
        let is_open = |decision: &gate::GateDecision<'_>| {
            matches!(decision.reason, Some(InconclusiveReason::TooWide))
        };
        return !decisions.iter().any(is_open)
            || gate::gate(results, percent).0 == Gate::Regression;
    }
    let margin = metric.margin(workload);
    // A gap that is known to exist is not yet known well enough to quote.
    let is_quotable = |ratio: Interval| reach(ratio) <= margin.max(ratio.value.ln().abs() / 4.0);
    let is_decided = |ratio| verdict::by_interval(ratio, margin, true) != Verdict::Unclear;
    precision.is_some()
        || pairs
            .iter()
            .all(|pair| is_decided(pair.ratio) && is_quotable(pair.ratio))
            && alone.is_none_or(|interval| reach(interval) <= margin)
}

/// No number of rounds earns a verdict between entries that do different work, of which one has
/// failed, or whose rounds are too short for the metric.
fn can_improve(results: &Results, workload: &Workload, pair: &Comparison) -> bool {
    let [Some(a), Some(b)] = [&pair.a, &pair.b].map(|label| results.cell(workload, label)) else {
        return false;
    };
    let can_be_judged = |cell: &Cell| {
        cell.failure.is_none()
            && cell.limit_reached.is_none()
            && pair.metric.objection(workload, cell).is_none()
    };
    can_be_judged(a)
        && can_be_judged(b)
        && !(a.is_faulty() && b.is_faulty())
        && agreement::difference(workload, a, b).is_none()
}
