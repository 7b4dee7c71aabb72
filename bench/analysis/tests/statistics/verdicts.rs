//! Which pairs are compared, and which verdicts they earn.

use ioduel_results::{Cell, Limit, Metric, Part, Problem, SloRate, Tally, Verdict};

use crate::simulation::*;

#[test]
fn a_verdict_follows_the_interval_and_the_margin() {
    assert_eq!(
        [1.2, 0.8, 1.02].map(|truth| verdict_of(truth, |_| {})),
        [Verdict::A, Verdict::B, Verdict::Tie]
    );
    let rates = [vec![1e5; 3], vec![0.8e5, 1e5, 1.3e5]];
    let noisy = run(&["epoll", "uring"], &rates, |_| {});
    assert_eq!(first_comparison(&noisy).verdict, Verdict::Unclear);

    let results = pair(1.2, |_| {});
    let cpu = results.point(0).comparison("uring", "epoll", &Metric::Cpu);
    assert!(cpu.is_some_and(|cpu| cpu.ratio.value < 0.84 && cpu.verdict == Verdict::A));
}

#[test]
fn the_remedy_for_an_unresolved_difference_is_more_rounds_where_its_part_sets_them() {
    let rates = [vec![1e5; 3], vec![0.8e5, 1e5, 1.3e5]];
    for (fixed_part, has_fixed_rounds) in [("noisy", true), ("another", false)] {
        let results = edited(run(&["epoll", "uring"], &rates, |_| {}), |results| {
            results.plan.points[0].part = "noisy".to_owned();
            let part = |name: &str| Part {
                name: name.to_owned(),
                settings: ((name == fixed_part).then(|| ("rounds".to_owned(), 3.into())))
                    .into_iter()
                    .collect(),
            };
            results.plan.scenario.parts = vec![part("noisy"), part("another")];
        });
        let remedy = Problem::Unresolved { has_fixed_rounds };
        let mut notes = results.analysis.answer.notes.iter();
        assert!(notes.any(|note| note.problem == remedy), "{fixed_part}");
    }
}

#[test]
fn controlled_pairs_come_first() {
    let models = ["tokio", "monoio", "epoll", "uring", "uring:direct=off"];
    let results = run(&models, &Noise::new().rates(&[1.0; 5], 8, 0.0, 0.0), |_| {});
    let pairs: Vec<_> = (results.analysis.points[0].comparisons.iter())
        .filter(|pair| pair.metric == Metric::Rate)
        .map(|pair| (pair.a.as_str(), pair.b.as_str(), pair.controlled))
        .collect();
    assert_eq!(
        pairs,
        [
            ("uring", "epoll", true),
            ("uring:direct=off", "uring", true),
            ("monoio", "tokio", false),
            ("epoll", "tokio", false),
            ("uring", "tokio", false),
            ("uring:direct=off", "tokio", false),
        ]
    );
}

/// Whether two models that announced these settings are a controlled pair.
fn is_controlled(models: [&str; 2], settings: [&str; 2], uses_files: bool) -> bool {
    let announce = |cell: &mut Cell| {
        cell.settings = Some(settings[usize::from(cell.label == models[1])].to_owned())
    };
    let results = run(&models, &[vec![1e5; 2], vec![1e5; 2]], announce);
    let results = edited(results, |results| {
        results.plan.points[0].uses_files = uses_files
    });
    first_comparison(&results).controlled
}

#[test]
fn a_pair_is_controlled_only_if_one_setting_in_effect_differs() {
    let controlled = |models, settings| is_controlled(models, settings, false);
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
fn a_pair_is_controlled_only_by_the_options_that_its_workload_uses() {
    let (twins, variants) = (["epoll", "uring"], ["epoll", "epoll:files=sendfile"]);
    let (inline, offload, sendfile) = ("files=inline", "files=offload", "files=sendfile");
    assert!(is_controlled(twins, [inline, offload], false));
    assert!(!is_controlled(twins, [inline, offload], true));
    assert!(is_controlled(variants, [inline, sendfile], true));
    assert!(!is_controlled(variants, [inline, sendfile], false));
    // With TLS the server reads the file after all, and announces that.
    assert!(!is_controlled(variants, [inline, inline], true));
}

#[test]
fn an_entry_with_errors_can_lose_but_not_win_or_tie() {
    let faults: [fn(&mut Tally); 4] = [
        |tally| _ = tally.unscored_errors.insert("dropped".to_owned(), 1),
        |tally| _ = tally.statuses.insert("503".to_owned(), 1),
        |tally| _ = tally.errors.insert("timeout".to_owned(), 1),
        |tally| tally.unserved = 1,
    ];
    for fault in faults {
        let edit = |cell: &mut Cell| {
            if cell.label == "uring" {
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
fn an_entry_that_the_load_generator_limited_can_win_but_not_lose_or_tie() {
    let results = pair(1.2, starved(&["uring"]));
    let comparison = first_comparison(&results);
    assert_eq!(
        entry(&results, "uring").summary.limited_by,
        Some(Limit::Load)
    );
    assert!(comparison.verdict == Verdict::A && comparison.bound);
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
fn a_rate_that_held_in_only_some_rounds_is_no_figure() {
    let results = pair(1.0, |cell| {
        for round in &mut cell.rounds {
            let rate = (round.round == 1 || cell.label == "epoll").then_some(744.0);
            round.slo = Some(SloRate {
                rate,
                load_limited: false,
            });
        }
    });
    let held = |label| entry(&results, label).summary.slo_rate.is_some();
    assert!(held("epoll") && !held("uring"));
}
