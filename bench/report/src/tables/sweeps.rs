//! Tables across the points of a sweep.

use ioduel_results::{Cell, Metric, Results, Workload};

use super::columns::Columns;
use crate::block::{Block, Table};
use crate::reading::{Pair, Reading};
use crate::{figures, format, sweep, text};

/// For each of a part's sweeps, a table of the metric that it is judged by, and of each that its
/// scenario adds.
pub fn of_sweep(results: &Results, part: &[&Workload]) -> Vec<Block> {
    let mut blocks = Vec::new();
    for series in sweep::series(part)
        .into_iter()
        .filter(|series| series.len() > 1)
    {
        let first = series[0];
        let metrics = format::distinct(
            [first.judged_metric(), &first.metric]
                .into_iter()
                .chain(&first.show),
        );
        blocks.push(Block::Heading(sweep::title(&series)));
        blocks.extend(
            metrics
                .into_iter()
                .map(|metric| Block::Table(table(results, &series, metric, true))),
        );
    }
    blocks
}

/// Each entry's figure at each point, with its gap to the baseline. Where a terminal has no room
/// for both, only the baseline keeps its figure.
pub fn across(results: &Results, series: &[&Workload], metric: &Metric) -> Table {
    Some(table(results, series, metric, true))
        .filter(text::fits)
        .unwrap_or_else(|| table(results, series, metric, false))
}

fn table(results: &Results, series: &[&Workload], metric: &Metric, with_figures: bool) -> Table {
    let each = series
        .iter()
        .map(|workload| figures::ordered(results, workload));
    let cells = each.rev().max_by_key(Vec::len).unwrap_or_default();
    let mut columns = Columns::new(&metric.label(), &cells);
    for workload in series {
        let pairs = Pair::with_baseline(results, workload, metric);
        let gap = |pair: &Pair<'_>| match pair.reading {
            Reading::Better | Reading::Worse => format::gain(pair.gain().value),
            Reading::Within(_) => "=".to_owned(),
            Reading::Unclear | Reading::Withheld => "?".to_owned(),
        };
        let figure = |cell: &Cell| {
            let figure = results
                .cell(workload, &cell.model)
                .and_then(|cell| metric.figure(workload, cell));
            format::optional(figure, metric.unit()).replace("/s", "")
        };
        // Padding keeps the figures under each other.
        let width = pairs
            .iter()
            .filter(|_| with_figures)
            .map(|pair| gap(pair).len() + 1)
            .max()
            .unwrap_or(0);
        columns.gaps(
            format_args!("{}{:width$}", sweep::place(workload), ""),
            &pairs,
            |cell, pair| {
                Some(match pair.map(gap) {
                    Some(gap) if !with_figures => gap,
                    gap => format!("{}{:>width$}", figure(cell), gap.unwrap_or_default()),
                })
            },
        );
    }
    columns.finish()
}
