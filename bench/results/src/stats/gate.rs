//! `--fail-over`: whether anything is worse than its reference by more than a margin.

use super::verdict;
use crate::{Cell, Interval, Metric, Results, Verdict, Workload};

/// In rising order of alarm.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Gate {
    Pass,
    CannotTell,
    Regression,
}

impl Gate {
    /// `ratio` is the candidate over the reference; `percent` is how much worse it may be.
    pub fn of(
        workload: &Workload,
        metric: &Metric,
        pair: (&Cell, &Cell),
        ratio: Interval,
        percent: f64,
    ) -> Self {
        let Some((low, high)) = ratio.bounds() else {
            return Self::CannotTell;
        };
        let (least, most) = if metric.higher_is_better() {
            (1.0 - high, 1.0 - low)
        } else {
            (low - 1.0, high - 1.0)
        };
        let (gate, claim) = match percent / 100.0 {
            margin if least > margin => (Self::Regression, Verdict::B),
            _ if most < 0.0 => (Self::Pass, Verdict::A),
            margin if most < margin => (Self::Pass, Verdict::Tie),
            _ => return Self::CannotTell,
        };
        if verdict::objection(workload, metric, pair, claim).is_some() {
            Self::CannotTell
        } else {
            gate
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Regression => 3,
            Self::CannotTell => 4,
        }
    }
}

/// Holds every entry against the baseline, at each point where `metric` can be judged. Returns
/// the worst outcome, and the entries that gave it.
pub fn gate(results: &Results, metric: &Metric, percent: f64) -> (Gate, Vec<String>) {
    let gated: Vec<_> = results
        .points
        .iter()
        .filter(|workload| metric.applies(workload))
        .collect();
    let count = gated
        .iter()
        .map(|workload| results.cells_of(workload).count().saturating_sub(1))
        .sum();
    let mut outcomes: Vec<_> = results
        .unavailable
        .iter()
        .map(|missing| (Gate::CannotTell, missing.model.clone()))
        .collect();
    for workload in gated {
        for cell in results
            .cells_of(workload)
            .filter(|cell| cell.model != workload.baseline)
        {
            let outcome = results
                .cell(workload, &workload.baseline)
                .and_then(|baseline| {
                    let ratio = Interval::of(
                        &verdict::ratios(workload, metric, cell, baseline),
                        verdict::alpha(workload, count),
                    )?;
                    Some(Gate::of(workload, metric, (cell, baseline), ratio, percent))
                });
            outcomes.push((outcome.unwrap_or(Gate::CannotTell), cell.model.clone()));
        }
    }
    worst(outcomes)
}

pub fn worst(outcomes: Vec<(Gate, String)>) -> (Gate, Vec<String>) {
    let worst = outcomes
        .iter()
        .map(|(gate, _)| *gate)
        .max()
        .unwrap_or(Gate::CannotTell);
    let mut names: Vec<_> = outcomes
        .into_iter()
        .filter(|(gate, _)| *gate == worst)
        .map(|(_, name)| name)
        .collect();
    names.sort();
    names.dedup();
    (worst, names)
}
