//! A load curve in absolute units: CPU and latency against the rate, and the percentiles at one rate.

use ioduel_results::{
    CellView, Metric, Percentile, PointId, PointView, Times, Unit, format, naming,
};

use super::frame::Chart;
use super::latency;
use super::lines::{Lines, Mark, Shape};
use super::looks::Look;
use super::scale::Kind;
use super::view::View;
use crate::details;

pub fn charts(view: &View<'_>, ids: &[PointId]) -> Vec<Chart> {
    let points: Vec<_> = ids.iter().map(|&id| view.results.point(id)).collect();
    let middle = details::middle_load(&points);
    let percentiles =
        middle.and_then(|point| latency::percentiles(view, point, &details::main_times(point)));
    let charts = [
        ("cpu-by-load", cpu(view, &points)),
        ("latency-by-load", tail(view, &points)),
        ("percentiles", percentiles),
    ];
    let named = charts.into_iter().filter_map(|(name, chart)| {
        let name = name.to_owned();
        Some(Chart { name, ..chart? })
    });
    named.collect()
}

/// A line for each entry, through the points at which it kept up.
fn lines(
    view: &View<'_>,
    points: &[PointView<'_>],
    mark: impl Fn(CellView<'_>) -> Option<Mark>,
) -> Vec<(Look, Vec<Option<Mark>>)> {
    let line = |look: &Look| {
        let entries = points.iter().filter_map(|point| point.cell(&look.label));
        let sound = entries.filter(|entry| entry.cell.is_running() && !entry.is_overloaded());
        (look.clone(), by_rate(sound.filter_map(&mark)))
    };
    view.looks.iter().map(line).collect()
}

fn by_rate(marks: impl Iterator<Item = Mark>) -> Vec<Option<Mark>> {
    let mut marks: Vec<_> = marks.collect();
    marks.sort_by(|a, b| a.x.total_cmp(&b.x));
    marks.into_iter().map(Some).collect()
}

fn mark(rate: f64, micros: f64) -> Mark {
    let time = format::value(micros, Unit::Micros);
    Mark {
        x: rate,
        value: micros,
        text: format!("{time} at {}", naming::requests_per_second(rate as u64)),
        ..Mark::default()
    }
}

/// A sentence that names the entries whose lines lack a point for being overloaded.
fn overloaded(points: &[PointView<'_>]) -> String {
    let entries = points.iter().flat_map(|point| point.cells());
    let labels = format::few((entries.filter(|entry| entry.is_overloaded())).map(CellView::label));
    if labels.is_empty() {
        return labels;
    }
    format!(" The rates at which an entry was overloaded are left out: see {labels}.")
}

fn cpu(view: &View<'_>, points: &[PointView<'_>]) -> Option<Chart> {
    let mut note = "Lower is better. A whisker is the 95% confidence interval.".to_owned();
    if points.iter().any(|point| !point.workload.open_loop) {
        note += " A square is full load, at the throughput that the entry reached in closed loop.";
    }
    let lines = lines(view, points, |entry| {
        let cpu = entry.summary.figure(&Metric::Cpu)?;
        let (rate, shape) = match entry.point.record.offered_rate {
            Some(rate) => (rate as f64, Shape::Dot),
            None => (entry.summary.rate?.value, Shape::Square),
        };
        Some(Mark {
            bounds: cpu.bounds(),
            shape,
            ..mark(rate, cpu.value)
        })
    });
    let chart = Lines {
        caption: view.caption(
            &format!("CPU per request against load {}", naming::series(points[0])),
            naming::shared_workload(points),
            &(note + &overloaded(points)),
        ),
        kind: Kind::Linear(Unit::Micros),
        across: "requests per second".to_owned(),
        stops: None,
        lines,
    };
    chart.draw()
}

fn tail(view: &View<'_>, all: &[PointView<'_>]) -> Option<Chart> {
    const AT: Percentile = Percentile::P99;
    let mut points = all.to_vec();
    points.retain(|point| point.record.offered_rate.is_some());
    let times = details::main_times(*points.first()?);
    let at_rate = |point: PointView<'_>, micros: Option<f64>| {
        Some(mark(point.record.offered_rate? as f64, micros?))
    };
    let mut lines = lines(view, &points, |entry| {
        at_rate(entry.point, entry.summary.distribution(&times)?.at(AT))
    });
    let floors = (points.iter())
        .filter_map(|&point| at_rate(point, point.analysis.floor_us.as_ref()?.at(AT)));
    lines.push((Look::floor(), by_rate(floors)));

    let mut pooled = points.clone();
    pooled.retain(|point| point.analysis.undisturbed_share.is_none());
    let (metric, basis) = match times {
        Times::Undisturbed if pooled.is_empty() => (
            Metric::pooled(AT),
            "Only the turns that the machine did not disturb count.".to_owned(),
        ),
        Times::Undisturbed if pooled.len() < points.len() => {
            let place = naming::columns(&pooled);
            let basis = format!(
                "Only the turns that the machine did not disturb count, but all turns {place}."
            );
            (Metric::pooled(AT), basis)
        }
        Times::Undisturbed => (
            Metric::pooled(AT),
            "All turns count, stalls included.".to_owned(),
        ),
        times => (
            Metric::Latency(times, AT),
            "All turns count, stalls included.".to_owned(),
        ),
    };
    let chart = Lines {
        caption: view.caption(
            &format!("{} against load {}", metric.label(), naming::series(all[0])),
            naming::shared_workload(all),
            &format!(
                "Lower is better. The scale is logarithmic. {basis}{}",
                overloaded(all)
            ),
        ),
        kind: Kind::Time,
        across: "requests per second".to_owned(),
        stops: None,
        lines,
    };
    chart.draw()
}
