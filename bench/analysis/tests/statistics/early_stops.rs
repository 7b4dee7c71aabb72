//! The stopping rule, on simulated rounds.

use super::*;
use crate::stats::stopping::{FINAL_SHARE, LOOK_SHARE, LOOKS, is_settled};

/// Adds noisy rounds of two entries until the rule stops them, or 80 have been run. The second
/// entry is `truth` times as fast as the first.
fn until_settled(noise: &mut Noise, truth: f64, gate: Option<f64>) -> Results {
    let mut results = run(&["a", "b"], &[Vec::new(), Vec::new()], |_| {});
    results
        .scenario
        .settings
        .extend(gate.map(|percent| ("fail-over".to_owned(), percent.into())));
    // With so small a margin, no tie ends a run before chance has had its tries.
    results.points[0].margin = gate.or(Some(0.01));
    for number in 1..=80 {
        for (cell, speed) in results.cells.iter_mut().zip([1.0, truth]) {
            cell.rounds
                .push(round((number, &(1e5 * speed * noise.factor(0.02)))));
        }
        if LOOKS.contains(&number) {
            results.points[0].error_share = Some(LOOK_SHARE);
            summarise(&mut results, 0);
            if is_settled(&results, &results.points[0], None) {
                return results;
            }
        }
    }
    results.points[0].error_share = Some(FINAL_SHARE);
    summarise(&mut results, 0);
    results
}

#[test]
fn all_the_looks_together_miss_the_truth_no_more_often_than_one() {
    let (mut noise, last) = (Noise::new(), 100);
    let misled = (0..4000).filter(|_| {
        let ratios: Vec<_> = (0..last).map(|_| noise.factor(0.03)).collect();
        let looks = LOOKS
            .into_iter()
            .map(|count| (count as usize, LOOK_SHARE))
            .filter(|&(count, _)| count < last);
        let mut looks = looks.chain([(last, FINAL_SHARE)]);
        looks.any(|(count, share)| {
            !covers(Interval::of(&ratios[..count], ALPHA * share).unwrap(), 1.0)
        })
    });
    assert!((120..=200).contains(&misled.count()));
}

#[test]
fn an_entry_seldom_beats_a_copy_of_itself_and_a_large_gap_ends_a_run_early() {
    let mut noise = Noise::new();
    let wins = (0..200).filter(|_| {
        until_settled(&mut noise, 1.0, None).comparisons[0].verdict != Verdict::Unclear
    });
    assert!(wins.count() <= 14);
    let results = until_settled(&mut noise, 1.5, None);
    assert!(results.comparisons[0].verdict == Verdict::A && results.cells[0].rounds.len() <= 9);
}

#[test]
fn a_gate_runs_until_it_knows() {
    let mut noise = Noise::new();
    for (truth, outcome) in [(1.0, Gate::Pass), (0.94, Gate::Regression)] {
        for _ in 0..10 {
            let results = until_settled(&mut noise, truth, Some(3.0));
            assert_eq!(gate(&results, 3.0).0, outcome);
            assert!(results.cells[0].rounds.len() < 80);
        }
    }
}

#[test]
fn a_percentile_is_not_settled_before_a_pause_could_have_been_seen() {
    let watched_for = |seconds: f64| {
        let mut results = pair(1.0, |cell| {
            for round in &mut cell.rounds {
                let tally = &mut round.measurement.tally;
                tally.histograms.latency.record_many(100_000, 10_000);
                tally.seconds = seconds / 6.0;
            }
        });
        (results.points[0].open_loop, results.points[0].metric) =
            (true, Metric::pooled(crate::Percentile::P50));
        summarise(&mut results, 0);
        is_settled(&results, &results.points[0], None)
    };
    assert!(!watched_for(2.0) && watched_for(9.0));
}
