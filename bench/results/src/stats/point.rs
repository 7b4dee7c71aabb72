//! All the statistics of one point.

use super::{summary, tails, verdict};
use crate::{ALPHA, Cell, Comparison, Interval, Metric, Percentile, Results, Times, Workload};

/// Works out the summaries and comparisons of one point afresh.
pub fn summarise(results: &mut Results, point: usize) {
    let workload = &results.points[point];
    for cell in results
        .cells
        .iter_mut()
        .filter(|cell| cell.point == workload.point)
    {
        cell.summary = summary::of(workload, cell);
    }
    let pauses = tails::pauses(&results.cells_of(workload).collect::<Vec<_>>());
    let cells = results
        .cells
        .iter_mut()
        .filter(|cell| cell.point == workload.point);
    for (Cell { summary, .. }, pauses) in cells.zip(pauses) {
        summary.pauses = pauses;
        summary.machine_tail = tails::machine_tail(summary);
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
    let metrics = judged(workload);
    let comparisons: Vec<_> = metrics.iter().flat_map(compare).collect();
    results
        .comparisons
        .retain(|comparison| comparison.point != workload.point);
    results.comparisons.extend(comparisons);
}

/// The metrics that get verdicts at a point, its own first.
pub fn judged(workload: &Workload) -> Vec<Metric> {
    let percentiles = &Percentile::ALL[..4];
    let latencies = [Metric::pooled, Metric::typical]
        .into_iter()
        .flat_map(|of| percentiles.iter().copied().map(of));
    let deliveries = [
        Metric::CpuPerDelivery,
        Metric::Latency(Times::Delivery, Percentile::P50),
        Metric::Latency(Times::Delivery, Percentile::P99),
    ];
    let usual = [Metric::Rate, Metric::SloRate, Metric::Cpu]
        .into_iter()
        .chain(latencies)
        .chain(deliveries.into_iter().filter(|_| workload.subscribers > 0));
    let others = usual.filter(|metric| *metric != workload.metric && metric.applies(workload));
    [workload.metric.clone()]
        .into_iter()
        .chain(others)
        .collect()
}

/// By how much the machine's speed moved between a point's slowest and fastest round, as a share,
/// if that is enough to mention. Paired rounds take it out of the ratios, but not out of the figures.
pub fn drift(results: &Results, workload: &Workload) -> Option<f64> {
    const NOTABLE: f64 = 0.2;
    let cells = results.measured(workload);
    let rounds = cells.iter().map(|cell| cell.rounds.len()).min()?;
    let cost = |round: usize| {
        let costs = cells
            .iter()
            .filter_map(|cell| Metric::Cpu.value(workload, cell, &cell.rounds[round]));
        Some(Interval::of(&costs.collect::<Vec<_>>(), ALPHA)?.value)
    };
    let costs = || (0..rounds).filter_map(cost);
    Some(costs().reduce(f64::max)? / costs().reduce(f64::min)? - 1.0)
        .filter(|&drift| drift >= NOTABLE)
}
