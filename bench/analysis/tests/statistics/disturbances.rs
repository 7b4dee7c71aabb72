//! Stalls, pauses and contention, planted in simulated rounds.

use ioduel_analysis::holds_target;
use ioduel_results::{
    Background, Cell, Contention, Cores, GateOutcome, Holdup, Limit, Percentile, Problem, Results,
    Side, Slo, Tally, Verdict, Workload,
};

use crate::simulation::*;

/// Makes each round 10,000 requests of 100 µs, but for these latency spikes. Each is given as its
/// milliseconds, and those of the stalls of the load and of the server; and has a turn to itself.
fn hold_up(cell: &mut Cell, holdups: &[(u64, u64, u64)]) {
    for round in &mut cell.rounds {
        let mut tally = Tally {
            requests: 10_000,
            seconds: 1.0,
            stalled_seconds: 0.01,
            ..Tally::default()
        };
        for (turn, &(millis, load, server)) in holdups.iter().enumerate() {
            let requests = 10 * millis;
            tally.holdups.push(Holdup {
                turn,
                delay_us: 1000 * millis,
                requests,
                load_stalled_us: 1000 * load,
            });
            (1..=requests).for_each(|place| tally.histograms.latency.record(place * 100_000));
            round.server_stalls_us.push(1000 * server);
        }
        let latency = &mut tally.histograms.latency;
        latency.record_many(100_000, 10_000 - latency.len());
        for at in [Percentile::P50, Percentile::P99] {
            tally
                .histograms
                .windows
                .entry(at)
                .or_default()
                .record(100_000);
        }
        round.measurement = tally.into();
        (round.server.cores, round.load_cores) = (Some(Cores::default()), Some(Cores::default()));
    }
}

/// The second of two entries has `own` latency spikes besides those that both have.
fn held_up(both: &[(u64, u64, u64)], own: &[(u64, u64, u64)]) -> Results {
    let results = pair(1.0, |cell| {
        let own = if cell.label == "uring" { own } else { &[] };
        hold_up(cell, &[both, own].concat())
    });
    edited(results, |results| results.plan.points[0].open_loop = true)
}

fn pauses(results: &Results) -> Vec<Option<(f64, f64)>> {
    let pauses = results.cells().map(|cell| cell.summary.pauses);
    pauses
        .map(|pauses| Some((pauses?.micros, pauses?.per_second)))
        .collect()
}

#[test]
fn a_tail_that_stalls_explain_is_the_machines() {
    let results = held_up(&[(20, 18, 0), (20, 0, 15)], &[]);
    assert_eq!(pauses(&results), [None, None]);
    assert_eq!(
        entry(&results, "uring").summary.machine_tail,
        Some(Percentile::P99)
    );
}

#[test]
fn a_pause_that_no_stall_explains_is_named_and_is_not_the_machines() {
    let results = held_up(&[(4, 4, 0), (8, 0, 10)], &[(20, 0, 2)]);
    assert_eq!(pauses(&results), [None, Some((20e3, 1.0))]);
    assert_eq!(entry(&results, "uring").summary.machine_tail, None);
}

#[test]
fn a_spike_in_a_workload_that_waits_for_a_disk_is_not_a_pause() {
    let uses: [fn(&mut Workload); 3] = [
        |workload| workload.uses_log = true,
        |workload| workload.bypasses_page_cache = true,
        |workload| workload.evicts_files = true,
    ];
    for use_disk in uses {
        let results = edited(held_up(&[], &[(20, 0, 2)]), |results| {
            use_disk(&mut results.plan.points[0])
        });
        assert_eq!(pauses(&results), [None, None]);
    }
}

#[test]
fn neither_a_tick_of_stolen_time_nor_shorter_stalls_hide_a_pause() {
    let named = [None, Some((20e3, 1.0))];
    assert_eq!(pauses(&held_up(&[], &[(20, 0, 10)])), named);
    assert_eq!(pauses(&held_up(&[(7, 7, 0)], &[(20, 0, 0)])), named);
}

#[test]
fn short_unexplained_spikes_are_pauses_only_where_others_lack_them() {
    assert_eq!(pauses(&held_up(&[(3, 0, 0)], &[])), [None, None]);
    assert_eq!(
        pauses(&held_up(&[], &[(3, 0, 0)])),
        [None, Some((3e3, 1.0))]
    );
    assert_eq!(pauses(&held_up(&[(20, 0, 0)], &[])), [Some((20e3, 1.0)); 2]);
}

#[test]
fn a_target_is_missed_by_a_pause_and_not_by_a_stall() {
    let slo = Slo {
        percentile: Percentile::P99,
        limit: "2ms".parse().unwrap(),
    };
    let holds =
        |holdups: &[_]| holds_target(&entry(&held_up(holdups, &[]), "epoll").cell.rounds[0], &slo);
    assert!(holds(&[(5, 0, 0)]) && holds(&[(30, 0, 25)]) && holds(&[(30, 25, 0), (5, 0, 0)]));
    assert!(!holds(&[(30, 0, 0)]) && !holds(&[(30, 25, 0), (20, 0, 0)]));
}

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
