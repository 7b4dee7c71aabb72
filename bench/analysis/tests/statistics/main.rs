//! The statistics on simulated rounds, where the truth is known.

mod disturbances;
mod early_stops;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::gate::{Gate, gate};
use super::*;
use crate::{
    ALPHA, Cell, Costs, Interval, Limit, Metric, Program, Results, Round, SloRate, Tally, Traits,
    Verdict, Workload,
};

struct Noise(Xoshiro256PlusPlus);

impl Noise {
    fn new() -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(7))
    }

    /// A factor whose logarithm is normal.
    fn factor(&mut self, deviation: f64) -> f64 {
        let (radius, angle): (f64, f64) = (self.0.random(), self.0.random());
        (deviation * (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * angle).cos())
            .exp()
    }

    /// Eight rounds of each entry, at these multiples of one rate.
    fn rates(&mut self, truths: &[f64], drift: f64, outliers: f64) -> Vec<Vec<f64>> {
        let (mut machine, mut rates) = (1e5, vec![Vec::new(); truths.len()]);
        for _ in 0..8 {
            machine *= self.factor(drift);
            for (rates, truth) in rates.iter_mut().zip(truths) {
                let stall = if self.0.random_bool(outliers) {
                    0.8
                } else {
                    1.0
                };
                rates.push(machine * truth * self.factor(0.03) * stall);
            }
        }
        rates
    }
}

/// A round of a saturated server.
fn round((number, &rate): (u64, &f64)) -> Round {
    let tally = Tally {
        requests: rate as u64,
        seconds: 1.0,
        cpu_seconds: 0.9,
        ..Tally::default()
    };
    Round {
        round: number,
        measurement: tally.into(),
        server: Costs {
            cpu_seconds: 1.0,
            ..Costs::default()
        },
        server_stalls_us: Vec::new(),
        load_cores: None,
        upstream: None,
        syn_retransmits: None,
        unscored_requests: 0,
        load_elasticity: Some(0.0),
        slo: None,
        bytes_per_connection: None,
    }
}

/// A run of saturated servers, after `edit` has changed what it likes.
fn run(models: &[&str], rates: &[Vec<f64>], edit: impl Fn(&mut Cell)) -> Results {
    let cell = |(model, rates): (&&str, &Vec<f64>)| {
        let program = Program::Model {
            model: model.to_string(),
            build: None,
        };
        let mut cell = Cell {
            traits: Some(Traits {
                twin: model.starts_with("uring").then(|| "epoll".to_owned()),
                ..Traits::default()
            }),
            rounds: (1..).zip(rates).map(round).collect(),
            ..Cell::new(model, program, Default::default())
        };
        edit(&mut cell);
        cell
    };
    let workload = Workload {
        baseline: models[0].to_owned(),
        gated: true,
        server_cpus: 1,
        load_threads: 1,
        ..Workload::default()
    };
    let mut results = Results {
        finished: true,
        points: vec![workload],
        cells: models.iter().zip(rates).map(cell).collect(),
        ..Results::default()
    };
    summarise(&mut results, 0);
    results
}

fn pair(truth: f64, edit: impl Fn(&mut Cell)) -> Results {
    let wobble = [1.0, 1.004, 0.996, 1.002, 0.998, 1.001];
    run(
        &["epoll", "uring"],
        &[
            vec![1e5; 6],
            wobble.map(|wobble| 1e5 * truth * wobble).to_vec(),
        ],
        edit,
    )
}

fn verdict_of(truth: f64, edit: impl Fn(&mut Cell)) -> Verdict {
    pair(truth, edit).comparisons[0].verdict
}

/// Makes the generator the limit of these models.
fn starved(models: &'static [&str]) -> impl Fn(&mut Cell) {
    move |cell| {
        let rounds = cell
            .rounds
            .iter_mut()
            .filter(|_| models.contains(&cell.model.as_str()));
        rounds
            .for_each(|round| (round.load_elasticity, round.server.cpu_seconds) = (Some(1.0), 0.6));
    }
}

fn covers(interval: Interval, truth: f64) -> bool {
    interval
        .bounds()
        .is_some_and(|(low, high)| low <= truth && truth <= high)
}

#[test]
fn intervals_cover_the_truth_95_times_in_100() {
    // Stalls fatten the tails, which makes Student's t a little cautious.
    for (truth, drift, outliers, most) in [
        (1.0, 0.0, 0.0, 0.96),
        (1.1, 0.0, 0.0, 0.96),
        (1.1, 0.3, 0.0, 0.96),
        (1.0, 0.3, 0.05, 0.975),
    ] {
        let mut noise = Noise::new();
        let covered = (0..4000).filter(|_| {
            let rates = noise.rates(&[1.0, truth], drift, outliers);
            let ratios: Vec<_> = rates[1].iter().zip(&rates[0]).map(|(a, b)| a / b).collect();
            covers(Interval::of(&ratios, ALPHA).unwrap(), truth)
        });
        let share = covered.count() as f64 / 4000.0;
        println!("truth {truth}, drift {drift}, outliers {outliers}: {share}");
        assert!(
            (0.94..most).contains(&share),
            "{share} with truth {truth}, drift {drift}, outliers {outliers}"
        );
    }
}

#[test]
fn unpaired_intervals_cover_it_too() {
    let mut noise = Noise::new();
    let covered = (0..4000).filter(|_| {
        let rates = noise.rates(&[1.0, 1.1], 0.0, 0.0);
        covers(
            Interval::unpaired(&rates[1][..5], &rates[0], ALPHA).unwrap(),
            1.1,
        )
    });
    assert!((3760..3860).contains(&covered.count()));
}

#[test]
fn six_equal_entries_seldom_give_any_interval_that_misses() {
    let (mut noise, models) = (
        Noise::new(),
        [
            "tokio",
            "tokio-uring",
            "glommio",
            "monoio",
            "epoll",
            "uring",
        ],
    );
    let misled = (0..300).filter(|_| {
        let results = run(&models, &noise.rates(&[1.0; 6], 0.3, 0.0), |_| {});
        results
            .comparisons
            .iter()
            .any(|pair| pair.metric == Metric::Rate && !covers(pair.ratio, 1.0))
    });
    // Uncorrected, about 70 runs of the 300 would have one.
    assert!((5..25).contains(&misled.count()));
}

#[test]
fn an_interval_matches_the_table_of_t() {
    let interval = Interval::of(&[1.0, 2.0, 3.0].map(f64::exp), ALPHA).unwrap();
    assert!((interval.high.unwrap().ln() - (2.0 + 4.302_653 / 3f64.sqrt())).abs() < 1e-4);
    assert_eq!(
        Interval::of(&[2.0], ALPHA),
        Some(Interval {
            value: 2.0,
            low: None,
            high: None
        })
    );
    assert_eq!(Interval::of(&[2.0, 0.0], ALPHA), None);
}

#[test]
fn a_verdict_follows_the_interval_and_the_margin() {
    assert_eq!(
        [1.2, 0.8, 1.02].map(|truth| verdict_of(truth, |_| {})),
        [Verdict::A, Verdict::B, Verdict::Tie]
    );
    let noisy = run(
        &["epoll", "uring"],
        &[vec![1e5; 3], vec![0.8e5, 1e5, 1.3e5]],
        |_| {},
    );
    assert_eq!(noisy.comparisons[0].verdict, Verdict::Unclear);
    let cpu = pair(1.2, |_| {}).comparisons.pop().unwrap();
    assert!(cpu.metric == Metric::Cpu && cpu.ratio.value < 0.84 && cpu.verdict == Verdict::A);
}

#[test]
fn controlled_pairs_come_first() {
    let results = run(
        &["tokio", "monoio", "epoll", "uring", "uring:direct=off"],
        &Noise::new().rates(&[1.0; 5], 0.0, 0.0),
        |_| {},
    );
    let rates = results
        .comparisons
        .iter()
        .filter(|pair| pair.metric == Metric::Rate);
    let pairs: Vec<_> = rates
        .map(|pair| {
            format!(
                "{}/{}{}",
                pair.a,
                pair.b,
                if pair.controlled { "*" } else { "" }
            )
        })
        .collect();
    assert_eq!(
        pairs,
        [
            "uring/epoll*",
            "uring:direct=off/uring*",
            "monoio/tokio",
            "epoll/tokio",
            "uring/tokio",
            "uring:direct=off/tokio"
        ]
    );
}

#[test]
fn a_pair_is_controlled_only_if_one_setting_in_effect_differs() {
    let controlled = |models: [&str; 2], settings: [&'static str; 2]| {
        let edit = |cell: &mut Cell| {
            cell.settings = Some(settings[usize::from(cell.model == models[1])].to_owned())
        };
        run(&models, &[vec![1e5; 2], vec![1e5; 2]], edit).comparisons[0].controlled
    };
    let (on, off) = ("direct=on sqpoll=off", "direct=off sqpoll=off");
    assert!(controlled(["uring", "uring:direct=off"], [on, off]));
    assert!(controlled(
        ["uring", "uring:sqpoll=on"],
        ["sqpoll=off taskrun=defer", "sqpoll=on taskrun=interrupt"]
    ));
    assert!(controlled(
        ["epoll:accept=reuseport", "uring"],
        ["accept=reuseport"; 2]
    ));
    // This kernel has no direct descriptors, so the option changed nothing.
    assert!(!controlled(["uring", "uring:direct=off"], [off, off]));
    assert!(!controlled(
        ["uring", "uring:direct=off:sqpoll=on"],
        [on, "direct=off sqpoll=on"]
    ));
    assert!(!controlled(
        ["epoll:accept=herd", "uring:sqpoll=on:direct=off"],
        ["accept=herd", "accept=reuseport direct=off sqpoll=on"]
    ));
}

#[test]
fn fast_errors_are_not_speed() {
    let faults: [fn(&mut Tally); 4] = [
        |tally| _ = tally.unscored_errors.insert("dropped".to_owned(), 1),
        |tally| _ = tally.statuses.insert("503".to_owned(), 1),
        |tally| _ = tally.errors.insert("timeout".to_owned(), 1),
        |tally| tally.unserved = 1,
    ];
    for fault in faults {
        let edit = |cell: &mut Cell| {
            if cell.model == "uring" {
                fault(&mut cell.rounds[0].measurement.tally);
            }
        };
        assert_eq!(
            [1.2, 1.0, 0.8].map(|truth| verdict_of(truth, edit)),
            [Verdict::Unclear, Verdict::Unclear, Verdict::B]
        );
    }
}

#[test]
fn a_cell_that_the_load_limited_can_win_but_not_lose_or_tie() {
    let results = pair(1.2, starved(&["uring"]));
    assert_eq!(results.cells[1].summary.limited_by, Some(Limit::Load));
    assert!(results.comparisons[0].verdict == Verdict::A && results.comparisons[0].bound);
    assert_eq!(
        [1.0, 0.8].map(|truth| verdict_of(truth, starved(&["uring"]))),
        [Verdict::Unclear; 2]
    );
    assert_eq!(
        verdict_of(1.2, starved(&["uring", "epoll"])),
        Verdict::Unclear
    );
}

#[test]
fn the_gate_passes_only_what_is_shown_to_be_within_the_margin() {
    let outcome = |results: Results| gate(&results, 3.0).0;
    assert_eq!(
        [1.2, 0.99, 0.97, 0.9].map(|truth| outcome(pair(truth, |_| {}))),
        [Gate::Pass, Gate::Pass, Gate::CannotTell, Gate::Regression]
    );
}

#[test]
fn the_gate_judges_cpu_where_the_generator_limits_the_rate_unless_the_rate_is_named() {
    let mut results = pair(1.0, starved(&["uring", "epoll"]));
    assert_eq!(
        (results.points[0].judged_metric(), gate(&results, 3.0).0),
        (&Metric::Cpu, Gate::Pass)
    );
    results.points[0].metric_is_named = true;
    summarise(&mut results, 0);
    assert_eq!(
        (results.points[0].judged_metric(), gate(&results, 3.0).0),
        (&Metric::Rate, Gate::CannotTell)
    );
}

#[test]
fn equal_cpu_does_not_excuse_an_entry_that_serves_far_less() {
    let waits = |cell: &mut Cell| {
        starved(&["epoll", "poll"])(cell);
        for round in cell.rounds.iter_mut().filter(|_| cell.model == "uring") {
            round.server.cpu_seconds = 0.06;
        }
    };
    let rates = [1e5, 1e5, 1e4].map(|rate| vec![rate, rate * 1.001, rate * 0.999]);
    let results = run(&["epoll", "poll", "uring"], &rates, waits);
    assert_eq!(
        (results.points[0].judged_metric(), gate(&results, 3.0).0),
        (&Metric::Cpu, Gate::Regression)
    );
}

#[test]
fn nothing_that_went_wrong_with_either_entry_lets_a_gate_pass() {
    let wrongs: [fn(&mut Cell); 5] = [
        |cell| cell.failure = Some("it exited".to_owned()),
        |cell| cell.probe_faults.push("errors".to_owned()),
        |cell| cell.limit_reached = Some("the log is full".to_owned()),
        |cell| {
            _ = cell.rounds[0]
                .measurement
                .tally
                .unscored_errors
                .insert("reset".to_owned(), 1)
        },
        |cell| cell.rounds.clear(),
    ];
    for (wrong, model) in wrongs
        .into_iter()
        .flat_map(|wrong| [(wrong, "epoll"), (wrong, "uring")])
    {
        let results = pair(1.2, |cell| {
            if cell.model == model {
                wrong(cell)
            }
        });
        assert_eq!(gate(&results, 3.0).0, Gate::CannotTell);
    }
    let mut without_deliveries = pair(1.0, |_| {});
    without_deliveries.points[0].subscribers = 10;
    summarise(&mut without_deliveries, 0);
    assert_eq!(gate(&without_deliveries, 3.0).0, Gate::CannotTell);
}

#[test]
fn a_rate_that_held_in_only_some_rounds_is_no_figure() {
    let results = pair(1.0, |cell| {
        for round in &mut cell.rounds {
            let rate = (round.round == 1 || cell.model == "epoll").then_some(744.0);
            round.slo = Some(SloRate {
                rate,
                load_limited: false,
            });
        }
    });
    let held = results
        .cells
        .iter()
        .map(|cell| cell.summary.slo_rate.is_some());
    assert_eq!(Vec::from_iter(held), [true, false]);
}

#[test]
fn a_pair_is_controlled_only_by_the_options_that_its_workload_uses() {
    let controlled = |models: [&str; 2], files: [&str; 2], uses_files| {
        let edit = |cell: &mut Cell| {
            cell.settings = Some(format!(
                "files={}",
                files[usize::from(cell.model == models[1])]
            ))
        };
        let mut results = run(&models, &[vec![1e5; 2], vec![1e5; 2]], edit);
        results.points[0].uses_files = uses_files;
        summarise(&mut results, 0);
        results.comparisons[0].controlled
    };
    let (twins, variants) = (["epoll", "uring"], ["epoll", "epoll:files=sendfile"]);
    assert!(
        controlled(twins, ["inline", "offload"], false)
            && !controlled(twins, ["inline", "offload"], true)
    );
    assert!(
        controlled(variants, ["inline", "sendfile"], true)
            && !controlled(variants, ["inline", "sendfile"], false)
    );
    // With TLS the server reads the file after all, and announces that.
    assert!(!controlled(variants, ["inline", "inline"], true));
}

#[test]
fn a_diff_takes_the_days_speed_out_through_the_control() {
    let day = |speed: f64, truth: f64| {
        let wobble = [1.0, 1.004, 0.996, 1.002, 0.998];
        run(
            &["epoll", "uring"],
            &[
                wobble.map(|wobble| speed / wobble).to_vec(),
                wobble.map(|wobble| speed * truth * wobble).to_vec(),
            ],
            |_| {},
        )
    };
    let gates = |new: Results| {
        diff::changes(&day(1e5, 1.2), &new, diff::Scope::Gated, None, None)
            .iter()
            .map(|change| change.decision(3.0).gate)
            .collect::<Vec<_>>()
    };
    assert_eq!(gates(day(0.8e5, 1.2)), [Gate::Regression, Gate::Pass]);
    assert_eq!(gates(day(1.2e5, 1.05)), [Gate::Pass, Gate::Regression]);
}
