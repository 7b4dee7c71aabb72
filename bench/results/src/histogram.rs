//! Latency histograms, and how they are stored.

use std::io::Read;

use anyhow::{Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::serialization::{self, Serializer as _, V2DeflateSerializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

const DIGITS: u8 = 3;
/// Thirteen days. Longer times count as this.
const MAX_NANOS: u64 = 1 << 50;
/// More than the encoding of a histogram with every bucket in use.
const MAX_ENCODED: u64 = 1 << 20;

/// Nanoseconds to three digits. Stored as base64 of HdrHistogram's V2 deflate encoding.
#[derive(Clone, Debug, PartialEq)]
pub struct Histogram(hdrhistogram::Histogram<u64>);

/// In microseconds; `None` when nothing was measured.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Percentiles {
    pub mean: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    #[serde(rename = "p99.9")]
    pub p99_9: Option<f64>,
    #[serde(rename = "p99.99")]
    pub p99_99: Option<f64>,
    pub max: Option<f64>,
}

impl Default for Histogram {
    fn default() -> Histogram {
        Histogram(hdrhistogram::Histogram::new(DIGITS).expect("three digits are valid"))
    }
}

impl Histogram {
    #[inline]
    pub fn record(&mut self, nanos: u64) {
        self.record_many(nanos, 1);
    }

    #[inline]
    pub fn record_many(&mut self, nanos: u64, count: u64) {
        self.0
            .record_n(nanos.min(MAX_NANOS), count)
            .expect("the histogram grows");
    }

    pub fn add(&mut self, other: &Histogram) {
        self.0.add(&other.0).expect("the histogram grows");
    }

    pub fn len(&self) -> u64 {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The time that `quantile` (0 to 1) of the samples do not exceed.
    pub fn micros_at(&self, quantile: f64) -> Option<f64> {
        (!self.is_empty()).then(|| self.0.value_at_quantile(quantile) as f64 / 1e3)
    }

    pub fn percentiles(&self) -> Percentiles {
        Percentiles {
            mean: (!self.is_empty()).then(|| self.0.mean().round() / 1e3),
            p50: self.micros_at(0.5),
            p90: self.micros_at(0.9),
            p99: self.micros_at(0.99),
            p99_9: self.micros_at(0.999),
            p99_99: self.micros_at(0.9999),
            max: self.micros_at(1.0),
        }
    }

    /// The library allocates whatever a header asks for and verifies no checksum, so the
    /// deflate layer is undone here.
    fn decode(text: &str) -> Result<Histogram> {
        let stored = BASE64_STANDARD.decode(text)?;
        let mut plain = Vec::new();
        flate2::read::ZlibDecoder::new(stored.get(8..).unwrap_or_default())
            .take(MAX_ENCODED)
            .read_to_end(&mut plain)?;
        let payload = (plain.len() as u32).wrapping_sub(40);
        let header = [0x1c84_9313, payload, 0, DIGITS.into(), 0, 1].map(u32::to_be_bytes);
        ensure!(
            plain.len() >= 40 && plain.starts_with(header.as_flattened()),
            "wrong header"
        );
        let mut histogram: hdrhistogram::Histogram<u64> = serialization::Deserializer::new()
            .deserialize(&mut plain.as_slice())
            .map_err(|error| anyhow!("{error}"))?;
        ensure!(
            histogram.max() < 2 * MAX_NANOS && histogram.len() < 1 << 50,
            "out of range"
        );
        histogram.auto(true);
        Ok(Histogram(histogram))
    }
}

impl Serialize for Histogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        V2DeflateSerializer::new()
            .serialize(&self.0, &mut bytes)
            .map_err(ser::Error::custom)?;
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }
}

impl<'de> Deserialize<'de> for Histogram {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Histogram, D::Error> {
        Histogram::decode(&String::deserialize(deserializer)?)
            .map_err(|error| de::Error::custom(format!("corrupt histogram: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(histogram: &Histogram) -> String {
        serde_json::json!(histogram).as_str().unwrap().to_owned()
    }

    #[test]
    fn a_stored_histogram_reads_back_and_still_grows() {
        let mut histogram = Histogram::default();
        let mut read = Histogram::decode(&stored(&histogram)).unwrap();
        assert_eq!(read.percentiles(), Percentiles::default());
        (1..=1000).for_each(|micros| histogram.record(micros * 1000));
        histogram.record(u64::MAX);
        read.add(&Histogram::decode(&stored(&histogram)).unwrap());
        assert_eq!(read.percentiles(), histogram.percentiles());
        assert!((501.0..501.6).contains(&read.micros_at(0.5).unwrap()));
    }

    #[test]
    fn damage_is_an_error_or_harmless() {
        let mut histogram = Histogram::default();
        (1..50).for_each(|n| histogram.record(n * n * n));
        let bytes = BASE64_STANDARD.decode(stored(&histogram)).unwrap();
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            for damaged in [&damaged[..], &bytes[..bit / 8]] {
                if let Ok(read) = Histogram::decode(&BASE64_STANDARD.encode(damaged)) {
                    assert_eq!(read, histogram);
                }
            }
        }
        assert!(Histogram::decode("not base64").is_err());
    }
}
