//! From raw rounds to figures and verdicts.

mod cell;
pub mod diff;
pub mod gate;
mod interval;
mod metric;
#[cfg(test)]
mod tests;
pub mod verdict;

pub use cell::is_refusal;
pub use interval::{ALPHA, Interval};
pub use metric::{Metric, Unit};

use crate::results::{Comparison, Results, Workload};

/// Works out the summaries and comparisons of one point afresh.
pub fn summarise(results: &mut Results, point: usize) {
    let workload = &results.points[point];
    for cell in results
        .cells
        .iter_mut()
        .filter(|cell| cell.point == workload.point)
    {
        cell.summary = cell::summary(workload, cell);
    }
    let pairs = verdict::pairs(workload, &results.measured(workload));
    let alpha = verdict::alpha(workload, pairs.len());
    let compare = |metric| {
        pairs.iter().filter_map(move |&(a, b, controlled)| {
            Some(Comparison {
                controlled,
                ..verdict::compare(workload, metric, a, b, alpha)?
            })
        })
    };
    let comparisons: Vec<_> = judged(workload).into_iter().flat_map(compare).collect();
    results
        .comparisons
        .retain(|comparison| comparison.point != workload.point);
    results.comparisons.extend(comparisons);
}

/// The metrics that get verdicts at a point, its own first.
pub fn judged(workload: &Workload) -> Vec<Metric<'_>> {
    let usual = [
        "rate",
        "slo_rate",
        "cpu_us_per_request",
        "p50",
        "p90",
        "p99",
        "p99.9",
    ]
    .map(Metric);
    let others = usual
        .into_iter()
        .filter(|&metric| metric.0 != workload.metric && gate::applies(metric, workload));
    [Metric(&workload.metric)]
        .into_iter()
        .chain(others)
        .collect()
}
