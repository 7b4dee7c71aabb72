//! One metric along a sweep: as changes from the baseline, and as it was measured.

use ioduel_results::stats::verdict;
use ioduel_results::{Results, Unit, Workload};
use maud::{Markup, html};

use super::axis::{Axis, Scale};
use super::chart::{Chart, Kind, Mark, Series, Style};
use super::entries::Entries;
use super::{captions, ratios};
use crate::reading::Pair;
use crate::{format, sweep};
use ioduel_results::Metric;

pub fn sweeps_load(points: &[&Workload]) -> bool {
    matches!(sweep::axis(points[0]), "rate" | "of-peak")
        && points.iter().all(|point| point.offered_rate.is_some())
}

/// Offered loads in rising order; other settings in the order given.
fn in_order<'a>(points: &[&'a Workload]) -> Vec<&'a Workload> {
    let mut ordered = points.to_vec();
    if sweeps_load(points) {
        ordered.sort_by_key(|point| point.offered_rate);
    }
    ordered
}

fn setting_name<'a>(points: &[&'a Workload]) -> &'a str {
    match sweep::axis(points[0]) {
        "rate" => "offered requests a second",
        "of-peak" => "offered load, as a share of the peak rate",
        "bytes" => "size of the reply",
        "pipeline" => "requests in flight on each connection",
        "syscall-tax" => "added cost of a system call",
        _ => sweep::axis_name(points[0]),
    }
}

fn evenly_spaced(points: &[&Workload]) -> Axis {
    let stops = points.iter().zip(0..);
    let stops = stops.map(|(point, index)| (f64::from(index), sweep::place(point)));
    let scale = Scale::Stops {
        stops: stops.collect(),
    };
    Axis::new(format!("{} (not to scale)", setting_name(points)), scale)
}

/// A line for each entry that has a value somewhere. `mark` need not say where it is.
fn lines(
    results: &Results,
    entries: &Entries<'_>,
    points: &[&Workload],
    mark: impl Fn(&Workload, &str) -> Option<Mark>,
) -> Vec<Series> {
    let line = |label| {
        let marks = points.iter().zip(0..).map(|(point, index)| Mark {
            x: f64::from(index),
            topic: format!("{}: {}", setting_name(points), sweep::place(point)),
            ..mark(point, label).unwrap_or_else(|| Mark {
                text: captions::absence(results.cell(point, label)).to_owned(),
                ..Mark::default()
            })
        });
        entries.series(label, marks)
    };
    let has_value = |line: &Series| line.marks.iter().any(|mark| mark.y.is_some());
    entries.labels().map(line).filter(has_value).collect()
}

/// Every entry against the baseline, so that the ranking can be read at each point.
pub fn changes(
    results: &Results,
    entries: &Entries<'_>,
    given: &[&Workload],
    measure: &Metric,
) -> Markup {
    let (points, last) = (in_order(given), given[given.len() - 1]);
    let cells: Vec<_> = points.iter().flat_map(|at| results.measured(at)).collect();
    let Some(baseline) = verdict::baseline(last, &cells).map(|cell| cell.model.as_str()) else {
        return html! {};
    };
    let mut series = lines(results, entries, &points, |point, label| {
        let pairs = Pair::with_baseline(results, point, measure);
        let mut pairs = pairs.iter().filter(|pair| pair.b.model == baseline);
        if label == baseline {
            return pairs.next().map(|_| Mark {
                y: Some(1.0),
                text: "baseline".to_owned(),
                ..Mark::default()
            });
        }
        pairs.find(|pair| pair.a.model == label).map(|pair| Mark {
            y: Some(pair.ratio.value),
            ..ratios::mark(pair)
        })
    });
    series.sort_by_key(|line| line.label != baseline);
    let chart = Chart {
        title: captions::title(measure),
        note: format!(
            "{}A whisker holds the true gap with 95% confidence. One that lies wholly within \
             the grey band is a tie, and a hollow mark has no verdict.",
            captions::gloss(measure, last)
        ),
        kind: Kind::Lines {
            y: ratios::axis(last, measure, Some(entries.index(baseline))),
        },
        x: evenly_spaced(&points),
        series,
        ..Chart::default()
    };
    chart.draw(sweep::title(given) + &sweep::constants(given), last)
}

/// Each entry's own figure, as in the sweep's table.
pub fn figures(
    results: &Results,
    entries: &Entries<'_>,
    given: &[&Workload],
    measure: &Metric,
) -> Markup {
    let (points, last) = (in_order(given), given[given.len() - 1]);
    let mut series = lines(results, entries, &points, |point, label| {
        let cell = results.cell(point, label)?;
        let interval = measure.interval(point, cell)?;
        let doubt = captions::doubt(point, cell).or_else(|| measure.objection(point, cell));
        Some(Mark {
            y: Some(interval.value),
            bounds: interval.bounds(),
            style: Style::hollow_if(doubt.is_some()),
            text: captions::qualified(
                format::value(interval.value, measure.unit()),
                doubt.as_deref(),
            ),
            ..Mark::default()
        })
    });
    let x = if sweeps_load(given) {
        for (mark, point) in series
            .iter_mut()
            .flat_map(|line| line.marks.iter_mut().zip(&points))
        {
            mark.x = point.offered_rate.unwrap_or_default() as f64;
        }
        Axis::new("offered requests a second", Scale::of(Unit::PerSecond))
    } else {
        evenly_spaced(&points)
    };
    let mut values = series
        .iter()
        .flat_map(|line| &line.marks)
        .filter_map(|mark| mark.y);
    let scale = if measure.percentile().is_some() && values.all(|value| value > 0.0) {
        Scale::Time
    } else {
        Scale::of(measure.unit())
    };
    let chart = Chart {
        title: captions::title(measure),
        note: format!(
            "{}As measured: means of the rounds, with 95% intervals. A hollow mark is not the \
             server's own figure, or cannot be judged.",
            captions::gloss(measure, last)
        ),
        kind: Kind::Lines {
            y: Axis::new(captions::quantity(measure), scale),
        },
        x,
        series,
        ..Chart::default()
    };
    chart.draw(sweep::title(given) + &sweep::constants(given), last)
}
