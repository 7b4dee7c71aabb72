//! Each kind of finding, in its words.

use ioduel_results::stats::gate::Gate;
use ioduel_results::{Contention, Metric, Pauses, Percentile, Side, Slo, SloRate, Workload};
use serde_json::json;

use super::simulated::{Profile, Run, paced, peak, phrased, swept, times};
use crate::{Format, Terminal, answer, gate, render, repeat};

fn costing(cpu_micros: f64, calls: f64) -> Profile {
    Profile {
        cpu_micros,
        calls,
        ..Profile::default()
    }
}

fn exact(cpu_micros: f64, calls: f64) -> Profile {
    Profile {
        noise: 1e-5,
        ..costing(cpu_micros, calls)
    }
}

fn pair(workload: Workload, epoll: Profile, uring: Profile) -> Run {
    let mut run = Run::new(1);
    run.point(workload, &[("epoll", epoll), ("uring", uring)]);
    run
}

fn said(run: &Run) -> String {
    let answer = answer::of(&run.results);
    [
        answer.sentences,
        vec![answer.trust],
        Vec::from_iter(answer.advice),
    ]
    .concat()
    .join("\n")
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    let unwrapped = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(unwrapped.contains(words), "no `{words}` in:\n{text}");
}

fn first(run: &Run) -> String {
    answer::of(&run.results).sentences.remove(0)
}

/// Entries by their CPU per request, with next to no noise.
fn costs<'a>(entries: &[(&'a str, f64)]) -> Vec<(&'a str, Profile)> {
    entries
        .iter()
        .map(|&(model, cpu)| (model, exact(cpu, 2.0)))
        .collect()
}

/// The default scenario's shape and questions, with each entry's CPU at full and at partial load.
fn default_run(full: &[(&str, f64)], partial: &[(&str, f64)]) -> Run {
    let mut run = Run::new(1);
    run.point(phrased(peak("full"), "at full load"), &costs(full));
    run.point(
        phrased(paced("partial"), "at partial load"),
        &costs(partial),
    );
    run.asking(json!([
        { "change": { "name": "io_uring itself", "pairs": [["uring", "epoll"]] }, "metric": "cpu_us_per_request" },
        { "best": "runtime", "metric": "cpu_us_per_request" },
    ]));
    run
}

#[test]
fn a_reversal_below_full_load_is_told_and_no_control_is_called_a_runtime() {
    let run = default_run(
        &[
            ("tokio", 8.0),
            ("monoio", 6.8),
            ("glommio", 10.0),
            ("epoll", 6.0),
            ("uring", 5.4),
        ],
        &[
            ("tokio", 14.0),
            ("monoio", 15.4),
            ("glommio", 21.0),
            ("epoll", 12.0),
            ("uring", 13.2),
        ],
    );
    assert_eq!(
        answer::of(&run.results).sentences[..3],
        [
            "io_uring itself pays only at full load: uring uses 10% less CPU per request than epoll (10% to 10%). \
             At partial load, uring uses 10% more (10% to 10%). The two differ in nothing else.",
            "The cheapest runtime at full load is monoio: monoio uses 15% less CPU per request than tokio (15% to 15%), \
             while glommio uses 25% more (25% to 25%).",
            "No runtime is cheaper than tokio at partial load: glommio uses 50% more CPU per request than tokio (50% to 50%).",
        ]
    );
}

#[test]
fn a_tie_is_an_answer_and_needs_no_advice() {
    let level = [
        ("tokio", 8.0),
        ("monoio", 7.9),
        ("epoll", 6.0),
        ("uring", 5.9),
    ];
    assert_eq!(
        said(&default_run(&level, &level)),
        "io_uring itself makes little difference at full load and at partial load: uring is within 2% of epoll in CPU per request. \
         The two differ in nothing else.\n\
         The choice of runtime makes little difference at full load and at partial load: each is within 2% of tokio in CPU per request.\n\
         Trust: good. 6 of 6 gaps are decided, in 6 rounds over loopback."
    );
}

#[test]
fn a_failed_entry_is_named_second_and_the_winner_is_only_of_the_rest() {
    let mut run = Run::new(1);
    run.point(
        peak(""),
        &costs(&[("tokio", 8.0), ("monoio", 6.4), ("compio", 4.0)]),
    );
    run.results.cells[2].failure = Some("it exited with status 7".to_owned());
    let sentences = answer::of(&run.settle().results).sentences;
    assert_says(
        &sentences[0],
        "Of those that could be judged, the fastest runtime at full load is monoio",
    );
    assert_eq!(sentences[1], "compio failed: it exited with status 7.");
    assert_says(&said(&run), "Trust: fair. 1 of 2 gaps are decided");
}

#[test]
fn one_entry_gets_its_figure() {
    let mut run = Run::new(1);
    run.point(peak(""), &costs(&[("tokio", 8.0)]));
    assert_eq!(
        first(&run),
        "At full load, the rate of tokio is 125k/s (125k/s to 125k/s)."
    );
}

#[test]
fn fifteen_entries_still_make_a_short_answer() {
    let labels: Vec<_> = (0..15).map(|index| format!("runtime-{index}")).collect();
    let entries: Vec<_> = (labels.iter().zip(0..))
        .map(|(label, index)| (label.as_str(), 20.0 * 0.92f64.powi(index)))
        .collect();
    let mut run = Run::new(1);
    for part in ["a", "b", "c", "d", "e", "f", "g"] {
        run.point(peak(part), &costs(&entries));
    }
    let answer = answer::of(&run.results);
    assert_says(
        &answer.sentences[0],
        "The fastest runtime in \"a\" is runtime-14: runtime-14 serves 3.2x as many",
    );
    assert_eq!(answer.sentences.len(), 6);
    assert!(
        answer.sentences.iter().all(|sentence| sentence.len() < 160) && !answer.more.is_empty()
    );
}

#[test]
fn a_run_that_decided_nothing_says_so_and_has_low_trust() {
    let noisy = Profile {
        noise: 0.5,
        ..Profile::default()
    };
    let mut run = Run::new(1);
    run.point(
        peak(""),
        &[("tokio", noisy), ("monoio", noisy), ("compio", noisy)],
    );
    assert_eq!(
        first(&run),
        "It is unclear which runtime is fastest at full load."
    );
    assert_says(&said(&run), "Trust: low. No gap is decided");
    assert_says(&said(&run), "--budget");
}

#[test]
fn two_changes_are_weighed_against_each_other_whichever_is_larger() {
    let with = |pool_each: f64, ring: f64| {
        let mut run = Run::new(1);
        run.point(
            peak(""),
            &costs(&[("pool", 20.0), ("pool each", pool_each), ("ring", ring)]),
        );
        run.asking(json!([{
            "change": { "name": "group commit", "pairs": [["pool", "pool each"]] },
            "versus": { "name": "a ring", "pairs": [["ring", "pool"]] },
        }]));
        first(&run)
    };
    assert_eq!(
        with(100.0, 16.0),
        "Group commit matters several times more than a ring at full load: the first improves the rate by 5.0x, \
         and the second improves it by 25%."
    );
    assert_says(&with(22.0, 25.0), "A ring matters more than group commit");
    assert_says(
        &with(20.2, 20.2),
        "Neither group commit nor a ring is shown to matter more",
    );
}

#[test]
fn a_gap_is_accounted_for_only_where_the_calls_explain_it() {
    let with = |epoll, calls| said(&pair(peak(""), exact(epoll, calls), exact(6.0, 0.0)));
    assert_says(
        &with(6.46, 2.0),
        "At full load, uring serves 8% more requests a second than epoll (8% to 8%). \
         Why: uring makes 2 system calls fewer for each request. At 0.22µs each, that is 0.44µs of the 0.46µs of CPU",
    );
    for (epoll, calls) in [(12.0, 2.0), (6.46, 0.1), (6.46, 9.0), (5.0, 2.0)] {
        assert!(
            !with(epoll, calls).contains("it saves"),
            "{}",
            with(epoll, calls)
        );
    }
}

#[test]
fn fewer_calls_are_no_cause_unless_they_are_far_fewer_and_save_cpu() {
    let with = |calls, cpu| {
        let quick = Profile {
            latency_micros: 20.0,
            ..exact(cpu, calls)
        };
        said(&pair(paced(""), exact(8.0, 12.0), quick))
    };
    assert_says(&with(6.0, 7.0), "uring needs fewer system calls");
    for answer in [with(11.5, 7.0), with(6.0, 9.0)] {
        assert!(!answer.contains("Why"), "{answer}");
    }
}

#[test]
fn a_rate_that_the_generator_limited_is_judged_by_cpu_in_the_table_the_answer_and_the_gate() {
    let limited = |profile| Profile {
        ceiling: 100_000.0,
        ..profile
    };
    let gated = Workload {
        gated: true,
        ..peak("")
    };
    let mut run = pair(gated, limited(exact(8.0, 2.0)), limited(exact(8.1, 2.0)));
    run.results
        .scenario
        .settings
        .insert("fail-over".to_owned(), json!(3));
    assert_eq!(run.results.points[0].judged, Some(Metric::Cpu));
    let text = render(&run.results, Format::Table).unwrap();
    assert_says(&text, "uring 8.10µs within 2%");
    assert_says(&text, "uring is within 2% of epoll in CPU per request");
    assert_says(&text, "The load generator limited the rate");
    assert!(
        text.ends_with("PASS: nothing is over 3% worse than the baseline on CPU per request.\n"),
        "{text}"
    );
}

#[test]
fn an_entry_that_could_barely_keep_up_is_named() {
    let strained = Profile {
        latency_micros: 4000.0,
        ..costing(24.8, 2.0)
    };
    let mut run = Run::new(1);
    run.point(
        paced(""),
        &[("tokio", Profile::default()), ("glommio", strained)],
    );
    assert_says(
        &answer::of(&run.results).sentences[1],
        "glommio could barely keep up with the offered rate",
    );
}

#[test]
fn a_pause_is_named_and_a_stall_is_not_blamed_on_a_server() {
    let mut run = pair(paced(""), Profile::default(), Profile::default());
    run.results.cells[1].summary.pauses = Some(Pauses {
        micros: 20_000.0,
        per_second: 1.0,
    });
    run.results.cells[0].summary.machine_tail = Some(Percentile::P99);
    assert_says(
        &said(&run),
        "uring has pauses of its own, which are not the machine's: about 20.0ms every 1.00s.",
    );
    assert_says(
        &Terminal::default().whole(&run.results, false),
        "From p99 up, times that are not marked typical",
    );
    assert_says(
        &Terminal::default().whole(&run.results, true),
        "from p99 up",
    );
}

#[test]
fn a_sweep_says_up_to_where_a_change_pays_and_where_the_choice_stops_mattering() {
    let mut run = Run::new(1);
    for work in [0, 2, 50, 500] {
        let at = |cpu: f64| cpu + f64::from(work);
        let entries = [
            ("tokio", at(8.0)),
            ("monoio", at(7.0)),
            ("epoll", at(7.0)),
            ("uring", at(6.0)),
        ];
        run.point(swept("work", json!(work)), &costs(&entries));
    }
    let text = said(&run);
    assert_says(
        &text,
        "io_uring itself pays only up to 2 µs of work: uring serves 17% more",
    );
    assert_says(
        &text,
        "The choice of runtime makes little difference from 50 µs of work up: each is within 2% of tokio",
    );
}

#[test]
fn a_small_reply_has_its_unit_in_a_sweep_and_a_plus_is_better_for_any_metric() {
    for metric in [Metric::Rate, Metric::Cpu] {
        let mut run = Run::new(1);
        for bytes in [64, 16_384] {
            let workload = Workload {
                metric: metric.clone(),
                ..swept("bytes", json!(bytes))
            };
            run.point(workload, &costs(&[("epoll", 10.0), ("uring", 8.0)]));
        }
        let text = Terminal::default().whole(&run.results, false);
        assert_says(&text, "from 64B to 16KiB");
        let row = text
            .lines()
            .find(|line| line.starts_with("uring "))
            .unwrap();
        assert!(row.contains('+') && !row.contains('-'), "{text}");
    }
}

#[test]
fn entries_that_differ_in_an_option_have_different_descriptions() {
    let mut run = Run::new(1);
    run.point(
        peak(""),
        &costs(&[("epoll", 8.0), ("epoll:commit=each", 9.0)]),
    );
    run.results.cells[0].settings = Some("workers=1 commit=group".to_owned());
    let text = Terminal::default().whole(&run.results, false);
    assert_says(
        &text,
        "- epoll: hand-written loop on epoll, no runtime; one sync for all who wait",
    );
    assert_says(
        &text,
        "- epoll:commit=each: hand-written loop on epoll, no runtime; a sync for each record",
    );
}

#[test]
fn timers_are_named_when_they_decide_also_in_a_users_handler() {
    let waiting = |latency_micros| Profile {
        latency_micros,
        ..Profile::default()
    };
    let asked = Workload {
        sleep_millis: Some(1.0),
        uses_timers: true,
        ..paced("")
    };
    assert_says(
        &said(&pair(asked, waiting(2100.0), waiting(1100.0))),
        "Timers decide the result, not I/O: requests ask for a wait",
    );
    assert_says(
        &said(&pair(paced(""), waiting(2100.0), waiting(1100.0))),
        "If that is a timer, timers decide",
    );
    assert!(!said(&pair(paced(""), waiting(100.0), waiting(50.0))).contains("imer"));
}

#[test]
fn unknown_costs_are_explained_and_never_shown() {
    let mut run = pair(peak(""), exact(8.0, 2.0), exact(7.77, 1.23));
    run.results.cells[1].costs_unknown = Some("a daemon started it".to_owned());
    run.results.cells[1].rounds[0].server.peak_memory_bytes = 777;
    run.settle();
    assert_says(
        &said(&run),
        "The CPU time and memory of uring are unknown: a daemon started it.",
    );
    for text in [
        Terminal::default().whole(&run.results, true),
        render(&run.results, Format::Csv).unwrap(),
    ] {
        assert!(
            ["7.77", "777", "1.23"]
                .iter()
                .all(|figure| !text.contains(figure)),
            "{text}"
        );
    }
}

#[test]
fn a_target_names_the_requests_of_a_mix_that_miss_it() {
    let slo = Slo {
        percentile: Percentile::P99,
        limit: "2ms".parse().unwrap(),
    };
    let workload = Workload {
        open_loop: true,
        slo: Some(slo),
        metric: Metric::SloRate,
        ..peak("")
    };
    let mut run = pair(workload, Profile::default(), Profile::default());
    for round in run
        .results
        .cells
        .iter_mut()
        .flat_map(|cell| &mut cell.rounds)
    {
        round.slo = Some(SloRate {
            rate: Some(50_000.0),
            load_limited: false,
        });
        let groups = [("cheap", 100.0), ("heavy", 6000.0)]
            .map(|(name, micros)| (name.to_owned(), times(&[(micros, 10)])));
        round.measurement.tally.histograms.groups = groups.into();
    }
    run.settle();
    assert_says(
        &said(&run),
        "these requests miss it: \"heavy\" (p99 of 6.00ms).",
    );
    assert_says(&first(&run), "With p99 within 2ms, ");
}

#[test]
fn a_contended_or_unfinished_run_earns_no_pass() {
    let gated = Workload {
        gated: true,
        ..peak("")
    };
    let mut run = pair(gated, costing(8.0, 2.0), costing(7.0, 2.0));
    run.results
        .scenario
        .settings
        .insert("fail-over".to_owned(), json!("3%"));
    assert_eq!(gate::of(&run.results).unwrap().gate, Gate::Pass);
    run.results.finished = false;
    assert_says(
        &gate::of(&run.results).unwrap().grounds[0],
        "The run did not finish.",
    );
    run.results.finished = true;
    for index in 0..2 {
        run.results.cells[index].summary.contention = Some(Contention::Quota {
            side: Side::Server,
            share: 0.7,
        });
        assert_eq!(gate::of(&run.results).unwrap().gate, Gate::CannotTell);
        assert_says(
            &said(&run),
            "contended: a CPU quota stopped the server for 70% of the time",
        );
        run.results.cells[index].summary.contention = None;
    }
}

#[test]
fn a_repeat_names_the_price_of_a_call_only_if_it_moved_with_the_gap() {
    let here = pair(peak(""), costing(6.46, 2.0), costing(6.0, 0.0));
    let mut stored = pair(peak(""), costing(7.5, 2.0), costing(6.0, 0.0));
    stored
        .results
        .environment
        .facts
        .insert("kernel".to_owned(), Some("5.15".to_owned()));
    let mut at = |syscall_ns| {
        stored.results.machine.as_mut().unwrap().syscall_ns = syscall_ns;
        repeat::render(&stored.results, &here.results)
    };
    assert_says(
        &at(700.0),
        "+25% stored, +8% here. The likely cause: a system call takes 0.22µs here, and took 0.70µs",
    );
    assert_says(
        &at(100.0),
        "The likely cause: Linux is 6.12.0-1-amd64 here, and was 5.15.",
    );
    assert_says(
        &repeat::render(&here.results, &here.results),
        "The runs agree",
    );
}

#[test]
fn a_negative_sentence_joins_its_points_with_or_and_keeps_their_own_words() {
    let mut run = Run::new(1);
    for (part, when) in [("one", "for reads and writes"), ("two", "with TLS")] {
        let entries = costs(&[("epoll", 6.0), ("uring", 7.2)]);
        run.point(phrased(peak(part), when), &entries);
    }
    run.asking(json!([{ "change": { "name": "a ring", "pairs": [["uring", "epoll"]] } }]));
    assert_says(
        &first(&run),
        "does not pay for reads and writes or with TLS:",
    );
}
