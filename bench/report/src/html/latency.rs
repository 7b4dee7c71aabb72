//! How long replies took, and how evenly they came.

use ioduel_results::{Cell, Percentile, Percentiles, Round, Unit, Workload};
use maud::{Markup, html};

use super::axis::{Axis, Scale};
use super::captions;
use super::chart::{Chart, Kind, Mark, Series, Style};
use super::entries::Entries;
use crate::{caveats, format};

/// Where a line bends between the percentiles that have names, and beyond them.
const BENDS: [f64; 10] = [
    0.75, 0.95, 0.98, 0.995, 0.998, 0.9995, 0.9998, 0.99995, 0.99999, 0.999999,
];
/// With fewer requests beyond it, a percentile is mostly chance.
const BEYOND: f64 = 10.0;

/// The place of a quantile on the axis: 0.999 is at 3.
fn nines(quantile: f64) -> f64 {
    -(1.0 - quantile).log10()
}

fn percent(quantile: f64) -> String {
    format!("{}%", (quantile * 100.0) as f32)
}

fn mark(quantile: f64, micros: f64, style: Style, doubt: Option<&str>) -> Mark {
    Mark {
        x: nines(quantile),
        y: Some(micros),
        bounds: None,
        style,
        topic: format!("{} of requests within", percent(quantile)),
        text: captions::qualified(format::value(micros, Unit::Micros), doubt),
    }
}

/// The marks of the figures that the tables have.
fn named(times: &Percentiles, doubt: impl Fn(Percentile) -> Option<String>) -> Vec<Mark> {
    let marks = Percentile::ALL.into_iter().filter_map(|at| {
        let doubt = doubt(at);
        let style = Style::hollow_if(doubt.is_some());
        Some(mark(at.quantile(), times.at(at)?, style, doubt.as_deref()))
    });
    marks.collect()
}

fn pooled(workload: &Workload, cell: &Cell) -> Vec<Mark> {
    let histogram = cell.pooled(|all| Some(&all.latency));
    let is_sampled = |quantile: f64| histogram.len() as f64 * (1.0 - quantile) >= BEYOND;
    let mut marks = named(&cell.summary.latency_us, |at| {
        let reason = if cell.summary.machine_tail.is_some_and(|from| at >= from) {
            Some("set by the machine's stalls")
        } else {
            (!is_sampled(at.quantile())).then_some("few requests were slower")
        };
        captions::doubt(workload, cell).or(reason.map(str::to_owned))
    });
    let bends = BENDS.into_iter().filter(|&quantile| is_sampled(quantile));
    marks
        .extend(bends.filter_map(|at| Some(mark(at, histogram.micros_at(at)?, Style::Bare, None))));
    marks.sort_by(|a, b| a.x.total_cmp(&b.x));
    marks
}

/// Two charts on the same axes: a typical window, where the run has that, and all requests.
pub fn percentiles(entries: &Entries<'_>, workload: &Workload, cells: &[&Cell]) -> Markup {
    let lines = |marks: &dyn Fn(&Cell) -> Vec<Mark>| -> Vec<Series> {
        let lines = cells
            .iter()
            .map(|cell| entries.series(&cell.model, marks(cell)));
        lines.filter(|line| !line.marks.is_empty()).collect()
    };
    let typical = lines(&|cell| {
        named(&cell.summary.typical_us, |_| {
            captions::doubt(workload, cell)
        })
    });
    let all = lines(&|cell| pooled(workload, cell));
    // Alone, a chart may close in on the entries that are not hidden.
    let shared = |of: fn(&Mark) -> Option<f64>| {
        let marks = typical.iter().chain(&all).flat_map(|line| &line.marks);
        let values = marks.filter_map(of).filter(|_| !typical.is_empty());
        let ends = [values.clone().reduce(f64::min), values.reduce(f64::max)];
        ends.into_iter().flatten().collect::<Vec<_>>()
    };
    let (across, up) = (shared(|mark| Some(mark.x)), shared(|mark| mark.y));
    let caveat = match (workload.open_loop, &workload.slo) {
        (false, _) => captions::CLOSED_LOOP,
        (true, Some(_)) => caveats::OWN_RATES,
        (true, None) => "",
    };
    let draw = |title: &str, note: &str, series| {
        let stops = [0.5, 0.9, 0.99, 0.999, 0.9999, 0.99999, 0.999999];
        let stops = stops
            .map(|quantile| (nines(quantile), percent(quantile)))
            .into();
        let chart = Chart {
            title: title.to_owned(),
            note: format!(
                "{note} A hollow mark is not the server's own, or rests on few requests. {caveat}"
            ),
            kind: Kind::Lines {
                y: Axis {
                    includes: up.clone(),
                    ..Axis::new("time to reply", Scale::Time)
                },
            },
            x: Axis {
                includes: across.clone(),
                ..Axis::new(
                    "share of requests answered within that time",
                    Scale::Stops { stops },
                )
            },
            series,
            ..Chart::default()
        };
        chart.of_point(workload)
    };
    html! {
        (draw("Latency in a typical short run of requests", "It leaves out what is rare: the machine's stalls, and a server's own pauses.", typical))
        (draw("Latency overall", "All requests of all rounds, so one stall can make a tail.", all))
    }
}

/// The rounds end to end, if any lasted several seconds.
pub fn seconds(entries: &Entries<'_>, workload: &Workload, cells: &[&Cell]) -> Markup {
    let length = |round: &Round| round.measurement.tally.replies_per_second.len();
    let rounds = cells.iter().flat_map(|cell| &cell.rounds);
    let Some(longest @ 2..) = rounds.map(length).max() else {
        return html! {};
    };
    let of_round = |(index, round): (usize, &Round)| {
        let counts = round.measurement.tally.replies_per_second.iter().zip(1..);
        let marks = counts.map(|(&count, second)| Mark {
            x: (index * longest + second) as f64,
            y: Some(count as f64),
            topic: format!("round {}, second {second}", index + 1),
            text: count.to_string(),
            ..Mark::default()
        });
        let gap = Mark {
            x: ((index + 1) * longest) as f64,
            ..Mark::default()
        };
        marks.chain([gap]).collect::<Vec<_>>()
    };
    let line = |cell: &&Cell| {
        entries.series(
            &cell.model,
            cell.rounds.iter().enumerate().flat_map(of_round),
        )
    };
    let chart = Chart {
        title: "Replies in each second".to_owned(),
        note: "The rounds are laid end to end, with a gap between them. The entries took turns: \
               they did not run at once."
            .to_owned(),
        kind: Kind::Lines {
            y: Axis::new("replies a second", Scale::of(Unit::PerSecond)),
        },
        x: Axis::new("measured seconds", Scale::of(Unit::Number)),
        series: cells.iter().map(line).collect(),
        ..Chart::default()
    };
    chart.of_point(workload)
}
