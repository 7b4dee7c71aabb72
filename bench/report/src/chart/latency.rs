//! How long things took at one point, and how evenly the replies came.

use ioduel_results::{Metric, Percentile, Percentiles, PointView, Times, Unit, format, naming};

use super::frame::Chart;
use super::lines::{Lines, Mark, Shape};
use super::looks::Look;
use super::scale::Kind;
use super::view::View;
use crate::details;

pub fn charts(view: &View<'_>, point: PointView<'_>) -> Vec<Chart> {
    // A mirror's rate and latency follow from the work that was added to it.
    if point.workload.mirror.is_some() {
        return Vec::new();
    }
    let kinds = times_of(point).into_iter();
    let charts = kinds.filter_map(|times| percentiles(view, point, &times));
    charts.chain(seconds(view, point)).collect()
}

/// The times that a point is about: its replies or deliveries, each request of a mix, and any that
/// its scenario asks for. The replies in closed loop only restate the throughput, and are left out.
fn times_of(point: PointView<'_>) -> Vec<Times> {
    let workload = point.workload;
    let measured = (point.cells()).flat_map(|entry| &entry.summary.readings.distributions);
    let requests = (measured.map(|(times, _)| times.clone()))
        .filter(|times| matches!(times, Times::Request(_)));
    let asked =
        (workload.show.iter().chain([&workload.metric])).filter_map(|metric| match metric {
            Metric::Latency(times, _) => Some(times.clone()),
            _ => None,
        });
    let main = (workload.open_loop || workload.subscribers > 0).then(|| details::main_times(point));
    format::distinct(main.into_iter().chain(requests).chain(asked))
}

/// The percentile plot, with every entry on it.
pub fn percentiles(view: &View<'_>, point: PointView<'_>, times: &Times) -> Option<Chart> {
    /// A percentile is hollow if fewer samples than this lie beyond it.
    const FEW: f64 = 10.0;
    let marks = |percentiles: &Percentiles| {
        let marks = Percentile::ALL.into_iter().enumerate().map(|(index, at)| {
            let (micros, beyond) = (
                percentiles.at(at)?,
                percentiles.samples as f64 * (1.0 - at.quantile()),
            );
            Some(Mark {
                x: index as f64,
                value: micros,
                shape: if beyond < FEW && percentiles.samples > 0 {
                    Shape::HollowDot
                } else {
                    Shape::Dot
                },
                text: format!("{} at {at}", format::value(micros, Unit::Micros)),
                ..Mark::default()
            })
        });
        marks.collect()
    };
    let lines = view.looks.iter().filter_map(|look| {
        let entry = point
            .cell(&look.label)
            .filter(|entry| entry.cell.is_running())?;
        let mut look = look.clone();
        look.label += if entry.is_overloaded() {
            " (overloaded)"
        } else {
            ""
        };
        Some((look, marks(entry.summary.distribution(times)?)))
    });
    let floor = (point.analysis.floor_us.as_ref()).filter(|_| *times == Times::Undisturbed);
    let note = format!(
        "Lower is better. The scale is logarithmic. A hollow dot has under {FEW} samples beyond it. {}",
        format::capitalised(
            &details::basis(times, point)
                .map_or_else(String::new, |basis| format!("measured {basis}."))
        ),
    );
    let chart = Lines {
        caption: view.caption(
            &format!(
                "{} {}",
                details::name_of(times, point),
                naming::points(&[point])
            ),
            naming::title(point),
            &note,
        ),
        kind: Kind::Time,
        across: "percentile".to_owned(),
        stops: Some(Percentile::ALL.map(|at| at.to_string()).to_vec()),
        lines: lines
            .chain(floor.map(|floor| (Look::floor(), marks(floor))))
            .collect(),
    };
    chart.draw()
}

/// The replies in each second, with the rounds end to end, if a round lasted several seconds.
fn seconds(view: &View<'_>, point: PointView<'_>) -> Option<Chart> {
    const MOST_STOPS: usize = 120;
    let lengths = point.cells().filter_map(|entry| {
        Some(entry.summary.replies_per_second.len())
            .filter(|&seconds| seconds > entry.cell.rounds.len())
    });
    let seconds = lengths.max()?;
    let step = seconds.div_ceil(MOST_STOPS);
    let line = |look: &Look| {
        let counts = &point.cell(&look.label)?.summary.replies_per_second;
        let marks = counts.chunks(step).enumerate().map(|(index, counts)| {
            let fewest = counts.iter().min()?;
            Some(Mark {
                x: index as f64,
                value: *fewest as f64,
                text: fewest.to_string(),
                ..Mark::default()
            })
        });
        Some((look.clone(), marks.collect()))
    };
    let title = match step {
        1 => "Replies in each second".to_owned(),
        _ => format!("Replies in the slowest of every {step} seconds"),
    };
    let chart = Lines {
        caption: view.caption(
            &format!("{title} {}", naming::points(&[point])),
            naming::title(point),
            "The rounds are laid end to end. The entries took turns: they did not run at once.",
        ),
        kind: Kind::Linear(Unit::PerSecond),
        across: "measured second".to_owned(),
        stops: Some(
            (1..=seconds)
                .step_by(step)
                .map(|second| second.to_string())
                .collect(),
        ),
        lines: view.looks.iter().filter_map(line).collect(),
    };
    chart.draw()
}
