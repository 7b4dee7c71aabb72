//! Tables across the points of a sweep.

use ioduel_results::{Cell, Results, Workload};

use super::columns::Columns;
use crate::block::{Block, Table};
use crate::measure::Measure;
use crate::reading::{Pair, Reading};
use crate::{figures, format, sweep};

/// A table for the measure of each of a part's sweeps, and for each metric that its scenario adds.
pub fn of_sweep(results: &Results, part: &[&Workload]) -> Vec<Block> {
    let mut blocks = Vec::new();
    for series in sweep::series(part)
        .into_iter()
        .filter(|series| series.len() > 1)
    {
        let first = series[0];
        let metrics = [&first.metric]
            .into_iter()
            .chain(&first.show)
            .cloned()
            .map(Measure::Metric);
        let measures = format::distinct([Measure::of(results, &series)].into_iter().chain(metrics));
        blocks.push(Block::Heading(sweep::title(&series)));
        blocks.extend(
            measures
                .iter()
                .map(|measure| Block::Table(across(results, &series, measure))),
        );
    }
    blocks
}

/// Each entry's figure at each point, with its gap to the baseline where that was judged.
pub fn across(results: &Results, series: &[&Workload], measure: &Measure) -> Table {
    let each = series
        .iter()
        .map(|workload| figures::ordered(results, workload));
    let cells = each.rev().max_by_key(Vec::len).unwrap_or_default();
    let mut columns = Columns::new(&measure.label(), &cells);
    for workload in series {
        let pairs = Pair::with_baseline(results, workload, measure);
        let gap = |cell: &Cell| match pairs.iter().find(|pair| pair.a.model == cell.model) {
            Some(pair) if pair.reading.is_decided() => {
                format!(" {}", format::percent(pair.ratio.value))
            }
            Some(Pair {
                reading: Reading::Within(_),
                ..
            }) => " =".to_owned(),
            Some(_) => " ?".to_owned(),
            None => String::new(),
        };
        // Padding keeps the figures under each other.
        let width = cells.iter().map(|cell| gap(cell).len()).max().unwrap_or(0);
        columns.words(
            format_args!("{}{:width$}", sweep::place(workload), ""),
            |cell| {
                let figure = results
                    .cell(workload, &cell.model)
                    .and_then(|cell| measure.mean(workload, cell));
                Some(format!(
                    "{}{:width$}",
                    format::optional(figure, measure.unit()).replace("/s", ""),
                    gap(cell)
                ))
            },
        );
    }
    columns.finish()
}
