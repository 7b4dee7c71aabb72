//! Percentiles of short windows, which are runs of consecutive requests. A stall spoils few of
//! them, so their median is the server's own.

use std::collections::BTreeMap;

use ioduel_results::{Histogram, Percentile};

use crate::time::Nanos;

/// Half of all runs of this many independent requests hold one beyond p99. So the median of their
/// slowest is p99, and no shorter window can give it.
const SHORTEST: usize = 69;
/// The places, in a sorted window, whose medians are these percentiles.
const RANKS: [(Percentile, usize); 3] = [
    (Percentile::P50, 35),
    (Percentile::P90, 63),
    (Percentile::P99, SHORTEST),
];
/// The percentiles that need longer windows. Each is the slowest request in ten windows of the one
/// before.
const LONGER: [Percentile; 2] = [Percentile::P99_9, Percentile::P99_99];

/// Cuts a thread's latencies into windows, and collects each percentile's value in every window.
#[derive(Default)]
pub struct Windows {
    latencies: Vec<Nanos>,
    closed: u64,
    slowest: [Nanos; LONGER.len()],
    values: BTreeMap<Percentile, Histogram>,
}

impl Windows {
    #[inline]
    pub fn record(&mut self, latency: Nanos) {
        self.latencies.push(latency);
        if self.latencies.len() == SHORTEST {
            self.close();
        }
    }

    fn close(&mut self) {
        let mut note =
            |percentile, latency| self.values.entry(percentile).or_default().record(latency);
        self.latencies.sort_unstable();
        for (percentile, rank) in RANKS {
            note(percentile, self.latencies[rank - 1]);
        }
        self.closed += 1;
        for ((slowest, percentile), windows) in self.slowest.iter_mut().zip(LONGER).zip([10, 100]) {
            *slowest = self.latencies[SHORTEST - 1].max(*slowest);
            if self.closed.is_multiple_of(windows) {
                note(percentile, std::mem::take(slowest));
            }
        }
        self.latencies.clear();
    }

    /// For each percentile, its value in every whole window.
    pub fn finish(self) -> BTreeMap<Percentile, Histogram> {
        self.values
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn medians(latencies: impl IntoIterator<Item = Nanos>) -> Vec<f64> {
        let mut windows = Windows::default();
        latencies
            .into_iter()
            .for_each(|latency| windows.record(latency));
        let all = windows.finish().into_values();
        all.filter_map(|values| values.micros_at(0.5)).collect()
    }

    #[test]
    fn with_no_stalls_the_typical_percentiles_are_the_true_ones() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        // Exponential, with a mean of 100 µs.
        let medians =
            medians((0..1_000_000).map(|_| (-1e5 * (1.0 - random.random::<f64>()).ln()) as Nanos));
        assert_eq!(medians.len(), Percentile::ALL.len());
        for (median, percentile) in medians.into_iter().zip(Percentile::ALL) {
            let truth = -100.0 * (1.0 - percentile.quantile()).ln();
            assert!(
                (median / truth - 1.0).abs() < 0.03,
                "{percentile}: {median}, not {truth}"
            );
        }
    }

    #[test]
    fn a_stall_leaves_the_typical_window_alone_and_a_steady_tail_does_not() {
        let p99 = |slow: fn(u64) -> bool| {
            medians((0..10_000).map(|n| if slow(n) { 900 } else { 100 }))[2]
        };
        assert_eq!(p99(|n| n % 1000 < 50), 0.1);
        assert_eq!(p99(|n| n % 50 == 0), 0.9);
    }
}
