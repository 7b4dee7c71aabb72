//! One metric along a sweep, as lines: the gaps to the baseline, and the figures themselves.

use ioduel_results::{Cell, Metric, Unit, Workload};
use maud::Markup;

use super::figure::Caption;
use super::gaps;
use super::lines::{self, Lines, Mark};
use super::scale::Kind;
use super::view::{self, View};
use crate::reading::Pair;
use crate::{format, sweep};

/// A line for each entry. `mark` is given the index of a point and a cell of that point.
fn chart<'a>(
    view: &'a View<'a>,
    points: &[&Workload],
    (title, note): (String, String),
    mark: impl Fn(usize, &Cell) -> Option<Mark>,
) -> Lines<'a> {
    let lines = view.entries.iter().map(|entry| {
        let marks = points.iter().enumerate().map(|(index, point)| {
            let cell = view.results.cell(point, entry.label);
            cell.and_then(|cell| mark(index, cell))
                .unwrap_or_else(|| Mark {
                    text: view
                        .absence(point, entry.label)
                        .unwrap_or(format::MISSING)
                        .to_owned(),
                    ..Mark::default()
                })
        });
        (entry, marks.collect())
    });
    Lines {
        caption: Caption {
            title: format::capitalised(&title),
            note,
            workloads: vec![sweep::title(points) + &sweep::constants(points)],
        },
        across: sweep::axis_name(points[0]).to_owned(),
        stops: points.iter().map(|point| sweep::place(point)).collect(),
        lines: lines.collect(),
    }
}

/// Offered loads in rising order, and other settings in the order given.
fn in_order<'a>(points: &[&'a Workload]) -> Vec<&'a Workload> {
    let mut points = points.to_vec();
    if matches!(sweep::axis(points[0]), "rate" | "of-peak") {
        points.sort_by_key(|point| point.offered_rate);
    }
    points
}

/// Every entry against the baseline, in a chart for each sweep.
pub fn gaps(view: &View<'_>, sweeps: &[Vec<&Workload>], metric: &Metric) -> Markup {
    let charts = sweeps.iter().map(|points| {
        let points = in_order(points);
        let pairs = points
            .iter()
            .map(|point| Pair::with_baseline(view.results, point, metric));
        let mut pairs = Vec::from_iter(pairs);
        // Where the baseline failed, another entry stood in, and those gaps are not on this line.
        let baselines = format::distinct(pairs.iter().flatten().map(|pair| pair.b.model.as_str()));
        let baseline = baselines.iter().find(|&&label| label == points[0].baseline);
        let baseline = *baseline.or(baselines.first()).unwrap_or(&"");
        for pairs in &mut pairs {
            pairs.retain(|pair| pair.b.model == baseline);
        }
        let words = (
            format!(
                "{}, against {baseline}: higher is better",
                gaps::quantity(metric)
            ),
            format!("{}, and a hollow dot has no verdict.", gaps::note(metric)),
        );
        chart(view, &points, words, |index, cell| {
            if cell.model == baseline && !pairs[index].is_empty() {
                return Some(Mark {
                    value: Some(0.0),
                    text: "baseline".to_owned(),
                    ..Mark::default()
                });
            }
            let pair = pairs[index]
                .iter()
                .find(|pair| pair.a.model == cell.model)?;
            Some(Mark {
                value: Some(pair.gain().value),
                bounds: pair.gain().bounds(),
                doubtful: pair.reading.is_open(),
                text: gaps::details(pair),
            })
        })
    });
    lines::draw(gaps::kind(sweeps[0][0], metric), charts)
}

/// Each entry's own figure, in a chart for each sweep.
pub fn figures(view: &View<'_>, sweeps: &[Vec<&Workload>], metric: &Metric) -> Markup {
    let charts = sweeps.iter().map(|points| {
        let points = in_order(points);
        let words = (
            format!("{}, as measured", gaps::quantity(metric)),
            "A whisker holds the true figure with 95% confidence. A hollow dot is not the \
             server's own figure, or cannot be judged."
                .to_owned(),
        );
        chart(view, &points, words, |index, cell| {
            let point = points[index];
            let interval = metric.interval(point, cell)?;
            let doubt = view::doubt(point, cell).or_else(|| metric.objection(point, cell));
            Some(Mark {
                value: Some(interval.value),
                bounds: interval.bounds(),
                doubtful: doubt.is_some(),
                text: view::qualified(
                    format::value(interval.value, metric.unit()),
                    doubt.as_deref(),
                ),
            })
        })
    });
    let kind = match metric.unit() {
        Unit::Micros => Kind::Time,
        unit => Kind::Linear(unit),
    };
    lines::draw(kind, charts)
}
