//! All of ioduel's statistics, as a pure function from a plan and its measurements to an
//! [`Analysis`]. The stopping rule, the gate and every report read that analysis.
//!
//! `figure` reads a metric off the rounds, and `summary` sums up one cell. `comparison` judges a
//! pair of cells, with the intervals of `estimate` and `tail`. `answer` arranges the comparisons as tables,
//! and `notes` collects what went wrong.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

pub mod agreement;
mod answer;
mod bottleneck;
mod comparison;
mod controlled;
pub mod diff;
pub mod estimate;
pub mod figure;
mod gate;
mod mirror;
mod notes;
mod stalls;
pub mod stopping;
mod summary;
mod tail;
mod undisturbed;

use std::path::Path;

use ioduel_results::{
    Analysis, Measurements, Plan, PointAnalysis, PointId, PointView, Results, file,
};
use ioduel_sys::units::Usage;

pub use gate::has_failing_candidate;
pub use undisturbed::holds_target;

pub fn analyse(plan: &Plan, measurements: &Measurements) -> Analysis {
    let points = (0..plan.points.len()).map(|id| analyse_point(plan, measurements, id));
    conclude(plan, measurements, points.collect())
}

/// Reads a results file, or the one in a run's folder, and analyses its rounds.
pub fn open(path: &Path) -> Result<Results, Usage> {
    let (plan, measurements) = file::read(path)?;
    Ok(results(plan, measurements))
}

/// A plan and its measurements, together with their analysis.
pub fn results(plan: Plan, measurements: Measurements) -> Results {
    Results {
        analysis: analyse(&plan, &measurements),
        plan,
        measurements,
    }
}

/// Gives the same analysis as [`analyse`], but sooner, where only some points have new measurements.
pub fn update(results: &mut Results, changed: &[PointId]) {
    let (plan, measurements) = (&results.plan, &results.measurements);
    let mut points = std::mem::take(&mut results.analysis.points);
    for &id in changed {
        points[id] = analyse_point(plan, measurements, id);
    }
    results.analysis = conclude(plan, measurements, points);
}

fn analyse_point(plan: &Plan, measurements: &Measurements, id: PointId) -> PointAnalysis {
    let (workload, record) = (&plan.points[id], &measurements.points[id]);
    let summaries = (record.cells.iter()).map(|cell| summary::of(workload, record, cell));
    let mut analysis = PointAnalysis {
        summaries: summaries.collect(),
        ..PointAnalysis::default()
    };
    if workload.probe {
        return analysis;
    }
    // Each step reads what the earlier ones found.
    analysis.undisturbed_share =
        undisturbed::share_at(PointView::new(plan, measurements, &analysis, id));
    let point = PointView::new(plan, measurements, &analysis, id);
    let readings: Vec<_> = point.cells().map(summary::readings).collect();
    analysis.floor_us = undisturbed::floor(point);
    for (summary, readings) in analysis.summaries.iter_mut().zip(readings) {
        summary.readings = readings;
    }
    let point = PointView::new(plan, measurements, &analysis, id);
    (analysis.comparisons, analysis.mirror) = (comparison::all(point), mirror::split(point));
    analysis
}

/// Adds to the analyses of the points what depends on all of them.
fn conclude(plan: &Plan, measurements: &Measurements, analysed: Vec<PointAnalysis>) -> Analysis {
    let points = PointView::shown(plan, measurements, &analysed);
    let mut answer = answer::of(plan, &points);
    let mut found = notes::of_run(plan, measurements, &points, &answer.tables);
    let gate = plan.scenario.fail_over().map(|percent| {
        let decisions = gate::of_run(measurements, &points, percent);
        gate::conclude(decisions, percent, "the baseline", &mut found)
    });
    answer.notes = notes::merge(found, &points);
    Analysis {
        points: analysed,
        answer,
        gate,
    }
}
