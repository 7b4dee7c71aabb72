//! Chooses the metric that decides a point.

use crate::{Cell, Limit, Metric, Percentile, Results, Times, Workload};

/// The metric that was asked for, or the nearest one that the figures can judge. The points of a
/// sweep share one, so that its table has one unit.
pub fn choose(results: &Results, series: &[&Workload]) -> Metric {
    let first = series[0];
    // A user who names a rate, or names any metric for a gate, gets no other in its place.
    if first.metric_is_named && (first.gated || first.metric == Metric::Rate) {
        return first.metric.clone();
    }
    let measured = |&workload| {
        results
            .measured(workload)
            .into_iter()
            .map(move |cell| (workload, cell))
    };
    let cells: Vec<(&Workload, &Cell)> = series.iter().flat_map(measured).collect();
    let stand_ins = match first.metric {
        Metric::Rate if rate_says_little(&cells) => return Metric::Cpu,
        Metric::Latency(Times::Typical, at) => vec![
            Metric::pooled(at),
            Metric::typical(Percentile::P50),
            Metric::pooled(Percentile::P50),
        ],
        Metric::Latency(Times::All, _) => vec![Metric::pooled(Percentile::P50)],
        _ => Vec::new(),
    };
    let has_enough_samples = |metric: &Metric| {
        cells.iter().any(|(workload, cell)| {
            metric.objection(workload, cell).is_none() && metric.mean(workload, cell).is_some()
        })
    };
    let mut candidates = [first.metric.clone()].into_iter().chain(stand_ins);
    candidates
        .find(has_enough_samples)
        .unwrap_or_else(|| first.metric.clone())
}

/// A rate that the generator or the upstream limited hides the gaps between servers, and CPU per
/// request does not. But CPU time misses what an entry loses by waiting, so the rate stays where
/// as many entries waited.
fn rate_says_little(cells: &[(&Workload, &Cell)]) -> bool {
    let limits = || cells.iter().filter_map(|(_, cell)| cell.summary.bottleneck);
    let held_back = limits()
        .filter(|limit| limit.is_outside_the_server())
        .count();
    let waiting = limits().filter(|&limit| limit == Limit::Neither).count();
    let has_costs = cells.iter().all(|(_, cell)| cell.costs_unknown.is_none());
    let shares_a_core = (cells.iter()).any(|(workload, _)| workload.upstream_shares_load_cores());
    has_costs && (shares_a_core || held_back > waiting)
}
