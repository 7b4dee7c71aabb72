//! Latency histograms, and how they are stored.

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::serialization::{Serializer as _, V2DeflateSerializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

const DIGITS: u8 = 3;
/// Thirteen days. Longer times count as this.
const MAX_NANOS: u64 = 1 << 50;
/// With three digits, each doubling of the time has this many buckets.
const PER_DOUBLING: u64 = 1024;
/// Up to twice [`MAX_NANOS`].
const MAX_BUCKETS: u64 = 42 * PER_DOUBLING;
/// More than the encoding of a histogram with every bucket in use.
const MAX_ENCODED: u64 = 1 << 20;
/// The quantiles that are kept beside a packed histogram, as the statistics ask for them often.
const USUAL_QUANTILES: [f64; 6] = [0.5, 0.9, 0.99, 0.999, 0.9999, 1.0];
/// The encoding of an empty histogram. Most of a run's are empty, and starting a compressor is
/// slow.
const NO_SAMPLES: &str = "HISTFAAAABx4nJNpmSzMwMDAyAABzFAaxmey/wBlAQA8yQJ9";

/// An HdrHistogram, with a counter for every bucket.
type Counters = hdrhistogram::Histogram<u64>;

/// A histogram of times in nanoseconds, to three significant digits. It is stored as base64 of
/// HdrHistogram's V2 deflate encoding.
#[derive(Clone, Debug)]
pub struct Histogram(Representation);

/// How a histogram is held in memory. A counter for every bucket takes a hundred times the room of
/// the encoding, and a run has thousands of histograms. So one that was read stays packed until
/// something is added to it.
#[derive(Clone, Debug)]
enum Representation {
    Counting(Counters),
    Packed(Packed),
}

/// A histogram in its compressed encoding, with the figures that can be read without decoding it.
#[derive(Clone, Debug, Default)]
struct Packed {
    /// Empty if there are no samples.
    encoding: Box<[u8]>,
    samples: u64,
    usual_nanos: [u64; USUAL_QUANTILES.len()],
}

/// A histogram's mean, percentiles and maximum in microseconds; each is `None` if it has no
/// samples.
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
    /// The number of samples, or 0 if that is not known.
    #[serde(skip)]
    pub samples: u64,
}

impl Percentiles {
    /// The same times, each shorter by `micros`.
    pub fn minus(self, micros: f64) -> Self {
        let shorter = |time: Option<f64>| time.map(|time| time - micros);
        Self {
            mean: shorter(self.mean),
            p50: shorter(self.p50),
            p90: shorter(self.p90),
            p99: shorter(self.p99),
            p99_9: shorter(self.p99_9),
            p99_99: shorter(self.p99_99),
            max: shorter(self.max),
            ..self
        }
    }
}

impl Default for Histogram {
    fn default() -> Histogram {
        Histogram(Representation::Packed(Packed::default()))
    }
}

impl Histogram {
    #[inline]
    pub fn record(&mut self, nanos: u64) {
        self.record_many(nanos, 1);
    }

    #[inline]
    pub fn record_many(&mut self, nanos: u64, count: u64) {
        self.counters_mut()
            .record_n(nanos.min(MAX_NANOS), count)
            .expect("the histogram grows");
    }

    pub fn add(&mut self, other: &Histogram) {
        match &other.0 {
            _ if other.is_empty() => {}
            _ if self.is_empty() => self.clone_from(other),
            Representation::Packed(packed) => packed.add_to(self.counters_mut()),
            Representation::Counting(theirs) => self
                .counters_mut()
                .add(theirs)
                .expect("the histogram grows"),
        }
    }

    /// Forgets the samples, and keeps the memory.
    pub fn clear(&mut self) {
        if !self.is_empty() {
            self.counters_mut().reset();
        }
    }

    /// The buckets in use, in rising order.
    pub fn buckets(&self) -> Vec<Bucket> {
        match &self.0 {
            _ if self.is_empty() => Vec::new(),
            Representation::Packed(packed) => packed.buckets(),
            Representation::Counting(counters) => {
                let mut up_to = 0;
                let buckets = counters.iter_recorded().map(|bucket| {
                    up_to += bucket.count_at_value();
                    Bucket {
                        nanos: bucket.value_iterated_to(),
                        count: bucket.count_at_value(),
                        up_to,
                    }
                });
                buckets.collect()
            }
        }
    }

    pub fn len(&self) -> u64 {
        match &self.0 {
            Representation::Counting(counters) => counters.len(),
            Representation::Packed(packed) => packed.samples,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The time that `quantile` (0 to 1) of the samples do not exceed.
    pub fn micros_at(&self, quantile: f64) -> Option<f64> {
        let usual = USUAL_QUANTILES.iter().position(|&usual| usual == quantile);
        let nanos = || match (&self.0, usual) {
            (Representation::Packed(packed), Some(index)) => packed.usual_nanos[index],
            _ => self.counters().value_at_quantile(quantile),
        };
        (!self.is_empty()).then(|| nanos() as f64 / 1e3)
    }

    pub fn percentiles(&self) -> Percentiles {
        let [p50, p90, p99, p99_9, p99_99, max] =
            USUAL_QUANTILES.map(|quantile| self.micros_at(quantile));
        Percentiles {
            mean: (!self.is_empty()).then(|| self.counters().mean().round() / 1e3),
            p50,
            p90,
            p99,
            p99_9,
            p99_99,
            max,
            samples: self.len(),
        }
    }

    fn counters(&self) -> Cow<'_, Counters> {
        match &self.0 {
            Representation::Counting(counters) => Cow::Borrowed(counters),
            Representation::Packed(packed) => Cow::Owned(packed.unpack()),
        }
    }

    #[inline]
    fn counters_mut(&mut self) -> &mut Counters {
        if let Representation::Packed(packed) = &self.0 {
            self.0 = Representation::Counting(packed.unpack());
        }
        match &mut self.0 {
            Representation::Counting(counters) => counters,
            Representation::Packed(_) => unreachable!("it was unpacked above"),
        }
    }

    fn decode(text: &str) -> Result<Histogram> {
        let encoding = BASE64_STANDARD.decode(text)?;
        let buckets = buckets(&encoding)?;
        let Some(&Bucket { up_to: samples, .. }) = buckets.last() else {
            return Ok(Histogram::default());
        };
        let nanos_at = |quantile: f64| {
            let rank = (quantile * samples as f64).ceil() as u64;
            buckets[buckets.partition_point(|bucket| bucket.up_to < rank)].nanos
        };
        Ok(Histogram(Representation::Packed(Packed {
            encoding: encoding.into(),
            samples,
            usual_nanos: USUAL_QUANTILES.map(nanos_at),
        })))
    }
}

impl Packed {
    #[cold]
    fn unpack(&self) -> Counters {
        let mut counters = Counters::new(DIGITS).expect("three digits are valid");
        if self.samples > 0 {
            self.add_to(&mut counters);
        }
        counters
    }

    fn buckets(&self) -> Vec<Bucket> {
        buckets(&self.encoding).expect("it was checked when read")
    }

    fn add_to(&self, counters: &mut Counters) {
        // The longest time goes first, so that the counters grow only once.
        for bucket in self.buckets().iter().rev() {
            counters
                .record_n(bucket.nanos, bucket.count)
                .expect("the histogram grows");
        }
    }
}

/// One non-empty bucket of a histogram.
pub struct Bucket {
    /// The longest time that it holds.
    pub nanos: u64,
    count: u64,
    /// The samples in it and in all before it.
    pub up_to: u64,
}

/// The buckets in use, in rising order. The library's own reader allocates whatever a header asks
/// for, verifies no checksum, and takes time for every empty bucket.
fn buckets(encoding: &[u8]) -> Result<Vec<Bucket>> {
    let mut plain = Vec::new();
    flate2::bufread::ZlibDecoder::new(encoding.get(8..).unwrap_or_default())
        .take(MAX_ENCODED)
        .read_to_end(&mut plain)?;
    let payload = (plain.len() as u32).wrapping_sub(40);
    let header = [0x1c84_9313, payload, 0, DIGITS.into(), 0, 1].map(u32::to_be_bytes);
    ensure!(
        plain.len() >= 40 && plain.starts_with(header.as_flattened()),
        "wrong header"
    );
    let (mut buckets, mut index, mut up_to) = (Vec::new(), 0, 0);
    // Each number is zig-zag LEB128: a count, or if negative a run of empty buckets.
    let (mut number, mut bits) = (0, 0);
    for &byte in &plain[40..] {
        ensure!(bits < 56 && index < MAX_BUCKETS, "out of range");
        number |= u64::from(byte & 0x7f) << bits;
        bits += 7;
        if byte >= 0x80 {
            continue;
        }
        let count = number >> 1;
        if number & 1 == 1 {
            index += count;
        } else if count > 0 {
            up_to += count;
            ensure!(up_to < 1 << 50, "out of range");
            let doublings = (index / PER_DOUBLING).saturating_sub(1);
            buckets.push(Bucket {
                nanos: ((index - doublings * PER_DOUBLING + 1) << doublings) - 1,
                count,
                up_to,
            });
        }
        (index, number, bits) = (index + 1, 0, 0);
    }
    ensure!(bits == 0, "cut short");
    Ok(buckets)
}

impl PartialEq for Histogram {
    fn eq(&self, other: &Histogram) -> bool {
        let (ours, theirs) = (self.counters(), other.counters());
        ours.iter_recorded().eq(theirs.iter_recorded())
    }
}

impl Serialize for Histogram {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fresh = Vec::new();
        let encoding = match &self.0 {
            Representation::Packed(packed) if packed.samples > 0 => &packed.encoding[..],
            _ if self.is_empty() => return serializer.serialize_str(NO_SAMPLES),
            _ => {
                V2DeflateSerializer::new()
                    .serialize(&self.counters(), &mut fresh)
                    .map_err(ser::Error::custom)?;
                &fresh
            }
        };
        serializer.serialize_str(&BASE64_STANDARD.encode(encoding))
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
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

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
    fn packing_and_pooling_change_no_percentile() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let (mut pooled, mut whole) = (Histogram::default(), Histogram::default());
        for round in 0..40 {
            let mut counted = Histogram::default();
            for _ in 0..=round * round {
                let nanos = random.random::<u64>() >> random.random_range(52 - round..64);
                let count = 1 << random.random_range(0..=round / 2);
                counted.record_many(nanos, count);
                whole.record_many(nanos, count);
            }
            let read = Histogram::decode(&stored(&counted)).unwrap();
            assert_eq!(stored(&read), stored(&counted));
            pooled.add(&read);
            for (ours, theirs) in [(&read, &counted), (&pooled, &whole)] {
                assert_eq!(ours.len(), theirs.len());
                assert_eq!(ours.percentiles(), theirs.percentiles());
                assert_eq!(ours.micros_at(0.75), theirs.micros_at(0.75));
            }
        }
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
