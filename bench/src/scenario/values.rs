//! The values that settings take, beyond the plain units.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use ioduel_results::{Percentile, Slo};
use ioduel_sys::units::{Count, Size, Span, Usage};
use serde::{Deserialize, Serialize, Serializer};

/// One `[[request]]` of a mix.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct MixEntry {
    pub name: Option<String>,
    pub weight: Option<f64>,
    pub path: Option<String>,
    /// A file set's name: each of its files is asked for equally often.
    pub files: Option<String>,
    pub method: Option<String>,
    pub header: Option<Vec<String>>,
    pub body: Option<String>,
}

/// Generated files, served as `/files/NAME/0`, `/files/NAME/1` and so on.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct FileSet {
    pub name: String,
    pub size: Option<Size>,
    pub count: Option<Count>,
    /// Drop them from the page cache before each turn.
    pub evict: bool,
}

impl FileSet {
    pub fn size(&self) -> u64 {
        self.size.map_or(0, |size| size.0)
    }

    pub fn count(&self) -> u64 {
        self.count.map_or(1, |count| count.0)
    }
}

/// The wait that a request asks for, in whole microseconds. A bare number is milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sleep {
    micros: u64,
}

impl Sleep {
    pub fn millis(self) -> f64 {
        self.micros as f64 / 1e3
    }

    fn whole_millis(self) -> Option<u64> {
        self.micros
            .is_multiple_of(1000)
            .then_some(self.micros / 1000)
    }
}

impl FromStr for Sleep {
    type Err = Usage;

    fn from_str(text: &str) -> Result<Self, Usage> {
        let text = text.trim();
        let wait = match text.parse() {
            Ok(Count(millis)) => Ok(Span(Duration::from_millis(millis))),
            _ if text.ends_with(|c: char| c.is_ascii_digit()) => format!("{text}ms").parse(),
            _ => text.parse(),
        };
        let exact = wait
            .ok()
            .filter(|wait| wait.0.subsec_nanos().is_multiple_of(1000));
        let micros = exact.and_then(|wait| wait.0.as_micros().try_into().ok());
        micros.map(|micros| Self { micros }).ok_or_else(|| {
            Usage(format!(
                "`{text}` is not a wait: write 5ms or 200us, in whole microseconds"
            ))
        })
    }
}

/// Writes the wait as the `/sleep` route reads it.
impl fmt::Display for Sleep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.whole_millis() {
            Some(millis) => write!(formatter, "{millis}"),
            None => write!(formatter, "{}us", self.micros),
        }
    }
}

/// Whole milliseconds are a number, so that a point matches the same one in any stored run.
impl Serialize for Sleep {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.whole_millis() {
            Some(millis) => serializer.serialize_u64(millis),
            None => serializer.collect_str(self),
        }
    }
}

/// How long the upstream takes over a call. A bare number is microseconds, as in the route.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delay {
    pub micros: u64,
}

impl FromStr for Delay {
    type Err = Usage;

    fn from_str(text: &str) -> Result<Self, Usage> {
        let micros = match text.trim().parse() {
            Ok(Count(micros)) => micros,
            _ if text.trim().ends_with(|c: char| c.is_ascii_digit()) => {
                return Err(Usage(format!(
                    "`{text}` is not a delay: write 5ms or 200us"
                )));
            }
            _ => text.parse::<Sleep>()?.micros,
        };
        Ok(Self { micros })
    }
}

impl Serialize for Delay {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(self.micros)
    }
}

/// The value of `--page-cache`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum PageCache {
    On,
    Off,
}

/// The value of `--warmup`: how long a fresh server gets load before any is scored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warmup {
    /// Until the cost per request has settled.
    Auto,
    For(Span),
}

impl FromStr for Warmup {
    type Err = Usage;

    fn from_str(text: &str) -> Result<Self, Usage> {
        match text.trim() {
            "auto" => Ok(Self::Auto),
            text => text
                .parse()
                .map(Self::For)
                .map_err(|Usage(error)| Usage(format!("{error}, or auto"))),
        }
    }
}

impl Serialize for Warmup {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::For(span) => span.serialize(serializer),
        }
    }
}

ioduel_sys::deserialize_as_typed!(Delay, Sleep, Warmup);

pub fn slo(text: &str) -> Result<Slo, String> {
    let (percentile, limit) = text
        .split_once('=')
        .ok_or("expected a percentile and a time, as in p99=2ms")?;
    let percentile = Percentile::named(percentile.trim())
        .ok_or("the percentile is one of p50, p90, p99, p99.9 and p99.99")?;
    let limit: Span = limit.parse().map_err(|Usage(error)| error)?;
    if limit.0.is_zero() {
        Err("the time must be above 0".to_owned())
    } else {
        Ok(Slo { percentile, limit })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_bare_sleep_is_milliseconds_and_whole_ones_are_stored_as_numbers() {
        let written = json!([1, "1ms", "1000us", "2k", "1s", 0, "200us", 0.2, "1.5ms"]);
        let read: Vec<Sleep> = from_value(written).unwrap();
        assert_eq!(
            json!(read),
            json!([1, 1, 1, 2000, 1000, 0, "200us", "200us", "1500us"])
        );
        for text in ["", "-1", "500ns", "soon", "18446744073709551615"] {
            assert!(text.parse::<Sleep>().is_err(), "{text}");
        }
    }
}
