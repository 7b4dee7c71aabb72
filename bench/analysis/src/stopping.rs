//! When a point has had enough rounds.
//!
//! Stopping at the first interval that looks significant would find false differences. So the
//! intervals are tested only after numbers of rounds that are fixed beforehand, and each interim
//! test spends a small part of the chance of error. The test at the end of the budget spends the
//! rest. The parts add up to what a run with a fixed number of rounds spends (Bonferroni).

use ioduel_results::{
    Comparison, GateOutcome, Interval, Metric, PointId, PointView, Problem, Results, Verdict,
};

use crate::estimate::half_width;
use crate::{comparison, figure, gate};

/// The numbers of rounds after which a point may stop early.
pub const INTERIM_TESTS: [u64; 13] = [6, 9, 13, 19, 27, 39, 56, 80, 120, 180, 270, 420, 660];
/// The part of the chance of error that each interim test spends.
pub const INTERIM_SHARE: f64 = 0.02;
/// The part that is left for the test at the end of the budget.
pub const FINAL_SHARE: f64 = 1.0 - INTERIM_SHARE * INTERIM_TESTS.len() as f64;

/// A pause that comes once a second is seen often enough in this many seconds of load.
const SECONDS_TO_SEE_PAUSES: f64 = 8.0;
/// A service gets this many seconds of load, so that its work on timers is seen several times.
const SECONDS_TO_SEE_TIMERS: f64 = 12.0;
/// A short burst of other work can mark a few rounds as disturbed, but not this many.
const ROUNDS_TO_OUTLAST_A_BURST: usize = 39;

/// Whether more rounds would not change what the answer says of this point. With `precision`, in
/// percent, the intervals of the judged metric must be that narrow.
pub fn is_settled(results: &Results, id: PointId, precision: Option<f64>) -> bool {
    let point = results.point(id);
    let (workload, judged) = (point.workload, &point.workload.metric);
    let mut asked: Vec<_> = (results.analysis.answer.tables.iter())
        .flat_map(|table| table.differences())
        .filter_map(|(at, pair)| (at == id).then_some(pair))
        .collect();
    if precision.is_some() || asked.is_empty() {
        let all = point.analysis.comparisons.iter();
        asked = all.filter(|pair| pair.metric == *judged).collect();
    }
    if workload.gated && gate::has_failing_candidate(point) {
        return true;
    }
    let judges_latency = asked.iter().any(|pair| pair.metric.percentile().is_some());
    let needs_more_time = point.measured().into_iter().any(|entry| {
        let may_be_a_burst = entry.summary.contention.is_some()
            && entry.cell.rounds.len() < ROUNDS_TO_OUTLAST_A_BURST;
        let may_hide_pauses = (judges_latency || judged.percentile().is_some())
            && figure::seconds(entry.cell) < SECONDS_TO_SEE_PAUSES;
        let may_hide_timers =
            entry.cell.is_service() && figure::seconds(entry.cell) < SECONDS_TO_SEE_TIMERS;
        entry.cell.is_running() && (may_be_a_burst || may_hide_pauses || may_hide_timers)
    });
    if needs_more_time {
        return false;
    }
    asked.retain(|pair| can_improve(point, pair));

    let alone = lone_entrys_interval(point, judged);
    let is_within =
        |interval: Interval, share: f64| half_width(interval).is_some_and(|own| own <= share);
    let mut intervals = asked.iter().map(|pair| pair.ratio).chain(alone);
    if precision.is_some_and(|percent| !intervals.all(|ratio| is_within(ratio, percent / 100.0))) {
        return false;
    }
    if let Some(percent) = results.plan.scenario.fail_over().filter(|_| workload.gated) {
        let outcome = results.analysis.gate.as_ref().map(|gate| gate.outcome);
        return outcome == Some(GateOutcome::Regression)
            || !gate::at_point(point, percent)
                .iter()
                .any(|decision| decision.needs_more_rounds);
    }
    // A difference that is known to exist must also be known well enough to quote.
    let is_resolved = |pair: &&Comparison| {
        let margin = workload.tie_margin(&pair.metric);
        comparison::by_interval(&pair.metric, pair.ratio, margin) != Verdict::Unclear
            && is_within(pair.ratio, margin.max(pair.ratio.value.ln().abs() / 4.0))
    };
    precision.is_some()
        || asked.iter().all(is_resolved)
            && alone.is_none_or(|interval| is_within(interval, workload.tie_margin(judged)))
}

fn lone_entrys_interval(point: PointView<'_>, metric: &Metric) -> Option<Interval> {
    let [entry] = point.measured()[..] else {
        return None;
    };
    figure::mean(metric, point.workload, entry.cell, comparison::alpha(point))
}

/// Whether more rounds could give the pair a verdict, or narrow its interval.
fn can_improve(point: PointView<'_>, pair: &Comparison) -> bool {
    let is_running = |label: &str| {
        point
            .cell(label)
            .is_some_and(|entry| entry.cell.is_running())
    };
    let is_transient =
        |problem: &Problem| matches!(problem, Problem::Disturbed(_) | Problem::TooFewPlacements);
    is_running(&pair.a)
        && is_running(&pair.b)
        && (pair.withheld.as_ref()).is_none_or(|note| is_transient(&note.problem))
}
