//! The short tables: one for a point in the terminal, and one for a whole run in a comment.

use ioduel_results::{Cell, Limit, Metric, Results, Unit, Workload};

use super::columns::Columns;
use super::point::is_usual;
use crate::block::Table;
use crate::measure::Measure;
use crate::reading::Pair;
use crate::{figures, format, sweep};

/// The columns that give way in a table that is too wide, the first first.
const SPARE: [&str; 5] = ["p90", "max", "limit", "p99.9", "p50"];

/// The point's main figures, with each entry's gap to the baseline.
pub fn brief(results: &Results, workload: &Workload, measure: &Measure) -> Table {
    let (cells, pairs) = (
        figures::ordered(results, workload),
        Pair::with_baseline(results, workload, measure),
    );
    let mut columns = Columns::new("model", &cells);
    let any = |holds: fn(&Cell) -> bool| cells.iter().any(|cell| holds(cell));
    let usual = is_usual(&workload.metric);
    if !usual {
        columns.figures(measure.label(), measure.unit(), |cell| {
            measure.mean(workload, cell)
        });
    } else if workload.offered_rate.is_none()
        || any(|cell| cell.summary.limited_by != Some(Limit::Rate))
    {
        columns.rate(workload);
    }
    if let Some(first) = pairs.first() {
        let by = match measure {
            _ if !usual => String::new(),
            Measure::Metric(Metric::Rate | Metric::SloRate) => String::new(),
            Measure::Metric(Metric::Cpu) => "CPU ".to_owned(),
            Measure::PerCpuSecond => "per CPU second ".to_owned(),
            _ => measure.label() + " ",
        };
        columns.words(format_args!("{by}vs {}", first.b.model), |cell| match pairs
            .iter()
            .find(|pair| pair.a.model == cell.model)
        {
            None if cell.model == first.b.model => Some("baseline".to_owned()),
            pair => pair.map(Pair::field),
        });
    }
    if usual {
        columns.latencies();
    }
    if measure.unit() != Unit::Bytes && workload.subscribers == 0 {
        columns.figures("CPU", Unit::Micros, figures::cpu);
    }
    if any(|cell| figures::errors(cell) + figures::refusals(cell) > 0.0) {
        columns.errors();
    }
    if usual
        && any(|cell| {
            !matches!(
                cell.summary.limited_by,
                None | Some(Limit::Server | Limit::Rate)
            )
        })
    {
        columns.words("limit", figures::limit);
    }
    let judged = measure.metric().percentile().map(|at| at.to_string());
    for spare in SPARE
        .into_iter()
        .filter(|&spare| usual && judged.as_deref() != Some(spare))
    {
        columns.give_way(|name| name.rsplit(' ').next() == Some(spare));
    }
    for metric in workload
        .show
        .iter()
        .filter(|metric| !(usual && is_usual(metric)) && **metric != Metric::Cpu)
    {
        let label = metric.label();
        columns.figures(
            label
                .trim_end_matches(" per connection")
                .trim_start_matches("memory for "),
            metric.unit(),
            |cell| metric.mean(workload, cell),
        );
    }
    columns.finish()
}

/// Every entry's figure at every point, with its gap to the baseline.
pub fn overview(results: &Results) -> Table {
    let mut rows = Vec::new();
    for series in sweep::all(results) {
        let measure = Measure::of(results, &series);
        for &workload in &series {
            let pairs = Pair::with_baseline(results, workload, &measure);
            let place = (series.len() > 1).then(|| sweep::at(workload, &sweep::place(workload)));
            let name = [Some(sweep::name(workload)), place, Some(measure.label())];
            let name: Vec<_> = name
                .into_iter()
                .flatten()
                .filter(|words| !words.is_empty())
                .collect();
            rows.push(vec![name.join(", ")]);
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
                    format::optional(measure.tabled(workload, cell), measure.unit()),
                    gap,
                ]
            }));
        }
    }
    Table::new(["model", "measured", "against the baseline"], rows)
}
