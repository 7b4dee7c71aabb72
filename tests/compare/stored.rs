//! `report` and `diff`, on a real run of format 1 and on edited copies of it.

use serde_json::{Value, json};

use crate::{Ran, ioduel, items, trials};

trials![
    a_format_1_run_opens_whole,
    labels_stay_text_in_every_format,
    a_flip_in_the_ranking_is_named,
    a_sweep_ends_with_what_rose_and_what_did_not,
    points_short_of_cores_stay_out_of_a_finding,
    another_build_is_named_by_what_differs,
    too_few_clock_ticks_give_no_cpu_split,
    user_time_that_system_calls_explain_is_not_given_as_a_reason,
    diff_gates_and_says_what_else_differed,
    a_damaged_or_newer_file_is_refused,
    a_report_never_overwrites_results,
];

/// `compare --models epoll,poll --sweep idle=0,2000 -c 4 --work 5`
const RUN: &[u8] = include_bytes!("../fixtures/results-1.json");

fn run() -> Value {
    serde_json::from_slice(RUN).unwrap()
}

/// The run, with each round of each cell at the rate that `rate` gives it, and the server the limit.
fn edited(rate: impl Fn(&Value) -> f64) -> Value {
    let mut run = run();
    for cell in run["cells"].as_array_mut().unwrap() {
        let rate = rate(cell);
        for (index, round) in cell["rounds"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .enumerate()
        {
            round["rate"] = json!(rate * (1.0 + 0.002 * (index % 2) as f64) + index as f64);
            round["load_elasticity"] = json!(0.0);
        }
    }
    run
}

fn on(line: &str, new: &Value) -> Ran {
    let old = edited(|_| 50_000.0).to_string();
    ioduel(
        line,
        &[
            ("old.json", old.as_bytes()),
            ("new.json", new.to_string().as_bytes()),
        ],
    )
}

fn a_format_1_run_opens_whole() {
    let (run, text) = (
        run(),
        on("report new.json --format csv", &run()).exits(0).stdout,
    );
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes())
            .deserialize()
            .map(Result::unwrap)
            .collect();
    assert_eq!(rows.len(), 4);
    for (row, cell) in rows.iter().zip(items(&run["cells"])) {
        assert_eq!(
            [&row["model"], &row["limited_by"]],
            [&cell["model"], &cell["limited_by"]].map(|name| name.as_str().unwrap())
        );
        for (column, stored) in [
            ("rate", "/rate/value"),
            ("rate_low", "/rate/low"),
            ("cpu_us_per_request", "/cpu_us_per_request/value"),
            ("p99_us", "/latency_us/p99"),
        ] {
            assert!(
                (row[column].parse::<f64>().unwrap()
                    - cell.pointer(stored).unwrap().as_f64().unwrap())
                .abs()
                    < 1e-3,
                "{column}"
            );
        }
        assert_eq!(row["slo_rate"], "");
    }
    on("report new.json", &run)
        .exits(0)
        .says("poll over epoll, rate")
        .says("(worse)");
    on("report new.json --baseline poll --format markdown", &run)
        .exits(0)
        .says("| epoll / poll \\* |")
        .says("chosen after the run");
}

fn labels_stay_text_in_every_format() {
    let label = json!("=1+1|<b>*x*\u{1b}[2J").to_string();
    let run = serde_json::from_str(&run().to_string().replace(
        r#""model":"poll","family""#,
        &format!(r#""model":{label},"family""#),
    ))
    .unwrap();
    assert!(
        on("report new.json --format csv", &run)
            .exits(0)
            .stdout
            .contains("\n'=1+1|")
    );
    let markdown = on("report new.json --format markdown", &run)
        .exits(0)
        .says(r"=1+1\|&lt;b&gt;\*x\* \[2J")
        .stdout;
    assert!(
        !markdown.contains("<b>")
            && !on("report new.json", &run)
                .exits(0)
                .stdout
                .contains('\u{1b}')
    );
}

fn a_flip_in_the_ranking_is_named() {
    let run = edited(|cell| {
        if (cell["model"] == "poll") == (cell["point"]["idle"] == 0) {
            60_000.0
        } else {
            40_000.0
        }
    });
    on("report new.json", &run).exits(0).says("The ranking flips between idle 0 and 2000: poll beats epoll before, and epoll beats poll after.");
}

fn a_sweep_ends_with_what_rose_and_what_did_not() {
    let run = edited(
        |cell| match (cell["model"].as_str(), cell["point"]["idle"].as_u64()) {
            (Some("poll"), Some(2000)) => 5_000.0,
            _ => 50_000.0,
        },
    );
    on("report new.json", &run).exits(0).says(
        "With idle connections from 0 to 2000, rate falls for poll 0.10x (0.10 to 0.10); \
        it is not shown to change for epoll 1.00x (1.00 to 1.00).",
    );
}

fn points_short_of_cores_stay_out_of_a_finding() {
    let mut run = run();
    let mut point = run["points"][1].clone();
    (point["point"]["idle"], point["needs_cores"]) = (json!(9000), json!(4));
    run["points"].as_array_mut().unwrap().push(point);
    on("report new.json", &run)
        .exits(0)
        .says("With idle connections from 0 to 2000, rate")
        .says("At idle 9000: Not answerable here: the question needs 4 server cores");
    run["points"][1]["needs_cores"] = json!(2);
    let ran = on("report new.json", &run).says("Not answerable here");
    assert!(!ran.stdout.contains("With idle connections"));
}

fn another_build_is_named_by_what_differs() {
    let mut run = run();
    let released = run["environment"]["crates"].as_str().unwrap().to_owned();
    run["cells"][0]["build"] = json!(format!("ioduel 0.1.0; {released}"));
    on("report new.json", &run).says("epoll is from another build, which has the same versions");
    run["environment"]["crates"] =
        json!(released.replace("monoio 0.2.4", "monoio 0.2.4 (patched)"));
    on("report new.json", &run)
        .says("This build has monoio 0.2.4 (patched).")
        .says("epoll is from another build, which has monoio 0.2.4.");
    run["environment"]["crates"] = json!(format!("{released}, mio 1.0.0 (patched)"));
    on("report new.json", &run).says("which has fewer patched crates");
}

fn too_few_clock_ticks_give_no_cpu_split() {
    let mut run = run();
    let costs = "busiest epoll";
    on("report new.json", &run).says(&format!("{costs} - -"));
    for round in run["cells"][0]["rounds"].as_array_mut().unwrap() {
        round["server"]["user_ticks"] = json!(10);
        round["server"]["kernel_ticks"] = json!(30);
    }
    on("report new.json", &run).says(&format!("{costs} 3.61µs 10.8µs"));
}

fn user_time_that_system_calls_explain_is_not_given_as_a_reason() {
    let mut run = edited(|cell| {
        if cell["model"] == "poll" {
            40_000.0
        } else {
            50_000.0
        }
    });
    run["points"].as_array_mut().unwrap().truncate(1);
    run["cells"].as_array_mut().unwrap().truncate(2);
    // Of about 14 µs a request, poll spends 3 more than epoll in user mode.
    for (cell, user) in [(0, 100), (1, 300)] {
        for round in run["cells"][cell]["rounds"].as_array_mut().unwrap() {
            round["server"]["user_ticks"] = json!(user);
            round["server"]["kernel_ticks"] = json!(1000 - user);
        }
    }
    on("report new.json", &run).says("less user CPU");
    run["cells"][1]["syscalls"]["poll"] = json!(4.0);
    let ran = on("report new.json", &run).says("fewer system calls");
    assert!(!ran.stdout.contains("less user"), "{}", ran.stdout);
}

fn diff_gates_and_says_what_else_differed() {
    let with_poll_at = |rate| {
        edited(|cell| {
            if cell["model"] == "poll" {
                rate
            } else {
                50_000.0
            }
        })
    };
    let mut slower = with_poll_at(45_000.0);
    slower["environment"]["kernel"] = json!("9.9");
    let gate = "diff old.json new.json --fail-over 3";
    on(gate, &slower)
        .exits(3)
        .says("poll got worse: 0.90x")
        .says("now 9.9")
        .says("share no rounds");
    on("diff old.json new.json", &slower).exits(0);
    on(gate, &with_poll_at(49_800.0)).exits(0).says("PASS");
    on(&format!("{gate} --control none"), &with_poll_at(48_500.0)).exits(4);
}

fn a_damaged_or_newer_file_is_refused() {
    let newer = br#"{"format": 2, "cells": "new"}"#;
    for (bytes, message) in [
        (&RUN[..RUN.len() / 2], "cut short"),
        (newer, "upgrade ioduel"),
        (b"[1]", "not an ioduel results file"),
        (b"", "cut short"),
    ] {
        for line in ["report bad.json", "diff bad.json bad.json"] {
            ioduel(line, &[("bad.json", bytes)]).exits(2).says(message);
        }
    }
}

fn a_report_never_overwrites_results() {
    let ran = ioduel("report run.json --out run.json", &[("run.json", RUN)]).exits(2);
    assert_eq!(
        std::fs::read(ran.folder.path().join("run.json")).unwrap(),
        RUN
    );
}
