//! Figures as people read them.

use ioduel_sys::units::{Size, Span};
use serde_json::Value;

use crate::interval::Interval;
use crate::metric::Unit;

/// Stands for a figure that was not measured, which is never shown as 0.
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

/// `80.1k/s (75.0k/s to 85.2k/s)`
pub fn bounded(interval: Interval, unit: Unit) -> String {
    let range = match interval.bounds() {
        Some((_, high)) if high > 20.0 * interval.value => " (very wide)".to_owned(),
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

/// How a ratio is written: as a change in percent, or as a multiple once one figure is twice the
/// other.
#[derive(Clone, Copy)]
struct Notation {
    is_multiple: bool,
    decimals: usize,
}

impl Notation {
    fn of(ratio: Interval) -> Self {
        let value = ratio.value;
        let is_multiple = value >= 2.0 || (value > 0.0 && value <= 0.5);
        let decimals = match value {
            _ if !is_multiple => usize::from(reach(ratio).is_some_and(|reach| reach < 0.005)),
            9.95.. => 0,
            2.0.. => 1,
            0.0095.. => 2,
            _ => 4,
        };
        Self {
            is_multiple,
            decimals,
        }
    }

    /// The digits of a distance between two ratios.
    fn distance(self, distance: f64) -> String {
        let scale = if self.is_multiple { 1.0 } else { 100.0 };
        format!("{:.*}", self.decimals, distance.abs() * scale)
    }

    /// A ratio without its unit.
    fn digits(self, ratio: f64) -> String {
        if self.is_multiple {
            return self.distance(ratio);
        }
        let size = self.distance(ratio - 1.0);
        match size.trim_matches(['0', '.']) {
            "" => size,
            _ if ratio < 1.0 => format!("-{size}"),
            _ => format!("+{size}"),
        }
    }

    fn ratio(self, ratio: f64) -> String {
        self.digits(ratio) + if self.is_multiple { "x" } else { "%" }
    }
}

/// The distance from the estimate to the farther bound.
fn reach(ratio: Interval) -> Option<f64> {
    let (low, high) = ratio.bounds()?;
    Some((high - ratio.value).max(ratio.value - low))
}

/// A ratio as the change in its quantity: `+8%`, `-30%`, `2.3x` or `0.05x`.
pub fn change(ratio: f64) -> String {
    Notation::of(Interval::new(ratio, None)).ratio(ratio)
}

/// A change with its interval, as in `-8% ±2`. The `±` reaches the farther bound. Both bounds
/// are given where that would be far from the nearer one, or would seem to include a change of zero
/// that the interval excludes.
pub fn difference(ratio: Interval) -> String {
    let notation = Notation::of(ratio);
    let estimate = notation.ratio(ratio.value);
    let Some(((low, high), reach)) = ratio.bounds().zip(reach(ratio)) else {
        return estimate;
    };
    let is_significant = low > 1.0 || high < 1.0;
    if !is_significant && reach > 10.0 * ratio.value.max(1.0) {
        format!("{estimate} (wide)")
    } else if reach > 0.75 * ratio.value
        || is_significant && reach > (ratio.value - 1.0).abs() + 0.005
    {
        // A bound of 1.3 must not read as 1, however large the estimate is.
        let [low, high] = [low, high].map(|bound| {
            let decimals = notation
                .decimals
                .max(usize::from(notation.is_multiple && bound < 9.95));
            Notation {
                decimals,
                ..notation
            }
            .digits(bound)
        });
        format!("{estimate} ({low} to {high})")
    } else {
        let last_digit =
            0.1f64.powi(notation.decimals as i32 + if notation.is_multiple { 0 } else { 2 });
        format!("{estimate} ±{}", notation.distance(reach.max(last_digit)))
    }
}

/// The estimate of [`difference`] for a sentence: `8% lower` or `2.3x as high`.
pub fn difference_in_words(ratio: Interval) -> String {
    let notation = Notation::of(ratio);
    match ratio.value {
        value if notation.is_multiple => format!("{} as high", notation.ratio(value)),
        value @ ..1.0 => format!("{}% lower", notation.distance(value - 1.0)),
        value => format!("{}% higher", notation.distance(value - 1.0)),
    }
}

/// Replaces control characters with spaces, so that a server's output or a user's label cannot
/// steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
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
        ("rate", _) if let Some(rate) = value.as_u64().filter(|rate| rate % 1000 == 0) => {
            format!("{}k", rate / 1000)
        }
        ("work" | "delay", _) if let Some(micros) = value.as_u64() => format!("{micros}µs"),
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
    let items: Vec<_> = items.iter().map(AsRef::as_ref).collect();
    match items.as_slice() {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// The different items, of which a few are named and the rest counted: `a, b, c, d and 4 more`.
pub fn few(items: impl IntoIterator<Item = impl ToString>) -> String {
    const NAMED: usize = 4;
    let mut items = distinct(items.into_iter().map(|item| item.to_string()));
    if items.len() > NAMED + 1 {
        let rest = items.split_off(NAMED);
        items.push(format!("{} more", rest.len()));
    }
    list(&items)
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

/// A message on one line. A long one loses its middle, as a failure's cause is at one of the ends.
pub fn shortened(text: &str) -> String {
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

pub fn capitalised(text: &str) -> String {
    // A percentile, such as `p99`, keeps its small letter.
    if text
        .chars()
        .nth(1)
        .is_some_and(|second| second.is_ascii_digit())
    {
        return text.to_owned();
    }
    let mut letters = text.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_never_rounded_to_none_or_all() {
        assert_eq!(
            [0.08, 0.004, 0.0004, 0.996, 0.9996, 1.004, 0.0].map(share),
            ["8%", "0.4%", "0.04%", "99.6%", "99.96%", "100%", "0%"]
        );
    }

    #[test]
    fn a_difference_is_the_change_in_the_quantity() {
        for (value, low, high, in_table, in_words) in [
            (0.92, 0.90, 0.94, "-8% ±2", "8% lower"),
            (0.86, 0.85, 0.89, "-14% ±3", "14% lower"),
            (1.003, 0.999, 1.007, "+0.3% ±0.4", "0.3% higher"),
            (1.001, 0.98, 1.02, "0% ±2", "0% higher"),
            (2.26, 2.17, 2.35, "2.3x ±0.1", "2.3x as high"),
            (0.05, 0.049, 0.051, "0.05x ±0.01", "0.05x as high"),
            (1.06, 1.01, 1.14, "+6% (+1 to +14)", "6% higher"),
            (20.0, 5.0, 80.0, "20x (5.0 to 80)", "20x as high"),
            (1.05, 0.4, 2.74, "+5% (-60 to +174)", "5% higher"),
            (1.5, 0.001, 1000.0, "+50% (wide)", "50% higher"),
        ] {
            let ratio = Interval::new(value, Some((low, high)));
            assert_eq!(difference(ratio), in_table);
            assert_eq!(difference_in_words(ratio), in_words);
        }
    }
}
