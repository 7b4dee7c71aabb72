//! Figures as people read them.

use ioduel_results::{Interval, Pauses, Unit};
use ioduel_sys::units::Size;
use serde_json::Value;

/// What was not measured. Never 0.
pub const MISSING: &str = "-";

/// From this ratio on, a multiple is easier to read than a percentage.
const MANY_TIMES: f64 = 3.0;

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

/// `80.1k/s (75.0k/s to 85.2k/s)`
pub fn bounded(interval: Interval, unit: Unit) -> String {
    value(interval.value, unit) + &range(interval, |bound| value(bound, unit))
}

/// `8%`, for a share of 0.08. It is never rounded to none or to all.
pub fn share(share: f64) -> String {
    let percent = share.abs() * 100.0;
    let decimals = match percent.min((100.0 - percent).abs()) {
        gap if percent >= 100.0 || !(0.005..0.95).contains(&gap) => 0,
        0.095.. => 1,
        _ => 2,
    };
    format!("{percent:.decimals$}%")
}

/// `+8%`, `-8%` or `11.3x`
pub fn percent(ratio: f64) -> String {
    if ratio >= MANY_TIMES {
        times(ratio)
    } else {
        signed(ratio)
    }
}

fn signed(ratio: f64) -> String {
    match share(ratio - 1.0) {
        none if none == "0%" => none,
        share => format!("{}{share}", if ratio < 1.0 { '-' } else { '+' }),
    }
}

/// `+8% (+1% to +15%)`
pub fn change(ratio: Interval) -> String {
    percent(ratio.value) + &signed_range(ratio)
}

/// ` (-1% to +15%)`
pub fn signed_range(ratio: Interval) -> String {
    range(ratio, if is_many_times(ratio) { times } else { signed })
}

/// For a ratio that is clear of 1, whose direction is given in words: `8%` and ` (1% to 15%)`.
pub fn unsigned(ratio: Interval) -> (String, String) {
    if is_many_times(ratio) {
        return (times(ratio.value), range(ratio, times));
    }
    let nearest_first = if ratio.value < 1.0 {
        Interval {
            low: ratio.high,
            high: ratio.low,
            ..ratio
        }
    } else {
        ratio
    };
    let distance = |ratio: f64| share(ratio - 1.0);
    (distance(ratio.value), range(nearest_first, distance))
}

pub fn is_many_times(ratio: Interval) -> bool {
    ratio.value >= MANY_TIMES
}

fn times(ratio: f64) -> String {
    let decimals = usize::from(ratio < 99.95);
    format!("{ratio:.decimals$}x")
}

/// The one notation for certainty. One round gives no bounds, and two may give absurd ones.
fn range(interval: Interval, bound: impl Fn(f64) -> String) -> String {
    match interval.bounds() {
        Some((low, high)) if low.max(high) > 20.0 * interval.value => " (very wide)".to_owned(),
        Some((low, high)) => format!(" ({} to {})", bound(low), bound(high)),
        None => String::new(),
    }
}

/// A server's words and a user's labels must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// `20.1ms every 1.00s`
pub(crate) fn pauses(pauses: Pauses) -> String {
    let [length, period] =
        [pauses.micros, 1e6 / pauses.per_second].map(|micros| value(micros, Unit::Micros));
    format!("{length} every {period}")
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A swept key's value, as it would be typed.
pub fn setting(key: &str, value: &Value) -> String {
    match (key, value) {
        ("bytes", _) if let Some(bytes) = value.as_u64() => Size(bytes).to_string(),
        ("sleep", _) if let Some(millis) = value.as_u64() => format!("{millis}ms"),
        ("delay", _) if let Some(micros) = value.as_u64() => format!("{micros}µs"),
        ("sleep" | "syscall-tax", Value::String(time)) => time.replace("us", "µs"),
        ("of-peak", _) if let Some(share) = value.as_f64() => format!("{share}%"),
        (_, Value::String(text)) => text.clone(),
        _ => value.to_string(),
    }
}

/// `a`, `a and b`, `a, b and c`
pub fn list(items: &[impl AsRef<str>]) -> String {
    let items: Vec<_> = items.iter().map(AsRef::as_ref).collect();
    match items.as_slice() {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// The different items, of which a few are named and the rest counted: `a, b, c and 4 more`.
pub fn few(items: impl IntoIterator<Item = impl ToString>) -> String {
    const NAMED: usize = 3;
    let mut items = distinct(items.into_iter().map(|item| item.to_string()));
    if items.len() > NAMED + 1 {
        let rest = items.split_off(NAMED);
        items.push(format!("{} more", rest.len()));
    }
    list(&items)
}

/// In the order of their first appearance.
pub(crate) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for item in items {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
    distinct
}

/// On one line, and without its middle if that is long: a failure's cause is at one end or the other.
pub(crate) fn shortened(text: &str) -> String {
    const END: usize = 120;
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let letters: Vec<_> = line.trim_end_matches(['.', ':']).chars().collect();
    match letters.len().checked_sub(END).filter(|&tail| tail > END) {
        Some(tail) => letters[..END]
            .iter()
            .chain(&['…'])
            .chain(&letters[tail..])
            .collect(),
        None => letters.into_iter().collect(),
    }
}

pub(crate) fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ratio(value: f64, low: f64, high: f64) -> Interval {
        Interval {
            value,
            low: Some(low),
            high: Some(high),
        }
    }

    #[test]
    fn a_share_is_never_rounded_to_none_or_all() {
        assert_eq!(
            [0.08, 0.004, 0.0004, 0.996, 0.9996, 1.004, 0.0].map(share),
            ["8%", "0.4%", "0.04%", "99.6%", "99.96%", "100%", "0%"]
        );
    }

    #[test]
    fn a_range_keeps_the_unit_of_its_value() {
        assert_eq!(change(ratio(1.08, 0.99, 1.15)), "+8% (-1% to +15%)");
        assert_eq!(change(ratio(3.2, 2.5, 12.0)), "3.2x (2.5x to 12.0x)");
        assert_eq!(change(ratio(1.0, 0.001, 1000.0)), "0% (very wide)");
        let (amount, range) = unsigned(ratio(0.8, 0.75, 0.85));
        assert_eq!(amount + &range, "20% (15% to 25%)");
    }
}
