//! The stopping rule.

use ioduel_analysis::estimate::{ALPHA, paired_ratio};
use ioduel_analysis::stopping::{FINAL_SHARE, INTERIM_SHARE, INTERIM_TESTS, is_settled};
use ioduel_results::{GateOutcome, Metric, Percentile, Results, Verdict};

use crate::simulation::*;

const MOST_ROUNDS: u64 = 80;

fn two_entries() -> Results {
    run(&["a", "b"], &[Vec::new(), Vec::new()], |_| {})
}

/// Adds noisy rounds until the rule stops them. The second entry is `truth` times as fast as the
/// first.
fn until_settled(mut results: Results, noise: &mut Noise, truth: f64) -> Results {
    for number in 1..=MOST_ROUNDS {
        let record = &mut results.measurements.points[0];
        for (cell, speed) in record.cells.iter_mut().zip([1.0, truth]) {
            let rate = 1e5 * speed * noise.factor(0.02);
            cell.rounds.push(round(number, rate));
        }
        if INTERIM_TESTS.contains(&number) {
            record.error_share = Some(INTERIM_SHARE);
            ioduel_analysis::update(&mut results, &[0]);
            if is_settled(&results, 0, None) {
                return results;
            }
        }
    }
    edited(results, |results| {
        results.measurements.points[0].error_share = Some(FINAL_SHARE)
    })
}

#[test]
fn all_the_interim_tests_together_miss_the_truth_no_more_often_than_one_test() {
    let (mut noise, last) = (Noise::new(), 45);
    let misled = (0..2000).filter(|_| {
        let ratios: Vec<_> = (0..last).map(|_| noise.factor(0.03)).collect();
        let interim = INTERIM_TESTS.map(|count| (count as usize, INTERIM_SHARE));
        let interim = interim.into_iter().filter(|&(count, _)| count < last);
        interim.chain([(last, FINAL_SHARE)]).any(|(count, share)| {
            !covers(paired_ratio(&ratios[..count], ALPHA * share).unwrap(), 1.0)
        })
    });
    assert!((50..=100).contains(&misled.count()));
}

#[test]
fn an_entry_seldom_beats_a_copy_of_itself() {
    let mut noise = Noise::new();
    let wins = (0..100).filter(|_| {
        // With so small a margin, no tie ends a run before chance has had its tries.
        let start = edited(two_entries(), |results| {
            results.plan.points[0].margin = Some(0.01)
        });
        first_comparison(&until_settled(start, &mut noise, 1.0)).verdict != Verdict::Unclear
    });
    assert!(wins.count() <= 8);
}

#[test]
fn a_large_difference_ends_a_run_early() {
    let results = until_settled(two_entries(), &mut Noise::new(), 1.5);
    assert_eq!(first_comparison(&results).verdict, Verdict::A);
    assert!(entry(&results, "a").cell.rounds.len() <= 9);
}

#[test]
fn a_gate_runs_until_it_knows() {
    let mut noise = Noise::new();
    for (truth, outcome) in [(1.0, GateOutcome::Pass), (0.94, GateOutcome::Regression)] {
        for _ in 0..10 {
            let results = until_settled(with_gate(two_entries()), &mut noise, truth);
            assert!(entry(&results, "a").cell.rounds.len() < MOST_ROUNDS as usize);
            assert_eq!(results.analysis.gate.unwrap().outcome, outcome);
        }
    }
}

#[test]
fn a_percentile_is_not_settled_before_a_pause_could_have_been_seen() {
    let is_settled_after = |seconds: f64| {
        let results = pair(1.0, |cell| {
            for round in &mut cell.rounds {
                let tally = &mut round.measurement.tally;
                tally.histograms.latency.record_many(100_000, 10_000);
                tally.seconds = seconds / 6.0;
            }
        });
        let results = edited(results, |results| {
            results.plan.points[0].open_loop = true;
            results.plan.points[0].metric = Metric::pooled(Percentile::P50);
        });
        is_settled(&results, 0, None)
    };
    assert!(!is_settled_after(2.0) && is_settled_after(9.0));
}
