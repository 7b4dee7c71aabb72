//! All the statistics of one point.

use super::{judged, mirror, summary, tails, verdict};
use crate::{ALPHA, Cell, Comparison, Interval, Metric, Percentile, Results, Times, Workload};

/// Works out afresh the summaries and comparisons of one point, and the metric that decides it.
pub fn summarise(results: &mut Results, point: usize) {
    let workload = &results.points[point];
    let is_here = |cell: &&mut Cell| cell.point == workload.point;
    for cell in results.cells.iter_mut().filter(is_here) {
        cell.summary = summary::of(workload, cell);
    }
    if workload.probe {
        return;
    }
    let pauses = tails::pauses(&results.cells_of(workload).collect::<Vec<_>>());
    for (Cell { summary, .. }, pauses) in results.cells.iter_mut().filter(is_here).zip(pauses) {
        // A disk's stalls are not measured, so they cannot be told from the server's own pauses.
        let pauses = pauses.filter(|_| !workload.waits_for_disk());
        // Hold-ups on hot connections, or that fill half of the time, are requests in a queue.
        let is_queue = |share: f64| workload.has_hot_connections() || share >= 0.5;
        summary.pauses = pauses.filter(|pauses| !is_queue(pauses.micros * pauses.per_second / 1e6));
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
    let metrics = compared_metrics(workload);
    let comparisons: Vec<_> = metrics.iter().flat_map(compare).collect();
    // In the order of the points, though a run may come back to an earlier one.
    let earlier = &results.points[..point];
    results
        .comparisons
        .retain(|comparison| comparison.point != workload.point);
    let start = (results.comparisons)
        .partition_point(|comparison| earlier.iter().any(|other| other.point == comparison.point));
    results.comparisons.splice(start..start, comparisons);

    let own = workload.clone();
    results.points[point].mirror = mirror::split(results, &own);
    let series: Vec<_> = results
        .shown_points()
        .filter(|other| other.shares_series_with(&own))
        .collect();
    let judged = judged::choose(results, &series);
    for other in &mut results.points {
        if !other.probe && other.shares_series_with(&own) {
            other.judged = Some(judged.clone());
        }
    }
}

/// The metrics that get comparisons at a point, the one that was asked for first.
pub fn compared_metrics(workload: &Workload) -> Vec<Metric> {
    let percentiles = &Percentile::ALL[..4];
    let latencies = [Metric::pooled, Metric::typical]
        .into_iter()
        .flat_map(|of| percentiles.iter().copied().map(of));
    let deliveries = [
        Metric::CpuPerDelivery,
        Metric::Latency(Times::Delivery, Percentile::P50),
        Metric::Latency(Times::Delivery, Percentile::P99),
    ];
    let others = [Metric::Rate, Metric::SloRate, Metric::Cpu]
        .into_iter()
        .chain(latencies)
        .chain(deliveries.into_iter().filter(|_| workload.subscribers > 0))
        .chain(workload.reads_per_request.map(|_| Metric::CpuPerRead))
        .chain(workload.show.iter().cloned());
    let mut metrics = vec![workload.metric.clone()];
    for metric in others.filter(|metric| metric.applies(workload)) {
        if !metrics.contains(&metric) {
            metrics.push(metric);
        }
    }
    metrics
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
