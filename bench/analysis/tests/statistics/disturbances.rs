//! Contention, planted in simulated rounds.

use ioduel_results::{
    Background, Cell, Contention, Cores, GateOutcome, Limit, Problem, Results, Side, Verdict,
};

use crate::simulation::*;

/// Other work takes this share of the server's core from these models.
fn crowded(models: &'static [&str], share: f64) -> impl Fn(&mut Cell) {
    move |cell| {
        let share = if models.contains(&cell.label.as_str()) {
            share
        } else {
            0.0
        };
        for round in &mut cell.rounds {
            let cores = Some(Cores {
                busy_seconds: 1.0,
                ..Cores::default()
            });
            (round.server.cores, round.load_cores) = (cores, cores);
            (round.server.cpu_seconds, round.server.run_queue_seconds) = (1.0 - share, Some(share));
            round.measurement.tally.run_queue_seconds = Some(0.0);
        }
    }
}

/// The run as if this share of the server's core had been busy while no load was sent.
fn with_background(results: Results, server: f64) -> Results {
    edited(results, |results| {
        results.measurements.points[0].background = vec![Background { server, load: 0.0 }]
    })
}

#[test]
fn a_servers_own_context_switches_are_not_other_work() {
    let results = pair(1.0, |cell| {
        crowded(&["uring"], 0.12)(cell);
        (cell.rounds.iter_mut()).for_each(|round| round.server.context_switches = Some(64_000));
    });
    assert!(entry(&results, "uring").summary.contention.is_none());
    let results = pair(1.0, crowded(&["uring"], 0.12));
    assert!(entry(&results, "uring").summary.contention.is_some());
}

#[test]
fn contention_earns_no_tie_and_no_pass_and_the_usual_stalls_are_not_contention() {
    let both = &["epoll", "uring"];
    let results = pair(1.0, crowded(both, 0.5));
    assert_eq!(
        entry(&results, "epoll").summary.contention,
        Some(Contention::OtherWork {
            side: Side::Server,
            share: 0.5
        })
    );
    assert_eq!(first_comparison(&results).verdict, Verdict::Unclear);
    assert_eq!(gate_outcome(results), GateOutcome::CannotTell);
    assert_eq!(verdict_of(1.0, crowded(both, 0.02)), Verdict::Tie);
    assert_eq!(verdict_of(0.8, crowded(both, 0.5)), Verdict::B);
    assert_eq!(verdict_of(0.8, crowded(&["uring"], 0.2)), Verdict::Unclear);
}

#[test]
fn the_kernels_work_on_a_log_is_not_contention_but_another_program_beside_it_is() {
    let results = pair(1.0, crowded(&["uring"], 0.2));
    assert!(entry(&results, "uring").summary.contention.is_some());
    let results = edited(results, |results| results.plan.points[0].uses_log = true);
    assert_eq!(entry(&results, "uring").summary.contention, None);
    let results = with_background(results, 1.0);
    assert!(entry(&results, "uring").summary.contention.is_some());
}

#[test]
fn workers_that_share_a_cpu_are_contended_only_if_it_is_busy_with_no_load() {
    for (server, is_contended) in [(0.05, false), (1.0, true)] {
        let results = with_background(pair(1.0, crowded(&["uring"], 0.2)), server);
        assert_eq!(
            entry(&results, "uring").summary.contention.is_some(),
            is_contended
        );
    }
}

#[test]
fn stolen_time_is_not_blamed_on_programs_that_the_user_could_stop() {
    let results = pair(1.0, |cell| {
        crowded(&[], 0.0)(cell);
        for round in &mut cell.rounds {
            round.load_cores.as_mut().unwrap().stolen_seconds = 0.25;
        }
    });
    assert_eq!(
        entry(&results, "epoll").summary.contention,
        Some(Contention::Hypervisor {
            side: Side::Load,
            share: 0.25
        })
    );
}

#[test]
fn threads_that_wait_for_each_other_are_not_contention() {
    let results = pair(1.0, |cell| {
        crowded(&[], 0.0)(cell);
        cell.rounds
            .iter_mut()
            .for_each(|round| round.server.run_queue_seconds = Some(40.0));
    });
    assert_eq!(
        entry(&results, "epoll").summary.limited_by,
        Some(Limit::Server)
    );
}

#[test]
fn drift_is_the_spread_of_the_rounds_that_all_entries_share() {
    let drift_of = |rates: [f64; 3]| {
        let results = run(
            &["epoll", "uring"],
            &[rates.to_vec(), rates.to_vec()],
            |_| {},
        );
        let mut notes = results.analysis.answer.notes.iter();
        notes.find_map(|note| match note.problem {
            Problem::Drift(ratio) => Some((100.0 * (ratio - 1.0)).round()),
            _ => None,
        })
    };
    assert_eq!(
        [drift_of([1e5, 1.5e5, 1.2e5]), drift_of([1e5, 1.05e5, 1e5])],
        [Some(50.0), None]
    );
}
