//! `--fail-over`: whether anything is worse than its reference by more than a margin.

use std::fmt;

use ioduel_sys::units::Percent;
use serde::Deserialize;

use super::verdict;
use crate::{Cell, Contention, Interval, Metric, Results, Verdict, Workload};

/// The outcome of a `--fail-over` check, in rising order of alarm.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Gate {
    Pass,
    CannotTell,
    Regression,
}

impl Gate {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Regression => 3,
            Self::CannotTell => 4,
        }
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Pass => "PASS",
            Self::CannotTell => "CANNOT TELL",
            Self::Regression => "REGRESSION",
        })
    }
}

/// Why a gate cannot tell whether an entry is worse than its reference.
pub enum InconclusiveReason {
    /// The interval reaches to both sides of the limit, or one round gave no interval.
    TooWide,
    /// Other work or a CPU quota disturbed the measurement.
    Contended(Contention),
    /// Any other reason, in words.
    Stated(String),
}

/// The gate's outcome for one entry at one point, or for the run as a whole.
pub struct GateDecision<'a> {
    pub gate: Gate,
    pub entry: Option<&'a str>,
    pub workload: Option<&'a Workload>,
    /// The metric that was judged, and the entry's figure over its reference's.
    pub ratio: Option<(Metric, Interval)>,
    pub reason: Option<InconclusiveReason>,
}

impl<'a> GateDecision<'a> {
    /// `ratio` is the candidate over the reference; `percent` is how much worse it may be.
    pub(super) fn of(
        workload: &'a Workload,
        metric: &Metric,
        (candidate, reference): (&'a Cell, &Cell),
        ratio: Interval,
        percent: f64,
    ) -> Self {
        let losses = ratio.bounds().map(|(low, high)| {
            if metric.higher_is_better() {
                (1.0 - high, 1.0 - low)
            } else {
                (low - 1.0, high - 1.0)
            }
        });
        let (gate, claim) = match (losses, percent / 100.0) {
            (Some((least, _)), margin) if least > margin => (Gate::Regression, Verdict::B),
            (Some((_, most)), _) if most < 0.0 => (Gate::Pass, Verdict::A),
            (Some((_, most)), margin) if most < margin => (Gate::Pass, Verdict::Tie),
            _ => (Gate::CannotTell, Verdict::Unclear),
        };
        // A reference that was held back can only hide a regression, so one that shows stands.
        let contention = candidate.summary.contention.or(reference
            .summary
            .contention
            .filter(|_| gate != Gate::Regression));
        // Errors can make a reference look worse than it is, and so can hide a regression too.
        let faulty = [candidate, reference]
            .into_iter()
            .find(|cell| cell.is_faulty() && gate != Gate::Regression);
        // While the range spans the limit, only what would bar every outcome is an objection.
        let objection = |claim| verdict::objection(workload, metric, (candidate, reference), claim);
        let objection = match claim {
            Verdict::Unclear => objection(Verdict::B).and(objection(Verdict::A)),
            claim => objection(claim),
        };
        let reason = faulty
            .map(|cell| {
                InconclusiveReason::Stated(format!("{} had {}", cell.model, cell.summary.faults[0]))
            })
            .or(contention.map(InconclusiveReason::Contended))
            .or(objection.map(InconclusiveReason::Stated))
            .or((gate == Gate::CannotTell).then_some(InconclusiveReason::TooWide));
        Self {
            gate: if reason.is_some() {
                Gate::CannotTell
            } else {
                gate
            },
            entry: Some(&candidate.model),
            workload: Some(workload),
            ratio: Some((metric.clone(), ratio)),
            reason,
        }
    }

    pub(super) fn unknown(
        entry: Option<&'a str>,
        workload: Option<&'a Workload>,
        why: impl Into<String>,
    ) -> Self {
        Self {
            gate: Gate::CannotTell,
            entry,
            workload,
            ratio: None,
            reason: Some(InconclusiveReason::Stated(why.into())),
        }
    }
}

/// The percentage of a run's `--fail-over`, if it has one.
pub fn percent(results: &Results) -> Option<f64> {
    let given = results.scenario.settings.get("fail-over")?;
    Some(Percent::deserialize(given).ok()?.0)
}

/// Holds every entry against the baseline, at each gated point. Returns the worst outcome, and the
/// decisions that gave it.
pub fn gate(results: &Results, percent: f64) -> (Gate, Vec<GateDecision<'_>>) {
    let missing = results.unavailable.iter();
    let mut decisions: Vec<_> = missing
        .map(|missing| GateDecision::unknown(Some(&missing.model), None, "unavailable here"))
        .collect();
    decisions.extend(
        (!results.finished).then(|| GateDecision::unknown(None, None, "the run did not finish")),
    );
    for workload in results.shown_points() {
        if workload.gated {
            decisions.extend(decisions_at(results, workload, percent));
            continue;
        }
        // The gate's metric does not apply here, but an entry that breaks here earns no pass.
        decisions.extend(results.cells_of(workload).filter_map(|cell| {
            let fault = cell.summary.faults.first()?;
            Some(GateDecision::unknown(
                Some(&cell.model),
                Some(workload),
                format!("it had {fault}"),
            ))
        }));
    }
    worst(decisions)
}

/// A decision on every entry of a point but the baseline, whether it has figures or not.
pub(super) fn decisions_at<'a>(
    results: &'a Results,
    workload: &'a Workload,
    percent: f64,
) -> Vec<GateDecision<'a>> {
    let (judged, baseline) = (
        workload.judged_metric(),
        results.cell(workload, &workload.baseline),
    );
    let by = |metric: &Metric, cell: &'a Cell| {
        let mut pairs = results.comparisons_of(workload, metric);
        let pair = pairs.find(|pair| pair.a == cell.model && pair.b == workload.baseline)?;
        Some(GateDecision::of(
            workload,
            metric,
            (cell, baseline?),
            pair.ratio,
            percent,
        ))
    };
    let decision = |cell: &'a Cell| {
        // CPU per request stands in for a rate that the generator limited. It cannot excuse a
        // rate that is shown to be worse.
        let by_rate = by(&Metric::Rate, cell).filter(|decision| {
            workload.metric == Metric::Rate && decision.gate == Gate::Regression
        });
        by_rate.or_else(|| by(judged, cell)).unwrap_or_else(|| {
            let faulty = [Some(cell), baseline]
                .into_iter()
                .flatten()
                .find(|cell| cell.is_faulty());
            let why = match (&workload.skipped, faulty) {
                (_, Some(cell)) => format!("{} had {}", cell.model, cell.summary.faults[0]),
                (Some(why), _) => why.clone(),
                _ => format!("it or the baseline has no figure for {}", judged.label()),
            };
            GateDecision::unknown(Some(&cell.model), Some(workload), why)
        })
    };
    let candidates = results
        .cells_of(workload)
        .filter(|cell| cell.model != workload.baseline);
    candidates.map(decision).collect()
}

pub(super) fn worst(mut decisions: Vec<GateDecision<'_>>) -> (Gate, Vec<GateDecision<'_>>) {
    let worst = decisions
        .iter()
        .map(|decision| decision.gate)
        .max()
        .unwrap_or(Gate::CannotTell);
    decisions.retain(|decision| decision.gate == worst);
    (worst, decisions)
}
