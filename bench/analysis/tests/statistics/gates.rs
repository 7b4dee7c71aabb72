//! `--fail-over`, in one run and between two.

use ioduel_analysis::diff;
use ioduel_results::GateOutcome::{CannotTell, Pass, Regression};
use ioduel_results::{Cell, Metric, Problem, Results, Verdict};

use crate::simulation::*;

#[test]
fn a_gate_passes_only_what_is_shown_to_be_within_its_margin() {
    assert_eq!(
        [1.2, 0.99, 0.97, 0.9].map(|truth| gate_outcome(pair(truth, |_| {}))),
        [Pass, Pass, CannotTell, Regression]
    );
}

#[test]
fn only_a_gate_that_cannot_tell_asks_for_a_larger_budget() {
    for (lowest, outcome) in [(0.99e5, Pass), (0.9e5, CannotTell)] {
        let spread = [lowest, 1.2e5].repeat(3);
        let rates = [vec![1e5; 6], spread];
        let results = with_gate(run(&["epoll", "uring"], &rates, |_| {}));
        assert_eq!(first_comparison(&results).verdict, Verdict::Unclear);
        let mut notes = results.analysis.answer.notes.iter();
        let asks = notes.any(|note| matches!(note.problem, Problem::Unresolved { .. }));
        assert_eq!(results.analysis.gate.unwrap().outcome, outcome);
        assert_eq!(asks, outcome == CannotTell);
    }
}

#[test]
fn cpu_time_decides_where_the_generator_limits_the_rate_unless_the_rate_is_named() {
    let limited = || pair(1.0, starved(&["uring", "epoll"]));
    assert_eq!(gate_outcome(limited()), Pass);
    let named = edited(limited(), |results| {
        results.plan.points[0].metric_is_named = true
    });
    assert_eq!(gate_outcome(named), CannotTell);
}

#[test]
fn equal_cpu_time_does_not_excuse_an_entry_that_serves_far_less() {
    let waits = |cell: &mut Cell| {
        starved(&["epoll", "poll"])(cell);
        for round in cell.rounds.iter_mut().filter(|_| cell.label == "uring") {
            round.server.cpu_seconds = 0.06;
        }
    };
    let rates = [1e5, 1e5, 1e4].map(|rate| vec![rate, rate * 1.001, rate * 0.999]);
    let results = run(&["epoll", "poll", "uring"], &rates, waits);
    assert_eq!(gate_outcome(results), Regression);
}

#[test]
fn an_equal_rate_does_not_excuse_an_entry_that_uses_far_more_cpu_time() {
    let results = pair(1.0, |cell| {
        for round in cell.rounds.iter_mut().filter(|_| cell.label == "epoll") {
            round.server.cpu_seconds = 0.85;
        }
    });
    let gate = with_gate(results).analysis.gate.unwrap();
    assert_eq!(
        gate.line,
        "REGRESSION: uring is over 3% worse than the baseline in CPU per request."
    );
}

#[test]
fn nothing_that_went_wrong_with_either_entry_lets_a_gate_pass() {
    let faults: [fn(&mut Cell); 6] = [
        |cell| cell.failure = Some("it exited".to_owned()),
        |cell| cell.unavailable = Some("io_uring is disabled".to_owned()),
        |cell| cell.probe_faults.push("errors".to_owned()),
        |cell| cell.limit_reached = Some("the log is full".to_owned()),
        |cell| {
            let tally = &mut cell.rounds[0].measurement.tally;
            tally.unscored_errors.insert("reset".to_owned(), 1);
        },
        |cell| cell.rounds.clear(),
    ];
    for fault in faults {
        for label in ["epoll", "uring"] {
            let results = pair(1.2, |cell| {
                if cell.label == label {
                    fault(cell);
                    cell.rounds.retain(|_| cell.unavailable.is_none());
                }
            });
            assert_eq!(gate_outcome(results), CannotTell);
        }
    }
}

#[test]
fn a_metric_that_was_not_measured_does_not_let_a_gate_pass() {
    let without_deliveries = edited(pair(1.0, |_| {}), |results| {
        results.plan.points[0].subscribers = 10;
        results.plan.points[0].metric = Metric::CpuPerDelivery;
    });
    assert_eq!(gate_outcome(without_deliveries), CannotTell);
}

#[test]
fn a_diff_takes_the_machines_speed_out_through_the_control() {
    let day = |speed: f64, truth: f64| {
        let wobble = [1.0, 1.004, 0.996, 1.002, 0.998];
        let rates = [
            wobble.map(|wobble| speed / wobble).to_vec(),
            wobble.map(|wobble| speed * truth * wobble).to_vec(),
        ];
        run(&["epoll", "uring"], &rates, |_| {})
    };
    let line = |new: Results| {
        let options = diff::Options {
            metric: Some(Metric::Rate),
            fail_over: Some(3.0),
            ..diff::Options::default()
        };
        let diff = diff::between(&day(1e5, 1.2), &new, &options);
        diff.gate.unwrap().line
    };
    assert_eq!(
        line(day(0.8e5, 1.2)),
        "REGRESSION: epoll is over 3% worse than before in throughput."
    );
    assert_eq!(
        line(day(1.2e5, 1.05)),
        "REGRESSION: uring is over 3% worse than before in throughput."
    );
}
