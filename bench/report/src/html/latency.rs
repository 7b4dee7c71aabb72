//! How long things took, and how evenly the replies came.

use ioduel_results::{Cell, Metric, Percentile, Times, Unit, Workload};
use maud::{Markup, html};

use super::bars::{self, Bar, Bars, Shape};
use super::entries::Entry;
use super::figure::Caption;
use super::lines::{self, Lines, Mark};
use super::scale::Kind;
use super::view::{self, Group, POINT_COLOURS, View};
use crate::{caveats, describe, format};

/// The times that a point is about: deliveries for subscribers, each request of a mix, or else
/// the replies. Any others that its scenario asks for follow.
fn times_of(view: &View<'_>, point: &Workload) -> Vec<Times> {
    let cells = view.results.measured(point);
    let rounds = cells.iter().flat_map(|cell| &cell.rounds).take(1);
    let requests = rounds.flat_map(|round| round.measurement.tally.histograms.groups.keys());
    let mut times = match Vec::from_iter(requests.cloned().map(Times::Request)) {
        _ if point.subscribers > 0 => vec![Times::Delivery],
        requests if !requests.is_empty() => requests,
        _ if point.open_loop => vec![Times::Typical, Times::All],
        _ => vec![Times::All],
    };
    for metric in point.show.iter().chain([point.judged_metric()]) {
        if let Metric::Latency(asked, _) = metric {
            times.push(asked.clone());
        }
    }
    format::distinct(times)
}

fn title(times: &Times, points: &[&Workload]) -> String {
    let reply = match points {
        _ if points.iter().any(|point| point.subscribers > 0) => "time until the publisher's reply",
        _ if points.iter().all(|point| point.uses_log()) => "commit time",
        _ => "time to reply",
    };
    match times {
        Times::All => reply.to_owned(),
        Times::Typical => format!("{reply}, in a typical short run of requests"),
        Times::Delivery => "time until a subscriber has an event".to_owned(),
        Times::Connect => "time to connect".to_owned(),
        Times::Handshake => "time of a TLS handshake".to_owned(),
        Times::FirstByte => "time to the first byte".to_owned(),
        Times::Late => "time to reply, less the wait that was asked for".to_owned(),
        Times::Request(name) => format!("time of the request “{name}”"),
    }
}

fn note(times: &Times, points: &[&Workload]) -> String {
    let mut note =
        "Half took at most p50, the dot. The line thins at p90 and p99, and ends at p99.9. \
        The scale is logarithmic. "
            .to_owned();
    note += match times {
        Times::Typical => "A typical run leaves out rare stalls and pauses. ",
        _ => "All rounds count together, so one stall can make a tail. ",
    };
    if points.iter().any(|point| !point.open_loop) {
        note += "At full load a connection waits for its reply before it asks again, so a slow server is sent less. ";
    }
    if let Some(slo) = points.iter().find_map(|point| point.slo.as_ref()) {
        note += &format!(
            "{} The search forgave the delays that the machine's own stalls caused, and these \
             times include them, so {} can be above the target of {}.",
            caveats::OWN_RATES,
            slo.percentile,
            slo.limit
        );
    }
    note
}

fn spread(view: &View<'_>, points: &[&Workload], times: &Times) -> Bars {
    let names = view::names(points);
    let rows = view.rows(points, |index, cell| {
        let point = points[index];
        let at = |at| Metric::Latency(times.clone(), at).figure(point, cell);
        let figures = Percentile::ALL[..4]
            .iter()
            .map_while(|&name| Some((name, at(name)?)));
        let (percentiles, micros): (Vec<_>, Vec<_>) = figures.unzip();
        let text = |index: usize| format::optional(micros.get(index).copied(), Unit::Micros);
        let all = percentiles
            .iter()
            .enumerate()
            .map(|(index, name)| format!("{name}\u{a0}{}", text(index)));
        let stalls = cell.summary.machine_tail.filter(|_| *times == Times::All);
        let stalls = stalls.map(|from| format!("from {from} up these are the machine's stalls"));
        let doubt = view::doubt(point, cell).or(stalls);
        let details = view::qualified(Vec::from_iter(all).join(", "), doubt.as_deref());
        (!micros.is_empty()).then(|| Bar {
            colour: POINT_COLOURS[index][0],
            columns: [text(0), text(2)],
            details: vec![(names[index].clone(), details)],
            shape: Shape::Spread(micros.clone()),
            ..Bar::default()
        })
    });
    Bars {
        columns: ["p50", "p99"].map(str::to_owned),
        rows,
        ..view::chart(points, &title(times, points), &note(times, points))
    }
}

/// A chart for each kind of time that the group is about, all on one scale.
pub fn percentiles(view: &View<'_>, group: &Group<'_>) -> Markup {
    let mut charts = Vec::new();
    for points in group.charts() {
        for times in format::distinct(points.iter().flat_map(|point| times_of(view, point))) {
            let mut points = points.clone();
            points.retain(|point| times_of(view, point).contains(&times));
            charts.push(spread(view, &points, &times));
        }
    }
    bars::draw(Kind::Time, charts)
}

/// The replies in each second, with the rounds end to end, if a round lasted several seconds.
pub fn seconds(view: &View<'_>, point: &Workload) -> Markup {
    const MOST_STOPS: usize = 120;
    let cells = view.results.measured(point);
    let rounds = cells.iter().flat_map(|cell| &cell.rounds);
    let lengths = rounds.map(|round| round.measurement.tally.replies_per_second.len());
    if lengths.max() < Some(2) {
        return html! {};
    }
    let counts = |cell: &Cell| -> Vec<u64> {
        let tallies = cell.rounds.iter().map(|round| &round.measurement.tally);
        tallies
            .flat_map(|tally| tally.replies_per_second.clone())
            .collect()
    };
    let seconds = cells
        .iter()
        .map(|cell| counts(cell).len())
        .max()
        .unwrap_or(0);
    let step = seconds.div_ceil(MOST_STOPS);
    let marks = |entry: &Entry<'_>| {
        let counts = view
            .results
            .cell(point, entry.label)
            .map(counts)
            .unwrap_or_default();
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
            workloads: vec![describe::heading(point)],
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
