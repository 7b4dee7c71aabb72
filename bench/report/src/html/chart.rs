//! What all charts share: their frame, their axes, and text that plotly leaves alone.

use ioduel_results::{Cell, Limit, Unit, Workload};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::blocks;
use crate::describe::heading;
use crate::{answer, caveats, format};

pub struct Chart {
    pub title: String,
    /// How to read it. A saved chart keeps this, as it travels without the page.
    pub note: String,
    pub traces: Vec<Value>,
    pub layout: Value,
}

impl Chart {
    pub fn of_point(self, workload: &Workload) -> Markup {
        self.draw(&heading(workload), workload)
    }

    pub fn draw(self, subject: &str, workload: &Workload) -> Markup {
        let warning = answer::unanswerable(workload).unwrap_or_default();
        let note = format!("{} {warning}", self.note);
        html! {
            @if !self.traces.is_empty() {
                figure.chart {
                    figcaption { b { (self.title) } button { "Save as SVG" } }
                    div.plot {}
                    p.note { (note) }
                    (blocks::data(&json!({
                        "title": self.title,
                        "subject": subject,
                        "note": note,
                        "traces": self.traces,
                        "layout": self.layout,
                    })))
                }
            }
        }
    }
}

/// Text for plotly, which reads tags and entities in every label.
pub fn wrapped(text: &str, width: usize) -> String {
    let lines = textwrap::wrap(text, width).into_iter();
    let lines: Vec<_> = lines
        .map(|line| {
            line.replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
        })
        .collect();
    lines.join("<br>")
}

pub fn hover(text: &str) -> String {
    wrapped(text, 40)
}

/// Why a cell's figures are not simply the server's own.
pub fn doubt(workload: &Workload, cell: &Cell) -> Option<String> {
    match cell.summary.limited_by {
        _ if !cell.summary.faults.is_empty() => {
            Some(format!("it had {}", format::list(&cell.summary.faults)))
        }
        Some(Limit::Load) => Some("the load generator limited it".to_owned()),
        Some(Limit::Both) => Some("the load generator was at its limit too".to_owned()),
        limit if workload.offered_rate.is_some() && limit != Some(Limit::Rate) => {
            Some("it missed the offered rate".to_owned())
        }
        _ if caveats::is_saturated(cell) => {
            Some("it needed all its CPU for the offered rate".to_owned())
        }
        _ => None,
    }
}

/// The least and the greatest.
pub fn extent(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    values
        .into_iter()
        .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| {
            (low.min(value), high.max(value))
        })
}

pub fn log_axis(title: &str, (low, high): (f64, f64), label: impl Fn(f64) -> String) -> Value {
    let pad = (high / low).powf(0.04).max(1.15);
    let (low, high) = (low / pad, high * pad);
    let steps: &[f64] = match high / low {
        ..2.5 => &[1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0],
        ..8.0 => &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0],
        ..500.0 => &[1.0, 2.0, 5.0],
        _ => &[1.0],
    };
    let round = (-6..12).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
    // The highest mark gets a tick above it, unless that is far.
    let above = round.clone().find(|&tick| tick * pad >= high);
    let high = above
        .filter(|&tick| tick < 1.5 * high)
        .map_or(high, |tick| high.max(1.02 * tick));
    let ticks: Vec<_> = round.filter(|tick| (low..=high).contains(tick)).collect();
    json!({
        "type": "log",
        "title": {"text": wrapped(&format!("{title} (log scale)"), 44)},
        "range": [low.log10(), high.log10()],
        "ticktext": ticks.iter().map(|&tick| label(tick)).collect::<Vec<_>>(),
        "tickvals": ticks,
    })
}

pub fn time_axis(title: &str, extent: (f64, f64)) -> Value {
    log_axis(title, extent, |tick| format::value(tick, Unit::Micros))
}

/// It takes in zero, so that lengths can be compared.
pub fn linear_axis(title: &str, unit: Unit) -> Value {
    let suffix = match unit {
        Unit::PerSecond => "/s",
        Unit::Micros => "µs",
        Unit::Bytes => "B",
        Unit::Percent => "%",
        Unit::Number => "",
    };
    json!({
        "type": "linear",
        "title": {"text": wrapped(title, 44)},
        "rangemode": "tozero",
        "tickformat": if matches!(unit, Unit::PerSecond | Unit::Bytes) { "~s" } else { ",~f" },
        "ticksuffix": suffix,
    })
}

/// For charts with a row per entry, from the top down.
pub fn row_axis() -> Value {
    json!({"type": "category", "autorange": "reversed", "showgrid": false})
}

/// Whiskers, from how far each reaches below and above its mark.
pub fn whiskers(trace: &Value, reaches: impl IntoIterator<Item = Option<(f64, f64)>>) -> Value {
    let (below, above): (Vec<_>, Vec<_>) = reaches.into_iter().map(Option::unzip).unzip();
    json!({"array": above, "arrayminus": below, "color": trace["line"]["color"], "thickness": 1.2, "width": 4})
}
