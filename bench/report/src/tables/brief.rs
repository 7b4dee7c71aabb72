//! The short tables: one for a point in the terminal, and one for a whole run in a comment.

use ioduel_results::{Cell, Limit, Metric, Percentile, Results, Unit, Workload};

use super::columns::Columns;
use super::workers::mean_shares;
use crate::block::Table;
use crate::reading::Pair;
use crate::{figures, format, sweep};

/// The figure that the point is judged by, each entry's gap in it to the baseline, and then its
/// other main figures.
pub fn brief(results: &Results, workload: &Workload) -> Table {
    let (cells, judged) = (
        figures::ordered(results, workload),
        workload.judged_metric(),
    );
    let any = |holds: fn(&Cell) -> bool| cells.iter().any(|cell| holds(cell));
    let mut columns = Columns::new("model", &cells);
    columns.metric(workload, judged);
    let pairs = Pair::with_baseline(results, workload, judged);
    if let Some(first) = pairs.first() {
        columns.gaps(
            format_args!("vs {}", first.b.model),
            &pairs,
            |cell, pair| match pair {
                None if cell.model == first.b.model => Some("baseline".to_owned()),
                pair => pair.map(Pair::field),
            },
        );
    }
    if any(|cell| figures::errors(cell) + figures::refusals(cell) > 0.0) {
        columns.errors();
    }
    if any(|cell| mean_shares(cell).is_some()) {
        columns.words("workers", mean_shares).spare(0);
    }
    // Each further column has its rank: where room is short, the highest ranks give way first.
    let mut further = Vec::new();
    let is_about_requests = workload.subscribers == 0 && judged.unit() != Unit::Bytes;
    if is_about_requests {
        let missed_its_rate = any(|cell| cell.summary.bottleneck != Some(Limit::Rate));
        further.extend((missed_its_rate && workload.slo.is_none()).then_some((Metric::Rate, 1)));
        further.push((Metric::Cpu, 1));
    }
    further.extend(workload.show.iter().map(|metric| (metric.clone(), 2)));
    if is_about_requests {
        let ranks = [3, 8, 4, 5];
        further.extend(Percentile::ALL.into_iter().map(Metric::pooled).zip(ranks));
    }
    let mut shown = vec![judged.clone()];
    for (metric, rank) in further {
        if !shown.contains(&metric)
            && cells
                .iter()
                .any(|cell| metric.figure(workload, cell).is_some())
        {
            columns.metric(workload, &metric).spare(rank);
            shown.push(metric);
        }
    }
    if is_about_requests {
        columns
            .figures("max", Unit::Micros, |cell| cell.summary.latency_us.max)
            .spare(7);
    }
    if any(|cell| {
        !matches!(
            cell.summary.limited_by,
            None | Some(Limit::Server | Limit::Rate)
        )
    }) {
        columns.words("limit", figures::limit).spare(6);
    }
    columns.finish()
}

/// Every entry's figure at every point, with its gap to the baseline.
pub fn overview(results: &Results) -> Table {
    let mut rows = Vec::new();
    for workload in results.shown_points() {
        let metric = workload.judged_metric();
        let pairs = Pair::with_baseline(results, workload, metric);
        rows.push(vec![format!(
            "{} {}",
            metric.label(),
            sweep::when(workload)
        )]);
        rows.extend(figures::ordered(results, workload).into_iter().map(|cell| {
            let gap = match pairs.iter().find(|pair| pair.a.model == cell.model) {
                Some(pair) => pair.field(),
                None if pairs.iter().any(|pair| pair.b.model == cell.model) => {
                    "baseline".to_owned()
                }
                None => format::MISSING.to_owned(),
            };
            vec![
                cell.model.clone(),
                format::optional(metric.figure(workload, cell), metric.unit()),
                gap,
            ]
        }));
    }
    Table::new(["model", "measured", "against the baseline"], rows)
}
