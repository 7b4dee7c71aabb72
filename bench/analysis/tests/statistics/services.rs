//! Services, whose work may come in lumps or be put off until their turn has ended.

use ioduel_results::GateOutcome::{CannotTell, Pass, Regression};
use ioduel_results::{Cell, CheckedBodies, Metric, Program, Results, Round, ServiceRound};

use crate::simulation::*;

/// Twenty rounds of two equal services, after `edit` has changed each round of the one called `new`.
fn services(edit: impl Fn(&mut Round)) -> Results {
    let mut noise = Noise::new();
    let rates = [(); 2].map(|()| (0..20).map(|_| 1e4 * noise.factor(0.003)).collect());
    run(&["old", "new"], &rates, |cell: &mut Cell| {
        cell.program = Program::External {
            command: String::new(),
        };
        for round in &mut cell.rounds {
            round.sustained = round.round % 4 == 2;
            round.bodies = Some(CheckedBodies {
                checked: 200,
                wrong: 0,
            });
            round.service = Some(ServiceRound {
                is_first: round.round == 1,
                between_turns_us: 0.0,
                memory_growth_bytes: 0.0,
                cpus: Some(1),
            });
            if cell.label == "new" {
                edit(round);
            }
        }
    })
}

#[test]
fn work_that_comes_in_rare_lumps_is_counted_in_full() {
    let results = services(|round| {
        if round.round % 5 == 0 {
            round.service.as_mut().unwrap().between_turns_us = 300.0;
        }
    });
    let cpu = entry(&results, "new").summary.figure(&Metric::Cpu).unwrap();
    assert!((cpu.value - 160.0).abs() < 1.0, "{cpu:?}");
    let pair = results.point(0).comparison("new", "old", &Metric::Cpu);
    assert!(covers(pair.unwrap().ratio, 1.6));
}

#[test]
fn work_that_is_put_off_until_after_a_turn_lowers_the_rate() {
    let results = services(|round| round.server.cpu_seconds = 2.0);
    let pair = results.point(0).comparison("new", "old", &Metric::Rate);
    assert!(covers(pair.unwrap().ratio, 0.5));
}

#[test]
fn a_pass_needs_rounds_of_sustained_load_that_agree() {
    let slower_by = |share: f64| {
        services(move |round| {
            let measurement = &mut round.measurement;
            let factor = if round.sustained { 1.0 - share } else { 1.03 };
            measurement.rate *= factor;
            measurement.tally.requests = measurement.rate as u64;
        })
    };
    assert_eq!(
        [0.0, 0.08].map(slower_by).map(gate_outcome),
        [Pass, Regression]
    );
    assert_eq!(
        gate_outcome(services(|round| round.sustained = false)),
        CannotTell
    );
}

#[test]
fn a_few_failures_prevent_a_pass_and_many_are_a_regression() {
    let refusing = |count| {
        services(move |round| {
            if round.round == 1 {
                round
                    .measurement
                    .tally
                    .statuses
                    .insert("500".to_owned(), count);
            }
        })
    };
    assert_eq!(
        [1, 50].map(refusing).map(gate_outcome),
        [CannotTell, Regression]
    );
    let garbling = services(|round| round.bodies.as_mut().unwrap().wrong = 4);
    assert_eq!(gate_outcome(garbling), Regression);
}

#[test]
fn time_that_another_entry_took_does_not_lower_the_rate() {
    let results = services(|round| {
        (round.measurement.tally.seconds, round.crowded_out_seconds) = (1.5, 0.5);
        round.measurement.rate /= 1.5;
    });
    let pair = results.point(0).comparison("new", "old", &Metric::Rate);
    assert!(covers(pair.unwrap().ratio, 1.0));
}
