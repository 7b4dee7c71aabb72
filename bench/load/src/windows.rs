//! Percentiles of short windows: runs of consecutive requests, just long enough for five to lie
//! beyond the percentile, and of at least 500. A stall spoils few of them, so their median is the
//! server's own.

use std::collections::BTreeMap;

use ioduel_results::{Histogram, Percentile, WINDOW_TAIL};

use crate::time::Nanos;

const SHORTEST: usize = 100 * WINDOW_TAIL;
/// The percentiles of windows that are each ten of the one before.
const LONGER: [Percentile; 2] = [Percentile::P99_9, Percentile::P99_99];
/// A window's slowest requests, down to its percentile. A longer window needs no others.
const SLOWEST: usize = WINDOW_TAIL + 1;

#[derive(Default)]
pub struct Windows {
    latencies: Vec<Nanos>,
    slowest: [Vec<Nanos>; LONGER.len()],
    finished: BTreeMap<Percentile, Histogram>,
}

impl Windows {
    #[inline]
    pub fn record(&mut self, latency: Nanos) {
        self.latencies.push(latency);
        if self.latencies.len() == SHORTEST {
            self.close();
        }
    }

    #[cold]
    fn close(&mut self) {
        let mut note =
            |percentile, latency| self.finished.entry(percentile).or_default().record(latency);
        let mut shorter = &mut self.latencies;
        shorter.sort_unstable();
        for percentile in [Percentile::P50, Percentile::P90, Percentile::P99] {
            let rank = (percentile.quantile() * SHORTEST as f64).round() as usize;
            note(percentile, shorter[rank - 1]);
        }
        for (longer, percentile) in self.slowest.iter_mut().zip(LONGER) {
            longer.extend(shorter.drain(..).rev().take(SLOWEST));
            if longer.len() < 10 * SLOWEST {
                return;
            }
            longer.sort_unstable();
            note(percentile, longer[longer.len() - SLOWEST]);
            shorter = longer;
        }
        shorter.clear();
    }

    /// For each percentile, its value in every whole window.
    pub fn finish(self) -> BTreeMap<Percentile, Histogram> {
        self.finished
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::seq::SliceRandom;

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
    fn five_requests_lie_beyond_each_tail_percentile_of_its_window() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for (length, index) in [(500, 2), (5_000, 3), (50_000, 4)] {
            let mut latencies = vec![100; length - 7];
            latencies.extend([200, 300, 400, 400, 400, 400, 400]);
            latencies.shuffle(&mut random);
            let medians = medians(latencies);
            assert_eq!((medians.len(), medians[index]), (index + 1, 0.3));
        }
        assert_eq!(medians(1..=500), [0.25, 0.45, 0.495]);
        assert!(medians(1..500).is_empty());
    }

    #[test]
    fn a_stall_leaves_the_typical_window_alone_and_a_steady_tail_does_not() {
        let p99 = |slow: fn(u64) -> bool| {
            medians((0..10_000).map(|n| if slow(n) { 900 } else { 100 }))[2]
        };
        assert_eq!(p99(|n| (3_000..3_200).contains(&n)), 0.1);
        assert_eq!(p99(|n| n % 50 == 0), 0.9);
    }
}
