//! Each kind of finding, in its words.

use ioduel_results::stats::gate::Gate;
use ioduel_results::{Contention, Metric, Pauses, Percentile, Side, Slo, SloRate, Workload};
use serde_json::json;

use super::simulated::{Run, Truth, paced, peak, swept, times};
use crate::{Format, answer, gate, render, repeat, terminal};

fn costing(cpu_micros: f64, calls: f64) -> Truth {
    Truth {
        cpu_micros,
        calls,
        ..Truth::default()
    }
}

fn exact(cpu_micros: f64, calls: f64) -> Truth {
    Truth {
        noise: 1e-5,
        ..costing(cpu_micros, calls)
    }
}

fn pair(workload: Workload, epoll: Truth, uring: Truth) -> Run {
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

#[test]
fn a_gap_is_accounted_for_only_where_the_calls_explain_it() {
    let with = |epoll, calls| said(&pair(peak(""), exact(epoll, calls), exact(6.0, 0.0)));
    assert_says(
        &with(6.46, 2.0),
        "uring served 8% more than epoll (8% to 8%). 2 system calls saved, at 0.22µs each, are 0.44µs of the 0.46µs of CPU",
    );
    for (epoll, calls) in [(12.0, 2.0), (6.46, 0.1), (6.46, 9.0), (5.0, 2.0)] {
        assert!(
            !with(epoll, calls).contains("saved"),
            "{}",
            with(epoll, calls)
        );
    }
}

#[test]
fn a_narrow_interval_is_an_answer_and_needs_no_advice() {
    let run = pair(peak(""), exact(8.0, 2.0), exact(7.8, 2.0));
    assert_eq!(
        said(&run),
        "uring and epoll were within 3% of each other in requests a second.\n\
         Trust: good, from 6 rounds on this machine, with no real network."
    );
}

#[test]
fn a_rate_that_the_generator_limited_is_judged_per_cpu_second() {
    let limited = |truth| Truth {
        ceiling: 100_000.0,
        ..truth
    };
    let text = said(&pair(
        peak(""),
        limited(exact(8.0, 2.0)),
        limited(exact(6.4, 2.0)),
    ));
    assert_says(&text, "uring served 25% more per CPU second than epoll");
    assert_says(&text, "The load generator limited the rate");
}

#[test]
fn an_entry_that_could_barely_keep_up_comes_before_the_winner() {
    let mut run = Run::new(1);
    run.point(
        peak("peak"),
        &[("tokio", costing(8.0, 2.0)), ("glommio", costing(4.0, 2.0))],
    );
    let strained = Truth {
        latency_micros: 4000.0,
        ..costing(24.8, 2.0)
    };
    run.point(
        paced("latency"),
        &[("tokio", Truth::default()), ("glommio", strained)],
    );
    let text = said(&run);
    assert!(
        text.starts_with("glommio could barely keep up with 40.0k/s"),
        "{text}"
    );
    assert!(text.find("Latency: ") < text.find("Peak: "), "{text}");
}

#[test]
fn the_winner_comes_before_a_larger_gap_in_something_that_was_not_asked_about() {
    let mut run = pair(peak("peak"), exact(8.0, 2.0), exact(6.4, 2.0));
    run.point(
        paced("latency"),
        &[("epoll", costing(5.0, 2.0)), ("uring", costing(15.0, 2.0))],
    );
    let text = said(&run);
    assert!(text.starts_with("Peak: uring served 25% more"), "{text}");
    assert_says(&text, "CPU per request");
}

#[test]
fn a_point_opens_with_its_winner_though_its_loser_is_further_off() {
    let mut run = Run::new(1);
    let entries = [("tokio", 8.0), ("glommio", 16.0), ("uring", 6.4)];
    run.point(
        peak(""),
        &entries.map(|(model, cpu)| (model, exact(cpu, 2.0))),
    );
    let text = said(&run);
    assert!(
        text.starts_with("uring served 25% more than tokio"),
        "{text}"
    );
    assert_says(&text, "and glommio 50% less");
}

#[test]
fn a_pause_is_named_and_a_stall_is_not_blamed_on_a_server() {
    let mut run = pair(paced(""), Truth::default(), Truth::default());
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
        &said(&run),
        "From p99 up, the overall times of epoll show the machine's stalls",
    );
    assert_says(&terminal(&run.results, true), "from p99 up");
}

#[test]
fn a_sweep_of_the_tax_is_set_beside_what_the_price_predicts() {
    let mut run = Run::new(1);
    for (name, tax) in [("0s", 0.0), ("500ns", 0.5), ("1500ns", 1.5)] {
        let workload = Workload {
            syscall_tax_ns: Some(tax * 1e3),
            ..swept("syscall-tax", json!(name))
        };
        run.point(
            workload,
            &[
                ("epoll", exact(6.5 + 2.2 * tax, 2.0)),
                ("uring", exact(6.0, 0.0)),
            ],
        );
    }
    assert_says(
        &said(&run),
        "With a system call at 1.72µs, uring served 63% more than epoll (63% to 63%); at 0.22µs it was 8% more (8% to 8%). \
         The gap in CPU per request grew by 3.30µs, where the price of the 2.0 calls saved predicts 3.00µs.",
    );
}

#[test]
fn a_sweep_says_where_the_choice_stops_mattering() {
    let mut run = Run::new(1);
    for work in [0, 50, 500] {
        let at = |cpu: f64| exact(cpu + f64::from(work), 2.0);
        run.point(
            swept("work", json!(work)),
            &[
                ("tokio", at(8.0)),
                ("monoio", at(7.0)),
                ("glommio", at(9.5)),
            ],
        );
    }
    assert_says(
        &said(&run),
        "At 50 and 500 µs of work, the choice hardly matters: every server was within 3% of tokio",
    );
}

#[test]
fn timers_are_named_when_they_decide_also_in_a_users_handler() {
    let waiting = |latency_micros| Truth {
        latency_micros,
        ..Truth::default()
    };
    let asked = Workload {
        sleep_millis: Some(1.0),
        uses_timers: true,
        ..paced("")
    };
    assert_says(
        &said(&pair(asked, waiting(2100.0), waiting(1100.0))),
        "Timers decide the result, not I/O: each request waits 1.00ms",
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
        terminal(&run.results, true),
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
    let mut run = pair(workload, Truth::default(), Truth::default());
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
        "these of its requests miss it: \"heavy\" (p99 of up to 6.00ms).",
    );
}

#[test]
fn a_contended_or_unfinished_run_earns_no_pass() {
    let mut run = pair(peak(""), costing(8.0, 2.0), costing(7.0, 2.0));
    run.results
        .scenario
        .settings
        .insert("fail-over".to_owned(), json!("3%"));
    assert_eq!(gate::of(&run.results).unwrap().gate, Gate::Pass);
    run.results.finished = false;
    assert_says(
        &gate::of(&run.results).unwrap().sentence,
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
