//! Charts with a line for each entry.

use ioduel_results::{ALPHA, Cell, Interval, Metric, Results, Round, Unit, Workload};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::chart::{self, Chart, hover, wrapped};
use super::palette::Palette;
use crate::{caveats, format, sweep, tables};

const CLOSED_LOOP: &str =
    "Closed loop: a slow server is sent less, so these times are not those of a given load.";

/// Without a `y`, the line has a gap.
#[derive(Default)]
struct Mark {
    x: f64,
    y: Option<f64>,
    bounds: Option<(f64, f64)>,
    hollow: bool,
    text: String,
}

fn line(palette: &Palette<'_>, model: &str, marks: &[Mark]) -> Option<Value> {
    let mut trace = palette.trace(model, marks.iter().map(|mark| mark.hollow));
    trace["x"] = marks.iter().map(|mark| mark.x).collect();
    trace["y"] = marks.iter().map(|mark| mark.y).collect();
    trace["hovertext"] = marks
        .iter()
        .map(|mark| hover(&format!("{model}\n{}", mark.text)))
        .collect();
    if marks.iter().any(|mark| mark.bounds.is_some()) {
        let reach = |mark: &Mark| {
            mark.y
                .zip(mark.bounds)
                .map(|(y, (low, high))| (y - low, high - y))
        };
        trace["error_y"] = chart::whiskers(&trace, marks.iter().map(reach));
    }
    marks.iter().any(|mark| mark.y.is_some()).then_some(trace)
}

fn extent(traces: &[Value], axis: &str) -> (f64, f64) {
    let values = traces
        .iter()
        .filter_map(|trace| trace[axis].as_array())
        .flatten();
    chart::extent(values.filter_map(Value::as_f64))
}

/// The share of requests that leaves one in 10^`nines` beyond it.
fn percentile(nines: f64) -> String {
    let (percent, decimals) = (
        100.0 * (1.0 - 10f64.powf(-nines)),
        (nines.ceil() as usize).saturating_sub(1),
    );
    let digits = format!("{percent:.decimals$}");
    format!("{}%", digits.parse().unwrap_or(percent))
}

pub fn percentiles(palette: &Palette<'_>, workload: &Workload, cells: &[&Cell]) -> Markup {
    let curve = |cell: &&Cell| {
        let histogram = cell.pooled(|all| Some(&all.latency));
        let last = (histogram.len() as f64 / 10.0).log10();
        let mark = |nines: f64| {
            let y = histogram.micros_at(1.0 - 10f64.powf(-nines));
            let text = format!(
                "{} within {}",
                percentile(nines),
                format::optional(y, Unit::Micros)
            );
            Mark {
                x: nines,
                y,
                text,
                ..Mark::default()
            }
        };
        let steps = (1..)
            .map(|step| f64::from(step) / 10.0)
            .take_while(|nines| *nines <= last);
        let mut trace = line(palette, &cell.model, &steps.map(mark).collect::<Vec<_>>())?;
        trace["marker"]["maxdisplayed"] = json!(5);
        Some(trace)
    };
    let traces: Vec<_> = cells.iter().filter_map(curve).collect();
    let doubts = cells
        .iter()
        .filter(|cell| chart::doubt(workload, cell).is_some());
    let doubts: Vec<_> = doubts.map(|cell| cell.model.clone()).collect();
    let mut note = "All rounds pooled, so one stall can make a tail. A line ends where ten requests lie beyond it.".to_owned();
    if !workload.open_loop {
        note += &format!(" {CLOSED_LOOP}");
    } else if workload.slo.is_some() {
        note += &format!(" {}", caveats::OWN_RATES);
    } else if !doubts.is_empty() {
        note += &format!(
            " Had faults, or was at its limit: {}.",
            format::list(&doubts)
        );
    }
    let ticks = [2f64.log10(), 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];
    let layout = json!({
        "xaxis": {"title": {"text": "percentile"}, "tickvals": ticks, "ticktext": ticks.map(percentile), "zeroline": false},
        "yaxis": chart::time_axis("latency", extent(&traces, "y")),
    });
    Chart {
        title: "Latency by percentile".to_owned(),
        note,
        traces,
        layout,
    }
    .of_point(workload)
}

/// The rounds end to end, if any lasted several seconds.
pub fn seconds(palette: &Palette<'_>, workload: &Workload, cells: &[&Cell]) -> Markup {
    let length = |round: &Round| round.measurement.tally.replies_per_second.len();
    let longest = cells
        .iter()
        .flat_map(|cell| &cell.rounds)
        .map(length)
        .max()
        .unwrap_or(0);
    if longest < 2 {
        return html! {};
    }
    let curve = |cell: &&Cell| {
        let mut marks = Vec::new();
        for (index, round) in cell.rounds.iter().enumerate() {
            let counts = round.measurement.tally.replies_per_second.iter().zip(1..);
            marks.extend(counts.map(|(&count, second)| Mark {
                x: (index * longest + second) as f64,
                y: Some(count as f64),
                text: format!("round {}, second {second}: {count} replies", index + 1),
                ..Mark::default()
            }));
            marks.push(Mark {
                x: ((index + 1) * longest) as f64,
                ..Mark::default()
            });
        }
        line(palette, &cell.model, &marks)
    };
    let chart = Chart {
        title: "Replies in each second".to_owned(),
        note: "The rounds are laid end to end, with a gap between them. The entries took turns: they did not run at once.".to_owned(),
        traces: cells.iter().filter_map(curve).collect(),
        layout: json!({
            "xaxis": chart::linear_axis("measured seconds", Unit::Number),
            "yaxis": chart::linear_axis("replies", Unit::PerSecond),
        }),
    };
    chart.of_point(workload)
}

pub fn sweeps_load(series: &[&Workload]) -> bool {
    matches!(sweep::axis(series[0]), "rate" | "of-peak")
        && series
            .iter()
            .all(|workload| workload.offered_rate.is_some())
}

/// One metric across a sweep.
pub fn across(
    results: &Results,
    palette: &Palette<'_>,
    series: &[&Workload],
    metric: &Metric,
) -> Markup {
    let (by_load, axis) = (sweeps_load(series), sweep::axis_name(series[0]));
    let curve = |model| {
        let mark = |(index, workload): (usize, &&Workload)| {
            let x = workload
                .offered_rate
                .filter(|_| by_load)
                .map_or(index as f64, |rate| rate as f64);
            let Some(cell) = results.cell(workload, model) else {
                return Mark {
                    x,
                    ..Mark::default()
                };
            };
            let doubt = chart::doubt(workload, cell).or_else(|| metric.objection(workload, cell));
            Mark {
                x,
                y: metric.mean(workload, cell),
                bounds: Interval::of(&metric.values(workload, cell), ALPHA)
                    .and_then(Interval::bounds),
                hollow: doubt.is_some(),
                text: format!(
                    "{axis} {}: {}{}",
                    sweep::place(workload),
                    tables::figure(metric, workload, cell),
                    doubt.map_or_else(String::new, |doubt| format!("\n{doubt}")),
                ),
            }
        };
        let mut marks: Vec<_> = series.iter().enumerate().map(mark).collect();
        marks.sort_by(|a, b| a.x.total_cmp(&b.x));
        line(palette, model, &marks)
    };
    let traces: Vec<_> = palette.models().filter_map(curve).collect();
    // The marks set the range: an interval from few rounds would crush them.
    let (label, (least, most)) = (metric.label(), extent(&traces, "y"));
    let yaxis = if metric.percentile().is_some() && least > 0.0 {
        chart::time_axis(&label, (least, most))
    } else {
        let mut yaxis = chart::linear_axis(&label, metric.unit());
        if most > 0.0 {
            yaxis["range"] = json!([least.min(0.0) * 1.2, most * 1.2]);
        }
        yaxis
    };
    let xaxis = if by_load {
        chart::linear_axis("offered load", Unit::PerSecond)
    } else {
        json!({
            "title": {"text": wrapped(&format!("{axis} (not to scale)"), 44)},
            "tickvals": Vec::from_iter(0..series.len()),
            "ticktext": series.iter().map(|workload| wrapped(&sweep::place(workload), 16)).collect::<Vec<_>>(),
            "zeroline": false,
        })
    };
    let mut note = "Geometric means of the rounds; whiskers are 95% intervals, and may run off the chart. A hollow mark was \
        limited by the load generator, missed the offered rate or needed all its CPU for it, had faults or cannot be judged."
        .to_owned();
    if metric.percentile().is_some() && !series[0].open_loop {
        note += &format!(" {CLOSED_LOOP}");
    }
    let chart = Chart {
        title: format!(
            "{label} against {}",
            if by_load { "offered load" } else { axis }
        ),
        note,
        traces,
        layout: json!({"xaxis": xaxis, "yaxis": yaxis}),
    };
    chart.draw(&sweep::title(series), series[series.len() - 1])
}
