//! Points that differ along one axis: a table across them, and where the ranking flips.

use ioduel_results::stats::verdict;
use ioduel_results::{Comparison, Interval, Metric, Results, Verdict, Workload};

use super::format::{self, list, optional};
use super::{Block, Table, findings, tables};

/// Splits a part's points into runs along its last axis.
pub fn series<'a>(part: &[&'a Workload]) -> Vec<Vec<&'a Workload>> {
    let along = |a: &&Workload, b: &&Workload| {
        a.axes
            .iter()
            .rev()
            .skip(1)
            .all(|key| a.point.get(key) == b.point.get(key))
    };
    part.chunk_by(along).map(<[_]>::to_vec).collect()
}

pub fn axis(workload: &Workload) -> &str {
    workload.axes.last().map_or("", String::as_str)
}

/// The axis in words, where its key alone would not do.
pub fn axis_name(workload: &Workload) -> &str {
    match axis(workload) {
        "idle" => "idle connections",
        "work" => "µs of work",
        "sleep" => "ms of sleep",
        key => key,
    }
}

fn setting(workload: &Workload, key: &str) -> String {
    workload
        .point
        .get(key)
        .map_or_else(String::new, |value| format::setting(key, value))
}

/// The point's value on its last axis.
pub fn place(workload: &Workload) -> String {
    setting(workload, axis(workload))
}

pub fn title(series: &[&Workload]) -> String {
    let first = series[0];
    let fixed = first
        .axes
        .iter()
        .rev()
        .skip(1)
        .map(|key| format!(", {key} {}", setting(first, key)));
    let part = if first.part.is_empty() {
        String::new()
    } else {
        format!("{}: ", first.part)
    };
    format!(
        "{part}{} from {} to {}{}",
        axis_name(first),
        place(first),
        place(series[series.len() - 1]),
        fixed.collect::<String>()
    )
}

pub fn tables(results: &Results, part: &[&Workload]) -> Vec<Block> {
    let mut blocks = Vec::new();
    for series in series(part).into_iter().filter(|series| series.len() > 1) {
        blocks.push(Block::Heading(title(&series)));
        for metric in [&series[0].metric].into_iter().chain(&series[0].show) {
            let field = |workload: &Workload, model: &str| {
                optional(
                    results
                        .cell(workload, model)
                        .and_then(|cell| metric.mean(workload, cell)),
                    metric.unit(),
                )
            };
            let fullest = series
                .iter()
                .map(|workload| tables::ordered(results, workload))
                .rev()
                .max_by_key(Vec::len);
            let cells = fullest.unwrap_or_default();
            let rows = cells.iter().map(|cell| {
                tables::row(
                    cell,
                    series.iter().map(|workload| field(workload, &cell.model)),
                )
            });
            blocks.push(Block::Table(Table::new(
                [if metric.percentile().is_some() {
                    format!("{} per round", metric.label())
                } else {
                    metric.label()
                }]
                .into_iter()
                .chain(series.iter().map(|workload| place(workload))),
                rows,
            )));
        }
    }
    blocks
}

/// From the points that the machine has the cores for, if those make a sweep.
pub fn findings(results: &Results, series: &[&Workload]) -> Vec<String> {
    let (answerable, rest): (Vec<&Workload>, Vec<_>) =
        series.iter().partition(|workload| workload.is_answerable());
    let excuse = rest
        .last()
        .and_then(|workload| findings::unanswerable(workload));
    if answerable.len() < 2 {
        return Vec::from_iter(excuse);
    }
    let places: Vec<_> = rest.iter().map(|workload| place(workload)).collect();
    let mut sentences = along(results, &answerable);
    sentences
        .extend(excuse.map(|excuse| format!("At {} {}: {excuse}", axis(series[0]), list(&places))));
    sentences
}

fn along(results: &Results, series: &[&Workload]) -> Vec<String> {
    let (first, last) = (series[0], series[series.len() - 1]);
    let (metric, axis) = (&first.metric, axis(first));
    let own = |workload: &Workload, pair: &&Comparison| {
        pair.point == workload.point && pair.metric == *metric
    };
    let (mut sentences, mut flips) = (Vec::new(), Vec::new());
    for Comparison {
        a, b, controlled, ..
    } in results.comparisons.iter().filter(|pair| own(first, pair))
    {
        let find = |&workload| {
            Some((
                workload,
                results
                    .comparisons
                    .iter()
                    .find(|pair| own(workload, pair) && pair.a == *a && pair.b == *b)?,
            ))
        };
        let along: Vec<(&Workload, &Comparison)> = series.iter().filter_map(find).collect();
        if *controlled {
            let steps: Vec<_> = along
                .iter()
                .map(|(workload, pair)| {
                    format!(
                        "{}x at {} ({})",
                        format::number(pair.ratio.value),
                        place(workload),
                        tables::outcome(pair)
                    )
                })
                .collect();
            sentences.push(format!(
                "{a} over {b}, {}: {}.",
                metric.label(),
                steps.join(", ")
            ));
        }
        let decided: Vec<_> = along
            .iter()
            .filter(|(_, pair)| matches!(pair.verdict, Verdict::A | Verdict::B))
            .collect();
        for [(before, was), (after, _)] in decided
            .array_windows()
            .filter(|[(_, was), (_, now)]| was.verdict != now.verdict)
        {
            let (old, new) = if was.verdict == Verdict::A {
                (a, b)
            } else {
                (b, a)
            };
            flips.push(format!("The ranking flips between {axis} {} and {}: {old} beats {new} before, and {new} beats {old} after.", place(before), place(after)));
        }
    }
    if flips.is_empty() && results.measured(first).len() > 1 {
        flips.push("No pair that was compared is shown to change places.".to_owned());
    }
    sentences.extend(flips);
    sentences.extend(leaders(results, series, metric));
    sentences.extend(growth(results, first, last, metric));
    sentences
}

fn leaders(results: &Results, series: &[&Workload], metric: &Metric) -> Option<String> {
    let leader = |workload: &&Workload| match verdict::leaders(
        workload,
        metric,
        &results.measured(workload),
    )
    .as_slice()
    {
        [only] => Some(only.model.clone()),
        _ => None,
    };
    let named: Vec<_> = series
        .iter()
        .map(|workload| (leader(workload), place(workload)))
        .collect();
    let runs = named.chunk_by(|a, b| a.0 == b.0).map(|run| {
        format!(
            "{} at {}",
            run[0].0.as_deref().unwrap_or("no single entry"),
            list(
                &run.iter()
                    .map(|(_, place)| place.clone())
                    .collect::<Vec<_>>()
            )
        )
    });
    (results.measured(series[0]).len() > 1 && named.iter().any(|(leader, _)| leader.is_some()))
        .then(|| {
            format!(
                "Best on {}: {}.",
                metric.label(),
                runs.collect::<Vec<_>>().join("; ")
            )
        })
}

/// Points are measured one after another, so these ratios are unpaired.
fn growth(results: &Results, first: &Workload, last: &Workload, metric: &Metric) -> Option<String> {
    const RISES: &str = "rises";
    const FALLS: &str = "falls";
    const STAYS: &str = "is not shown to change";
    let cells = tables::ordered(results, first);
    let grown = cells.iter().filter_map(|before| {
        let after = results.cell(last, &before.model)?;
        let ratio = Interval::unpaired(
            &metric.values(last, after),
            &metric.values(first, before),
            verdict::alpha(last, cells.len()),
        )?;
        let direction = match ratio.bounds() {
            Some((low, _)) if low > 1.0 => RISES,
            Some((_, high)) if high < 1.0 => FALLS,
            _ => STAYS,
        };
        Some((
            direction,
            format!("{} {}", before.model, format::ratio(ratio)),
        ))
    });
    let grown: Vec<_> = grown.collect();
    let clause = |direction| {
        let entries = grown.iter().filter(|(own, _)| *own == direction);
        let entries: Vec<_> = entries.map(|(_, entry)| entry.clone()).collect();
        (!entries.is_empty()).then(|| format!("{direction} for {}", list(&entries)))
    };
    let clauses: Vec<_> = [RISES, FALLS, STAYS]
        .into_iter()
        .filter_map(clause)
        .collect();
    (!clauses.is_empty()).then(|| {
        format!(
            "With {} from {} to {}, {} {}.",
            axis_name(first),
            place(first),
            place(last),
            metric.label(),
            clauses.join("; it ")
        )
    })
}
