//! `--fail-over`: whether anything is worse than its reference by more than a margin.

use std::fmt;

use ioduel_sys::units::Percent;
use serde::Deserialize;

use super::verdict;
use crate::{Cell, Contention, Interval, Metric, Results, Verdict, Workload};

/// In rising order of alarm.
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

/// Why a gate cannot tell.
pub enum Doubt {
    TooWide,
    Contended(Contention),
    Stated(String),
}

/// The gate on one entry at one point, or on the run as a whole.
pub struct Ruling<'a> {
    pub gate: Gate,
    pub entry: Option<&'a str>,
    pub workload: Option<&'a Workload>,
    /// The entry over its reference.
    pub ratio: Option<Interval>,
    pub doubt: Option<Doubt>,
}

impl<'a> Ruling<'a> {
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
        let failed = [candidate, reference]
            .into_iter()
            .find(|cell| cell.failure.is_some() && gate != Gate::Regression);
        let doubt = failed
            .map(|cell| Doubt::Stated(format!("{} failed", cell.model)))
            .or(contention.map(Doubt::Contended))
            .or_else(|| {
                verdict::objection(workload, metric, (candidate, reference), claim)
                    .map(Doubt::Stated)
            })
            .or((gate == Gate::CannotTell).then_some(Doubt::TooWide));
        Self {
            gate: if doubt.is_some() {
                Gate::CannotTell
            } else {
                gate
            },
            entry: Some(&candidate.model),
            workload: Some(workload),
            ratio: Some(ratio),
            doubt,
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
            doubt: Some(Doubt::Stated(why.into())),
        }
    }
}

/// The metric and the percentage of a run's `--fail-over`.
pub fn asked(results: &Results) -> Option<(Metric, f64)> {
    let settings = &results.scenario.settings;
    let percent = Percent::deserialize(settings.get("fail-over")?).ok()?;
    let searches =
        !results.points.is_empty() && results.points.iter().all(|workload| workload.slo.is_some());
    let named = settings
        .get("metric")
        .and_then(|name| Metric::deserialize(name).ok());
    Some((
        named.unwrap_or(if searches {
            Metric::SloRate
        } else {
            Metric::Rate
        }),
        percent.0,
    ))
}

/// Holds every entry against the baseline, at each point where `metric` can be judged. Returns
/// the worst outcome, and the rulings that gave it.
pub fn gate<'a>(results: &'a Results, metric: &Metric, percent: f64) -> (Gate, Vec<Ruling<'a>>) {
    let gated = || {
        results
            .points
            .iter()
            .filter(|workload| metric.applies(workload))
    };
    let count = gated()
        .map(|workload| results.cells_of(workload).count().saturating_sub(1))
        .sum();
    let missing = results.unavailable.iter();
    let mut rulings: Vec<_> = missing
        .map(|missing| Ruling::unknown(Some(&missing.model), None, "unavailable here"))
        .collect();
    rulings
        .extend((!results.finished).then(|| Ruling::unknown(None, None, "the run did not finish")));
    for workload in gated() {
        for cell in results
            .cells_of(workload)
            .filter(|cell| cell.model != workload.baseline)
        {
            let ruling = results
                .cell(workload, &workload.baseline)
                .and_then(|baseline| {
                    let ratios = verdict::ratios(workload, metric, cell, baseline);
                    let ratio = Interval::of(&ratios, verdict::alpha(workload, count))?;
                    Some(Ruling::of(
                        workload,
                        metric,
                        (cell, baseline),
                        ratio,
                        percent,
                    ))
                });
            let why = || format!("it or the baseline has no figure for {}", metric.label());
            rulings.push(
                ruling.unwrap_or_else(|| Ruling::unknown(Some(&cell.model), Some(workload), why())),
            );
        }
    }
    worst(rulings)
}

pub(super) fn worst(mut rulings: Vec<Ruling<'_>>) -> (Gate, Vec<Ruling<'_>>) {
    let worst = rulings
        .iter()
        .map(|ruling| ruling.gate)
        .max()
        .unwrap_or(Gate::CannotTell);
    rulings.retain(|ruling| ruling.gate == worst);
    (worst, rulings)
}
