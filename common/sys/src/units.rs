//! Quantities as people type them, in flags and scenario files alike.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A bad flag or file. The program exits with 2 when an error's chain holds one.
#[derive(Clone, Debug, PartialEq)]
pub struct Usage(pub String);

impl Display for Usage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// A duration of at most a day: `500ms`, `10s`, `2m`, or bare seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

/// A whole number, in powers of ten: `8000`, `8k`, `1.5k`, `1M`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Count(pub u64);

/// A number of bytes: `1704`, `64KiB`, `1MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Size(pub u64);

/// `3` or `3%`, held as 3.0.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
pub struct Percent(pub f64);

/// Suffixes and what they multiply by, smallest first.
type Units = [(&'static str, u64)];

const SECOND: u64 = 1_000_000_000;
const TIMES: &Units = &[
    ("ns", 1),
    ("us", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];
const COUNTS: &Units = &[
    ("", 1),
    ("k", 1_000),
    ("M", 1_000_000),
    ("G", 1_000_000_000),
];
const SIZES: &Units = &[
    ("", 1),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
];

/// The number and the suffix after it.
fn split(text: &str) -> (&str, &str) {
    let text = text.trim();
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    (&text[..text.len() - suffix.len()], suffix.trim_start())
}

/// A decimal times its unit, if that is exactly a `u64`.
fn scale(number: &str, suffix: &str, units: &Units) -> Option<u64> {
    let &(_, unit) = units.iter().find(|(name, _)| *name == suffix)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let product = digits.checked_mul(unit.into())?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    u64::try_from(product / divisor)
        .ok()
        .filter(|_| product.is_multiple_of(divisor))
}

/// Writes the value in the largest unit that divides it.
fn shortest(value: u64, units: &Units, f: &mut Formatter<'_>) -> fmt::Result {
    let exact = |(_, unit): &&(&str, u64)| value >= *unit && value.is_multiple_of(*unit);
    let (suffix, unit) = units.iter().rfind(exact).unwrap_or(&units[0]);
    f.pad(&format!("{}{suffix}", value / unit))
}

impl FromStr for Span {
    type Err = Usage;

    fn from_str(text: &str) -> Result<Span, Usage> {
        let (number, suffix) = split(text);
        let span = match suffix {
            "" => number
                .parse()
                .ok()
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            _ => humantime::parse_duration(text.trim()).ok(),
        };
        match span {
            Some(span) if span <= Duration::from_secs(24 * 3600) => Ok(Span(span)),
            Some(_) => Err(Usage(format!("`{text}` is longer than the limit of 24h"))),
            None => Err(Usage(format!(
                "`{text}` is not a duration: write 500ms, 10s or 2m"
            ))),
        }
    }
}

impl FromStr for Count {
    type Err = Usage;

    fn from_str(text: &str) -> Result<Count, Usage> {
        let (number, suffix) = split(text);
        scale(number, if suffix == "K" { "k" } else { suffix }, COUNTS)
            .map(Count)
            .ok_or_else(|| Usage(format!("`{text}` is not a count: write 8000, 8k or 1M")))
    }
}

impl FromStr for Size {
    type Err = Usage;

    fn from_str(text: &str) -> Result<Size, Usage> {
        let (number, suffix) = split(text);
        let bytes = scale(number, if suffix == "B" { "" } else { suffix }, SIZES);
        bytes.map(Size).ok_or_else(|| {
            Usage(match suffix.to_ascii_uppercase().trim_end_matches('B') {
                prefix @ ("K" | "M" | "G") => {
                    format!("`{text}` is ambiguous: write {number}{prefix}iB, or a number of bytes")
                }
                _ => format!("`{text}` is not a size: write 1704, 64KiB or 1MiB"),
            })
        })
    }
}

impl FromStr for Percent {
    type Err = Usage;

    fn from_str(text: &str) -> Result<Percent, Usage> {
        let (number, suffix) = split(text);
        match (number.parse::<f64>(), suffix) {
            (Ok(percent), "" | "%") if percent.is_finite() => Ok(Percent(percent)),
            _ => Err(Usage(format!(
                "`{text}` is not a percentage: write 3 or 3%"
            ))),
        }
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match u64::try_from(self.0.as_nanos()).unwrap_or(u64::MAX) {
            0 => f.pad("0s"),
            nanos => shortest(nanos, TIMES, f),
        }
    }
}

impl Display for Count {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        shortest(self.0, COUNTS, f)
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        shortest(self.0, SIZES, f)
    }
}

impl Display for Percent {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}%", self.0))
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A quantity as a TOML or JSON file may write it, before it is parsed.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number or a string")]
enum NumberOrString {
    Text(String),
    Whole(u64),
    Fraction(f64),
}

/// Reads a file's number or string as the same text would be read in a flag.
pub fn as_typed<'de, T, D>(deserializer: D) -> Result<T, D::Error>
where
    T: FromStr<Err: Display>,
    D: Deserializer<'de>,
{
    let text = match NumberOrString::deserialize(deserializer)? {
        NumberOrString::Text(text) => text,
        NumberOrString::Whole(number) => number.to_string(),
        NumberOrString::Fraction(number) => number.to_string(),
    };
    text.parse().map_err(de::Error::custom)
}

/// Implements `Deserialize` by [`as_typed`].
#[macro_export]
macro_rules! deserialize_as_typed {
    ($($unit:ty),*) => {$(
        impl<'de> serde::Deserialize<'de> for $unit {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::units::as_typed(deserializer)
            }
        }
    )*};
}

deserialize_as_typed!(Span, Count, Size, Percent);

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn shown<T: FromStr<Err = Usage> + Display>(texts: &[&str]) -> Vec<String> {
        let show = |text: &&str| text.parse::<T>().unwrap().to_string();
        texts.iter().map(show).collect()
    }

    #[test]
    fn quantities_read_as_typed_and_show_in_their_largest_exact_unit() {
        assert_eq!(
            shown::<Span>(&["500ms", "120", "0.25", "1.5s", "0", "24h", "50us"]),
            ["500ms", "2m", "250ms", "1500ms", "0s", "24h", "50us"]
        );
        assert_eq!(
            shown::<Count>(&["8000", "1.5k", "1M", "0", "1.001k"]),
            ["8k", "1500", "1M", "0", "1001"]
        );
        assert_eq!(
            shown::<Size>(&["1704", "65536", "1.5MiB"]),
            ["1704", "64KiB", "1536KiB"]
        );
        assert_eq!(shown::<Percent>(&["3", "2.5%"]), ["3%", "2.5%"]);
    }

    #[test]
    fn nonsense_is_refused() {
        for text in [
            "",
            ".",
            "-1",
            "+1",
            "nan",
            "inf",
            "1e9",
            "1.2.3",
            "k",
            "é",
            &"9".repeat(400),
        ] {
            assert!(text.parse::<Span>().is_err(), "{text}");
            assert!(text.parse::<Count>().is_err(), "{text}");
            assert!(text.parse::<Size>().is_err(), "{text}");
            assert!(text.parse::<Percent>().is_err(), "{text}");
        }
        assert!("25h".parse::<Span>().is_err());
        assert!("1.5".parse::<Count>().is_err());
        assert!(
            "64KB"
                .parse::<Size>()
                .unwrap_err()
                .0
                .contains("write 64KiB")
        );
    }

    #[test]
    fn files_hold_numbers_or_strings() {
        let written = json!([0.5, "8k", 1024, "3%"]);
        let read: (Span, Count, Size, Percent) = from_value(written).unwrap();
        assert_eq!(json!(read), json!(["500ms", 8000, 1024, 3.0]));
    }
}
