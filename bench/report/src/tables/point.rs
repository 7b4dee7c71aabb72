//! One point's figures and verdicts, in full.

use ioduel_results::{Cell, Metric, Percentile, Results, Times, Unit, Workload, stats};

use super::columns::Columns;
use crate::block::Table;
use crate::figures;
use crate::format::{self, MISSING};
use crate::reading::Pair;

/// Every entry's main figures, under a heading for each family. `cells` must be ordered by family.
pub fn side_by_side(workload: &Workload, cells: &[&Cell]) -> Table {
    let percent = |share: Option<f64>| {
        share.map_or(MISSING.to_owned(), |share| format!("{:.0}", share * 100.0))
    };
    let mut columns = Columns::new("model", cells);
    columns
        .metric(
            workload,
            if workload.slo.is_some() {
                &Metric::SloRate
            } else {
                &Metric::Rate
            },
        )
        .latencies()
        .figures("CPU", Unit::Micros, figures::cpu)
        .words("busy", |cell| {
            let upstream = cell
                .summary
                .upstream_busy
                .map(|busy| format!("/{}", percent(Some(busy))));
            Some(format!(
                "{}/{}{}%",
                percent(figures::server_busy(cell)),
                percent(cell.summary.load_busy),
                upstream.unwrap_or_default()
            ))
        })
        .errors()
        .words("limit", figures::limit);
    let mut table = columns.finish();
    for (index, cell) in cells.iter().enumerate().rev() {
        if index == 0 || cells[index - 1].family != cell.family {
            table.rows.insert(index, vec![cell.family.to_string()]);
        }
    }
    table
}

/// Every pair, by every metric that can be judged. The results file has p90 as well.
pub fn ratios(results: &Results, workload: &Workload) -> Option<Table> {
    let cells = results.measured(workload);
    let judgeable = |metric: &Metric| {
        *metric == workload.metric
            || metric.percentile() != Some(Percentile::P90)
                && cells
                    .iter()
                    .any(|cell| metric.objection(workload, cell).is_none())
    };
    let others = stats::compared_metrics(workload)
        .into_iter()
        .filter(judgeable);
    let metrics = format::distinct([workload.judged_metric().clone()].into_iter().chain(others));
    let columns = metrics
        .iter()
        .map(|metric| Pair::all(results, workload, metric));
    let columns: Vec<_> = columns.filter(|pairs| !pairs.is_empty()).collect();
    let row = |(a, b, controlled): (&Cell, &Cell, bool)| {
        let field = |pairs: &Vec<Pair<'_>>| {
            let pair = pairs
                .iter()
                .find(|pair| pair.a.model == a.model && pair.b.model == b.model);
            pair.map_or(MISSING.to_owned(), Pair::field)
        };
        let name = format!(
            "{} against {}{}",
            a.model,
            b.model,
            if controlled { " *" } else { "" }
        );
        [name]
            .into_iter()
            .chain(columns.iter().map(field))
            .collect()
    };
    let labels = columns.iter().map(|pairs| pairs[0].metric.label());
    let rows = stats::verdict::pairs(workload, &cells).into_iter().map(row);
    (!columns.is_empty()).then(|| Table::new(["pair".to_owned()].into_iter().chain(labels), rows))
}

/// Whether the side-by-side table has a column for this metric.
fn is_usual(metric: &Metric) -> bool {
    match metric {
        Metric::Latency(Times::All | Times::Typical, at) => *at != Percentile::P99_99,
        _ => matches!(metric, Metric::Rate | Metric::SloRate | Metric::Cpu),
    }
}

/// A figure with its interval, where it has one.
fn figure(metric: &Metric, workload: &Workload, cell: &Cell) -> String {
    let interval = metric.interval(workload, cell);
    interval.map_or(MISSING.to_owned(), |interval| {
        format::bounded(interval, metric.unit())
    })
}

/// The point's own metric where the first table lacks it, and those that the scenario adds.
pub fn shown(workload: &Workload, cells: &[&Cell]) -> Option<Table> {
    let own =
        Some(&workload.metric).filter(|&metric| !is_usual(metric) || *metric == Metric::SloRate);
    let mut columns = Columns::new("model", cells);
    for metric in own.into_iter().chain(&workload.show) {
        columns.words(metric.label(), |cell| Some(figure(metric, workload, cell)));
    }
    Some(columns.finish()).filter(|table| table.header.len() > 1)
}
