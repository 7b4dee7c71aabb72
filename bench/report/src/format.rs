//! Figures as people read them.

use ioduel_results::{Interval, Unit};
use ioduel_sys::units::Size;
use serde_json::Value;

/// What was not measured. Never 0.
pub const MISSING: &str = "-";

/// Three significant digits.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 => 0,
        size if size < 9.995 => 2,
        size if size < 99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    number(value) + units[unit]
}

pub fn value(value: f64, unit: Unit) -> String {
    match unit {
        Unit::PerSecond => scaled(value, 1000.0, &["/s", "k/s", "M/s"]),
        Unit::Micros => scaled(value, 1000.0, &["µs", "ms", "s"]),
        Unit::Bytes => scaled(value, 1024.0, &["B", "KiB", "MiB", "GiB"]),
        Unit::Number => number(value),
        Unit::Percent => format!("{value:.1}%"),
    }
}

pub fn optional(figure: Option<f64>, unit: Unit) -> String {
    figure.map_or_else(|| MISSING.to_owned(), |figure| value(figure, unit))
}

/// `±3%`, or nothing if there are no bounds. A wide interval is lopsided, so it reads `×/÷1.6`.
pub fn reach(interval: Interval) -> String {
    interval
        .reach()
        .map_or_else(String::new, |reach| match reach * 100.0 {
            percent if percent < 1.0 => format!(" ±{percent:.1}%"),
            percent if percent < 25.0 => format!(" ±{percent:.0}%"),
            percent if percent < 900.0 => format!(" ×/÷{:.1}", 1.0 + reach),
            _ => " (wide)".to_owned(),
        })
}

/// `1.29x (1.25 to 1.33)`
pub fn ratio(interval: Interval) -> String {
    let bounds = interval
        .bounds()
        .filter(|(_, high)| *high < 1e3 * interval.value);
    let bounds = bounds.map_or_else(String::new, |(low, high)| {
        format!(" ({} to {})", number(low), number(high))
    });
    format!("{}x{bounds}", number(interval.value))
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A swept key's value, as it would be typed.
pub fn setting(key: &str, value: &Value) -> String {
    match (key, value) {
        ("bytes", _) if let Some(bytes) = value.as_u64() => Size(bytes).to_string(),
        ("of-peak", _) if let Some(share) = value.as_f64() => format!("{share}%"),
        (_, Value::String(text)) => text.clone(),
        _ => value.to_string(),
    }
}

/// `a`, `a and b`, `a, b and c`
pub fn list(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}
