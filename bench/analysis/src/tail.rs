//! The ratio of two entries' high percentiles, each taken over the requests of all rounds.
//!
//! A pause that comes once a second is in few of the rounds, so a ratio that is taken round by round
//! would treat it as an outlier. The interval here is found by inverting a test. If the true ratio is
//! `r`, then one entry exceeds its percentile as often as the other exceeds `r` times that. A paired
//! t-test on each round's counts of such requests says which values of `r` the rounds allow.

use ioduel_results::{Bucket, Histogram, Interval};

use crate::estimate::{critical_t, mean_and_standard_error};

/// One entry's times, in each of the rounds that both entries finished.
struct Samples {
    rounds: Vec<Vec<Bucket>>,
    total: f64,
    /// The share of the times that lie beyond the percentile.
    tail: f64,
}

impl Samples {
    fn new<'a>(rounds: impl Iterator<Item = &'a Histogram> + Clone, quantile: f64) -> Self {
        Self {
            total: rounds.clone().map(|round| round.len() as f64).sum(),
            rounds: rounds.map(Histogram::buckets).collect(),
            tail: 1.0 - quantile,
        }
    }

    /// For each round, the number of its times, and the number of them that are at most `nanos`.
    fn counts(&self, nanos: u64) -> impl Iterator<Item = (f64, f64)> {
        let count = |buckets: &[Bucket]| buckets.last().map_or(0.0, |last| last.up_to as f64);
        self.rounds.iter().map(move |buckets| {
            let within = buckets.partition_point(|bucket| bucket.nanos <= nanos);
            (count(buckets), count(&buckets[..within]))
        })
    }

    /// The shortest time that no more than this share of all times exceed.
    fn nanos_exceeded_by(&self, share: f64) -> u64 {
        // The small amount keeps a rounding error from raising the rank by one.
        let rank = ((1.0 - share) * self.total - 1e-6)
            .ceil()
            .clamp(1.0, self.total);
        first(0, u64::MAX / 2, |nanos| {
            self.counts(nanos).map(|(_, within)| within).sum::<f64>() >= rank
        })
    }

    /// For each round, how many more of its times exceed `nanos` than would exceed the percentile,
    /// as a share of the mean round's times.
    fn excess(&self, nanos: u64) -> Vec<f64> {
        let mean_round = self.total / self.rounds.len() as f64;
        let excess = |(all, within): (f64, f64)| (all - within - self.tail * all) / mean_round;
        self.counts(nanos).map(excess).collect()
    }

    /// How uncertain the percentile is: the ratio of its bounds, at about 95% confidence.
    fn uncertainty(&self, percentile: u64) -> f64 {
        let reach = 2.0 * mean_and_standard_error(&self.excess(percentile)).1;
        self.nanos_exceeded_by(self.tail - reach) as f64
            / self.nanos_exceeded_by(self.tail + reach) as f64
    }

    /// The bounds on this entry's percentile, if that of `reference` is exactly `given`.
    fn bounds(&self, own: u64, reference: &Self, given: u64, alpha: f64) -> Option<(u64, u64)> {
        let theirs = reference.excess(given);
        let critical = critical_t(self.rounds.len() as f64 - 1.0, alpha)?;
        let t = |nanos| {
            let ours = self.excess(nanos).into_iter().zip(&theirs);
            let differences: Vec<_> = ours.map(|(ours, theirs)| ours - theirs).collect();
            let (mean, error) = mean_and_standard_error(&differences);
            mean / error.max(f64::MIN_POSITIVE)
        };
        let [shortest, longest] = [1.0, 0.0].map(|share| self.nanos_exceeded_by(share));
        Some((
            first(shortest, own, |nanos| t(nanos) <= critical),
            first(own, longest, |nanos| t(nanos) < -critical),
        ))
    }
}

/// The first number from `low` on of which `holds` is true, or else `high`. It is found by bisection.
fn first(mut low: u64, mut high: u64, holds: impl Fn(u64) -> bool) -> u64 {
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    high
}

/// The first entry's percentile over the second's. `rounds` has both entries' times in each round,
/// and `less_micros` is subtracted from every time.
pub fn ratio(
    rounds: &[[&Histogram; 2]],
    quantile: f64,
    less_micros: f64,
    alpha: f64,
) -> Option<Interval> {
    let [a, b] = [0, 1].map(|side| Samples::new(rounds.iter().map(|pair| pair[side]), quantile));
    if a.total == 0.0 || b.total == 0.0 {
        return None;
    }
    let [of_a, of_b] = [&a, &b].map(|samples| samples.nanos_exceeded_by(samples.tail));
    let quotient = |a: u64, b: u64| {
        let [a, b] = [a, b].map(|nanos| nanos as f64 / 1e3 - less_micros);
        (a > 0.0 && b > 0.0).then(|| a / b)
    };
    if rounds.len() == 1 {
        return Some(Interval::new(quotient(of_a, of_b)?, None));
    }
    // The test carries the error of the percentile that it holds fixed over to the other entry, at
    // that entry's scale. Holding the more certain one fixed can only make the interval too wide.
    let bounds = if b.uncertainty(of_b) <= a.uncertainty(of_a) {
        let bounds = a.bounds(of_a, &b, of_b, alpha);
        bounds.and_then(|(low, high)| quotient(low, of_b).zip(quotient(high, of_b)))
    } else {
        let bounds = b.bounds(of_b, &a, of_a, alpha);
        bounds.and_then(|(low, high)| quotient(of_a, high).zip(quotient(of_a, low)))
    };
    Some(Interval::new(quotient(of_a, of_b)?, bounds))
}
