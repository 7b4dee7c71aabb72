//! How long things took, and how evenly the replies came.

use ioduel_results::{Metric, Percentile, PointView, Times, Unit, format, naming};
use maud::{Markup, html};

use super::bars::{self, Bar, Bars, Shape};
use super::entries::Entry;
use super::figure::Caption;
use super::lines::{self, Lines, Mark};
use super::scale::Kind;
use super::view::{self, Group, POINT_COLOURS, View};
use crate::details;

/// The times that a point is about: deliveries for subscribers, each request of a mix, or else
/// the replies. Any others that its scenario asks for follow.
fn times_of(point: PointView<'_>) -> Vec<Times> {
    let workload = point.workload;
    let measured = point.cells().flat_map(|entry| &entry.summary.distributions);
    let requests = measured
        .map(|(times, _)| times.clone())
        .filter(|times| matches!(times, Times::Request(_)));
    let mut times = match requests.collect::<Vec<_>>() {
        _ if workload.subscribers > 0 => vec![Times::Delivery],
        requests if !requests.is_empty() => requests,
        _ if workload.open_loop => vec![Times::Typical, Times::All],
        _ => vec![Times::All],
    };
    for metric in workload.show.iter().chain([&workload.metric]) {
        if let Metric::Latency(asked, _) = metric {
            times.push(asked.clone());
        }
    }
    format::distinct(times)
}

fn note(times: &Times, points: &[PointView<'_>]) -> String {
    let mut note = "The dot is p50. The line thins at p90 and p99, and ends at p99.9. The scale is logarithmic. ".to_owned();
    note += match times {
        Times::Typical => "A typical run leaves out rare stalls and pauses. ",
        _ => "All rounds count together, so one stall can make a tail. ",
    };
    if points.iter().any(|point| !point.workload.open_loop) {
        note += "At full load a connection waits for its reply before it asks again, so a slow server is sent less.";
    }
    note
}

fn spread(view: &View<'_>, points: &[PointView<'_>], times: &Times) -> Bars {
    let names = view::names(points);
    let rows = view.rows(points, |index, entry| {
        let distribution = entry.summary.distribution(times)?;
        let figures = Percentile::ALL
            .into_iter()
            .take(4)
            .map_while(|at| Some((at, distribution.at(at)?)));
        let details = (figures.clone())
            .map(|(at, micros)| format!("{at}\u{a0}{}", format::value(micros, Unit::Micros)));
        Some(Bar {
            colour: POINT_COLOURS[index][0],
            doubtful: entry.is_faulty() || entry.is_overloaded(),
            columns: [distribution.p50, distribution.p99]
                .map(|micros| format::optional(micros, Unit::Micros)),
            details: vec![(names[index].clone(), details.collect::<Vec<_>>().join(", "))],
            shape: Shape::Spread(figures.map(|(_, micros)| micros).collect()),
            ..Bar::default()
        })
    });
    Bars {
        columns: ["p50", "p99"].map(str::to_owned),
        rows,
        ..view::chart(
            points,
            &details::name_of(times, points[0]),
            &note(times, points),
        )
    }
}

/// A chart for each kind of time that the group is about, all on one scale.
pub fn percentiles(view: &View<'_>, group: &Group<'_>) -> Markup {
    let mut charts = Vec::new();
    for points in group.charts() {
        for times in format::distinct(points.iter().copied().flat_map(times_of)) {
            let mut points = points.clone();
            points.retain(|&point| times_of(point).contains(&times));
            charts.push(spread(view, &points, &times));
        }
    }
    bars::draw(Kind::Time, charts)
}

/// The replies in each second, with the rounds end to end, if a round lasted several seconds.
pub fn seconds(view: &View<'_>, point: PointView<'_>) -> Markup {
    const MOST_STOPS: usize = 120;
    let lengths = point.cells().filter_map(|entry| {
        Some(entry.summary.replies_per_second.len())
            .filter(|&seconds| seconds > entry.cell.rounds.len())
    });
    let Some(seconds) = lengths.max() else {
        return html! {};
    };
    let step = seconds.div_ceil(MOST_STOPS);
    let marks = |entry: &Entry<'_>| {
        let counts = point
            .cell(entry.label)
            .map_or(&[][..], |entry| &entry.summary.replies_per_second);
        let fewest = counts.chunks(step).filter_map(|counts| counts.iter().min());
        let mark = |&count: &u64| Mark {
            value: Some(count as f64),
            text: count.to_string(),
            ..Mark::default()
        };
        let mut marks = Vec::from_iter(fewest.map(mark));
        marks.resize_with(seconds.div_ceil(step), Mark::default);
        marks
    };
    let chart = Lines {
        caption: Caption {
            title: match step {
                1 => "Replies in each second".to_owned(),
                _ => format!("Replies in the slowest of every {step} seconds"),
            },
            note:
                "The rounds are laid end to end. The entries took turns: they did not run at once."
                    .to_owned(),
            workloads: vec![naming::title(point)],
        },
        across: "measured second".to_owned(),
        stops: (1..=seconds)
            .step_by(step)
            .map(|second| second.to_string())
            .collect(),
        lines: view
            .entries
            .iter()
            .map(|entry| (entry, marks(entry)))
            .collect(),
    };
    lines::draw(Kind::Linear(Unit::PerSecond), [chart])
}
