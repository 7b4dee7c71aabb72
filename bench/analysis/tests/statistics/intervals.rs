//! How often the confidence intervals hold the truth.

use ioduel_analysis::estimate::{
    ALPHA, geometric_mean, hodges_lehmann, paired_ratio, unpaired_ratio,
};
use ioduel_results::{Interval, Metric};

use crate::simulation::{Noise, covers, run, with_gate};

const RUNS: usize = 4000;

#[test]
fn paired_intervals_cover_the_truth_with_and_without_outliers() {
    for rounds in [4, 6, 9, 19, 60] {
        for (drift, outliers) in [(0.0, 0.0), (0.1, 0.0), (0.1, 0.02), (0.1, 0.1)] {
            let mut noise = Noise::new();
            let covered = (0..RUNS).filter(|_| {
                let rates = noise.rates(&[1.0, 1.1], rounds, drift, outliers);
                let ratios: Vec<_> = rates[1].iter().zip(&rates[0]).map(|(a, b)| a / b).collect();
                covers(paired_ratio(&ratios, ALPHA).unwrap(), 1.1)
            });
            let share = covered.count() as f64 / RUNS as f64;
            let case = format!("{rounds} rounds, drift {drift}, outliers {outliers}: {share}");
            println!("{case}");
            assert!((0.94..0.98).contains(&share), "{case}");
        }
    }
}

#[test]
fn unpaired_intervals_cover_the_truth() {
    let mut noise = Noise::new();
    let covered = (0..RUNS).filter(|_| {
        let rates = noise.rates(&[1.0, 1.1], 8, 0.0, 0.0);
        let ratio = unpaired_ratio(&rates[1][..5], &rates[0], ALPHA);
        covers(ratio.unwrap(), 1.1)
    });
    assert!((3760..3860).contains(&covered.count()));
}

#[test]
fn the_intervals_of_a_gate_hold_together() {
    let mut noise = Noise::new();
    let models = ["tokio", "smol", "glommio", "monoio", "compio", "poll"];
    let misled = (0..300).filter(|_| {
        let rates = noise.rates(&[1.0; 6], 12, 0.1, 0.0);
        let results = with_gate(run(&models, &rates, |_| {}));
        let mut comparisons = results.analysis.points[0].comparisons.iter();
        comparisons.any(|pair| pair.metric == Metric::Rate && !covers(pair.ratio, 1.0))
    });
    // With 95% for each of the five pairs, about 55 of the 300 runs would have a miss.
    assert!((5..25).contains(&misled.count()));
}

#[test]
fn a_mean_has_the_interval_that_the_table_of_t_gives() {
    let interval = geometric_mean(&[1.0, 2.0, 3.0].map(f64::exp), ALPHA).unwrap();
    assert!((interval.high.unwrap().ln() - (2.0 + 4.302_653 / 3f64.sqrt())).abs() < 1e-4);
    assert_eq!(
        geometric_mean(&[2.0], ALPHA),
        Some(Interval::new(2.0, None))
    );
    assert_eq!(geometric_mean(&[2.0, 0.0], ALPHA), None);
}

/// For ten values the signed-rank test's critical value is 8, so the interval runs from the ninth
/// smallest of the 55 pairwise means to the ninth largest.
#[test]
fn a_ratio_has_the_interval_that_the_table_of_signed_ranks_gives() {
    let values = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0, 512.0];
    assert_eq!(
        hodges_lehmann(&values, ALPHA),
        Some(Interval::new(64.0, Some((6.0, 257.0))))
    );
}
