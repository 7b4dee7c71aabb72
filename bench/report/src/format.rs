//! Figures as people read them.

use ioduel_results::{Interval, Pauses, Unit};
use ioduel_sys::units::{Size, Span};
use serde_json::Value;

/// Stands for a figure that was not measured, which is never shown as 0.
pub const MISSING: &str = "-";

/// From this ratio on, a multiple is easier to read than a percentage.
const MANY_TIMES: f64 = 3.0;

/// In place of the bounds that two or three rounds may give, which would be absurd.
const VERY_WIDE: &str = " (very wide)";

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

/// For a sentence: two significant digits, as in `7.6µs` and `140k/s`.
pub fn rough(figure: f64, unit: Unit) -> String {
    let text = value(figure, unit);
    let end = text
        .find(|c: char| !c.is_ascii_digit() && !".-".contains(c))
        .unwrap_or(text.len());
    let Ok(number) = text[..end].parse::<f64>() else {
        return text;
    };
    match number.abs() {
        ..0.995 => text,
        ..9.95 => format!("{number:.1}{}", &text[end..]),
        ..99.5 => format!("{number:.0}{}", &text[end..]),
        _ => format!("{}{}", (number / 10.0).round() * 10.0, &text[end..]),
    }
}

/// `80.1k/s (75.0k/s to 85.2k/s)`
pub fn bounded(interval: Interval, unit: Unit) -> String {
    let range = match interval.bounds() {
        Some((_, high)) if high > 20.0 * interval.value => VERY_WIDE.to_owned(),
        Some((low, high)) => format!(" ({} to {})", value(low, unit), value(high, unit)),
        None => String::new(),
    };
    value(interval.value, unit) + &range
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

/// A signed share, where `+` is better: `+8%`, `-30%` or `-11x`.
pub fn gain(share: f64) -> String {
    signed(share, 1.0, f64::round)
}

/// A signed share in whole `step`s of a percent, or as a multiple if it is large.
fn signed(share: f64, step: f64, round: fn(f64) -> f64) -> String {
    let percent = round(share * 100.0 / step) * step;
    let sign = if share < 0.0 { '-' } else { '+' };
    match percent.abs() {
        0.0 => "0%".to_owned(),
        _ if 1.0 + share.abs() >= MANY_TIMES => format!("{sign}{}", times(1.0 + share.abs())),
        size => format!("{sign}{size}%"),
    }
}

/// The step, in percent, to which an interval of shares is rounded. The wider it is, the less a
/// last digit would mean.
fn step(shares: Interval) -> f64 {
    match shares
        .bounds()
        .map_or(0.0, |(low, high)| (high - low).abs())
    {
        ..0.2 => 1.0,
        ..0.5 => 5.0,
        _ => 10.0,
    }
}

/// ` (-1% to +15%)`, for signed shares. Coarse bounds are rounded outwards.
pub fn signed_range(shares: Interval) -> String {
    match (shares.bounds(), step(shares)) {
        (None, _) => String::new(),
        (Some((low, high)), _) if high - low > 20.0 * (1.0 + shares.value.abs()) => {
            VERY_WIDE.to_owned()
        }
        (Some((low, high)), 1.0) => format!(" ({} to {})", gain(low), gain(high)),
        (Some((low, high)), step) => format!(
            " ({} to {})",
            signed(low, step, f64::floor),
            signed(high, step, f64::ceil)
        ),
    }
}

/// For a ratio that is clear of 1, whose direction is given in words: `8%` and ` (1% to 15%)`, or
/// `4.2x` and ` (3.9x to 4.6x)`.
pub fn unsigned(ratio: Interval) -> (String, String) {
    let range = |words: Option<(String, String)>| match words {
        _ if ratio.reach().is_some_and(|reach| reach > 19.0) => VERY_WIDE.to_owned(),
        Some((near, far)) => format!(" ({near} to {far})"),
        None => String::new(),
    };
    if is_many_times(ratio) {
        let bounds = ratio.bounds().map(|(low, high)| (times(low), times(high)));
        return (times(ratio.value), range(bounds));
    }
    let step = step(ratio);
    // A fall is never rounded to all of the figure, nor a gap to less than its nearer bound.
    let most = if ratio.value < 1.0 { 99.0 } else { f64::MAX };
    let percent = |ratio: f64, round: fn(f64) -> f64| {
        let exact = (ratio - 1.0).abs() * 100.0;
        let coarse = round(exact / step) * step;
        let is_fine = step == 1.0 || exact < step || coarse > most;
        format!(
            "{}%",
            if is_fine {
                exact.round().min(most)
            } else {
                coarse
            }
        )
    };
    let bounds = ratio.bounds().map(|(low, high)| {
        let (near, far) = if ratio.value < 1.0 {
            (high, low)
        } else {
            (low, high)
        };
        (percent(near, f64::floor), percent(far, f64::ceil))
    });
    (percent(ratio.value, f64::round), range(bounds))
}

pub fn is_many_times(ratio: Interval) -> bool {
    ratio.value >= MANY_TIMES
}

/// `4.2x`, `11x`
pub fn times(ratio: f64) -> String {
    let decimals = usize::from(ratio < 9.95);
    format!("{ratio:.decimals$}x")
}

/// Replaces control characters with spaces, so that a server's output or a user's label cannot
/// steer the terminal.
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
        ("bytes" | "block-size", _) if let Some(bytes @ ..1024) = value.as_u64() => {
            format!("{bytes}B")
        }
        ("bytes" | "block-size", _) if let Some(bytes) = value.as_u64() => Size(bytes).to_string(),
        ("sleep", _) if let Some(millis) = value.as_u64() => format!("{millis}ms"),
        ("delay", _) if let Some(micros) = value.as_u64() => format!("{micros}µs"),
        ("syscall-tax", Value::String(time)) if let Ok(Span(time)) = time.parse() => {
            format!("{}µs", time.as_nanos() as f64 / 1000.0)
        }
        ("sleep", Value::String(time)) => time.replace("us", "µs"),
        ("of-peak", _) if let Some(share) = value.as_f64() => format!("{share}%"),
        (_, Value::String(text)) => text.clone(),
        _ => value.to_string(),
    }
}

/// `a`, `a and b`, `a, b and c`
pub fn list(items: &[impl AsRef<str>]) -> String {
    joined(items, "and")
}

/// `a, b or c`, where `word` is `or`.
pub(crate) fn joined(items: &[impl AsRef<str>], word: &str) -> String {
    let items: Vec<_> = items.iter().map(AsRef::as_ref).collect();
    match items.as_slice() {
        [most @ .., last] if !most.is_empty() => format!("{} {word} {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// The different items, of which a few are named and the rest counted: `a, b, c and 4 more`.
pub fn few(items: impl IntoIterator<Item = impl ToString>) -> String {
    few_joined(items, "and")
}

/// `a, b, c or 4 more`, where `word` is `or`.
pub(crate) fn few_joined(items: impl IntoIterator<Item = impl ToString>, word: &str) -> String {
    const NAMED: usize = 3;
    let mut items = distinct(items.into_iter().map(|item| item.to_string()));
    if items.len() > NAMED + 1 {
        let rest = items.split_off(NAMED);
        items.push(format!("{} more", rest.len()));
    }
    joined(&items, word)
}

/// The different items, in the order of their first appearance.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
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
    fn a_gap_is_rounded_to_what_its_interval_supports() {
        let words = |value, low, high| {
            let (amount, range) = unsigned(ratio(value, low, high));
            amount + &range
        };
        assert_eq!(words(0.8, 0.75, 0.85), "20% (15% to 25%)");
        assert_eq!(words(1.093, 1.0006, 1.19), "9% (0% to 19%)");
        assert_eq!(words(1.37, 1.23, 1.52), "35% (20% to 55%)");
        assert_eq!(words(0.002, 0.001, 0.004), "99% (99% to 99%)");
        assert_eq!(words(3.24, 2.5, 12.3), "3.2x (2.5x to 12x)");
        assert_eq!(words(1.5, 0.001, 1000.0), "50% (very wide)");
    }

    #[test]
    fn a_signed_range_holds_its_bounds() {
        assert_eq!(signed_range(ratio(0.08, -0.012, 0.15)), " (-1% to +15%)");
        assert_eq!(signed_range(ratio(0.02, -0.12, 0.17)), " (-15% to +20%)");
        assert_eq!([gain(-10.3), gain(0.001)], ["-11x", "0%"]);
    }

    #[test]
    fn a_sentence_gets_two_digits() {
        let micros = [0.22, 7.64, 15.9, 163.0, 21_400.0].map(|micros| rough(micros, Unit::Micros));
        assert_eq!(micros, ["0.22µs", "7.6µs", "16µs", "160µs", "21ms"]);
    }
}
