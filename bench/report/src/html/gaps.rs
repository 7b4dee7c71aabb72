//! How much better or worse each entry is, as bars. Better is always to the right.

use ioduel_results::{Cell, Metric, Times, Workload};

use super::bars::{Bar, Bars, Row, Shape};
use super::scale::Kind;
use super::view::{self, POINT_COLOURS, View};
use crate::format;
use crate::reading::{Pair, Reading};

/// The scale of the gaps in a metric.
pub fn kind(point: &Workload, metric: &Metric) -> Kind {
    Kind::Gain {
        tie: metric.margin(point),
    }
}

/// A metric's name in a chart's title.
pub fn quantity(metric: &Metric) -> String {
    match metric {
        Metric::Rate => "requests a second".to_owned(),
        Metric::SloRate => "requests a second within the target".to_owned(),
        Metric::Latency(Times::All | Times::Typical, _) => format!("{} latency", metric.label()),
        _ => metric.label(),
    }
}

/// How to read gaps, with what a percentile means if the metric is one.
pub fn note(metric: &Metric) -> String {
    let gaps = "A whisker holds the true gap with 95% confidence. The grey band is a tie";
    let Metric::Latency(times, at) = metric else {
        return gaps.to_owned();
    };
    let share = (at.quantile() * 100.0) as f32;
    let scope = match times {
        Times::Typical => "of a typical short run of requests",
        _ => {
            "of all rounds together. Gaps are taken round by round, so one slow round moves them less"
        }
    };
    format!("{at} is the time that {share}% stay within, {scope}. {gaps}")
}

/// A pair's verdict in two words, and the range that a table puts after them.
fn verdict(pair: &Pair<'_>) -> (String, String) {
    let (amount, range) = format::unsigned(pair.ratio);
    match pair.reading {
        Reading::Better => (format!("{amount} better"), range),
        Reading::Worse => (format!("{amount} worse"), range),
        Reading::Within(_) => (pair.field(), String::new()),
        Reading::Unclear if pair.ratio.bounds().is_some() => {
            ("unclear".to_owned(), format::signed_range(pair.gain()))
        }
        Reading::Unclear | Reading::Withheld => ("no verdict".to_owned(), String::new()),
    }
}

/// A pair's verdict in full, with whatever weakens it.
pub fn details(pair: &Pair<'_>) -> String {
    let bound = pair
        .bound
        .then_some("the load held the better one back, so the gap may be larger");
    view::qualified(pair.field(), pair.withheld.or(bound))
}

fn figure(point: &Workload, cell: &Cell, metric: &Metric) -> String {
    format::optional(metric.figure(point, cell), metric.unit())
}

/// Where a chart has one point, a bar has its verdict's colour. Otherwise it has its point's.
fn bar(pair: &Pair<'_>, names: &[String], index: usize) -> Bar {
    let tone = match pair.reading {
        Reading::Better => "var(--better)",
        Reading::Worse => "var(--worse)",
        _ => "var(--faint)",
    };
    let (gain, (verdict, range)) = (pair.gain(), verdict(pair));
    let [own, other] = [pair.a, pair.b].map(|cell| figure(pair.workload, cell, pair.metric));
    let details = format!("{own} against {other}: {}", details(pair));
    Bar {
        shape: Shape::Value(gain.value, gain.bounds()),
        colour: if names.len() == 1 {
            tone
        } else {
            POINT_COLOURS[index][0]
        },
        doubtful: pair.reading.is_open(),
        columns: [own, verdict],
        tone: Some(tone),
        range,
        details: vec![(names[index].clone(), details)],
    }
}

fn chart(points: &[&Workload], metric: &Metric, against: &str, rows: Vec<Row>) -> Bars {
    let title = format!("{}, {against}", quantity(metric));
    let note = format!("{}, and a pale bar has no verdict.", note(metric));
    Bars {
        columns: [String::new(), "better →".to_owned()],
        rows,
        ..view::chart(points, &title, &note)
    }
}

/// Every entry against the baseline.
pub fn to_baseline(view: &View<'_>, points: &[&Workload], metric: &Metric) -> Bars {
    let pairs = points
        .iter()
        .map(|point| Pair::with_baseline(view.results, point, metric));
    let (pairs, names) = (Vec::from_iter(pairs), view::names(points));
    let rows = view.rows(points, |index, cell| {
        if let Some(pair) = pairs[index].iter().find(|pair| pair.a.model == cell.model) {
            return Some(bar(pair, &names, index));
        }
        let own = figure(points[index], cell, metric);
        pairs[index]
            .iter()
            .any(|pair| pair.b.model == cell.model)
            .then(|| Bar {
                shape: Shape::Value(0.0, None),
                colour: POINT_COLOURS[index][0],
                details: vec![(names[index].clone(), format!("{own}, the baseline"))],
                columns: [own, "baseline".to_owned()],
                ..Bar::default()
            })
    });
    let baselines = format::distinct(pairs.iter().flatten().map(|pair| &pair.b.model));
    let against = format!("against {}", format::list(&baselines));
    chart(points, metric, &against, rows)
}

/// A row for each of these pairs of labels.
pub fn within_pairs(
    view: &View<'_>,
    points: &[&Workload],
    metric: &Metric,
    pairs: &[[String; 2]],
) -> Bars {
    let names = view::names(points);
    let row = |labels @ [a, b]: &[String; 2]| {
        let entries = view
            .entries
            .iter()
            .filter(|entry| labels.iter().any(|label| label == entry.label));
        let bars = points.iter().enumerate().filter_map(|(index, point)| {
            Some(bar(
                &Pair::between(view.results, point, metric, a, b)?,
                &names,
                index,
            ))
        });
        Row {
            entries: entries.map(|entry| entry.index).collect(),
            label: format!("{a} against {b}"),
            description: String::new(),
            bars: bars.collect(),
        }
    };
    let rows = pairs.iter().map(row).filter(|row| !row.bars.is_empty());
    chart(points, metric, "pair by pair", rows.collect())
}

/// The figures themselves, for a run that has no gaps to show.
pub fn figures(view: &View<'_>, points: &[&Workload], metric: &Metric) -> Bars {
    let names = view::names(points);
    let rows = view.rows(points, |index, cell| {
        let interval = metric.interval(points[index], cell)?;
        Some(Bar {
            shape: Shape::Value(interval.value, interval.bounds()),
            colour: POINT_COLOURS[index][0],
            columns: [format::value(interval.value, metric.unit()), String::new()],
            details: vec![(
                names[index].clone(),
                format::bounded(interval, metric.unit()),
            )],
            ..Bar::default()
        })
    });
    let note = "A whisker holds the true figure with 95% confidence.";
    Bars {
        rows,
        ..view::chart(points, &quantity(metric), note)
    }
}
