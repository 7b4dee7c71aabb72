//! `report` and `diff`, on a real run of format 1 and on edited copies of it.

use serde_json::{Value, json};

use crate::{Ran, ioduel, items, trials};

trials![
    a_format_1_run_opens_whole,
    labels_stay_text_in_every_format,
    a_reversal_is_named,
    points_short_of_cores_get_no_verdict,
    the_files_of_every_release_keep_their_measured_figures,
    another_build_is_named_by_what_differs,
    too_few_clock_ticks_give_no_cpu_split,
    diff_gates_and_says_what_else_differed,
    a_damaged_or_newer_file_is_refused,
    a_report_never_overwrites_results,
    a_stored_gate_has_its_verdict_in_every_format,
    diff_passes_nothing_that_it_did_not_compare,
    diff_says_when_every_entry_slowed_alike,
    diff_lists_only_what_is_known_to_differ,
];

/// `compare --models epoll,poll --sweep idle=0,2000 -c 4 --work 5`
pub const RUN: &[u8] = include_bytes!("../fixtures/results-1.json");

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
        .says("poll against epoll: unresolved with 0 idle connections; 0.09x as high with 2000");
    on("report new.json --baseline poll --format markdown", &run)
        .exits(0)
        .says("compared with poll")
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
    on("report new.json --format comment", &run).says(r"=1+1\|&lt;b&gt;");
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

fn a_reversal_is_named() {
    let run = edited(|cell| {
        if (cell["model"] == "poll") == (cell["point"]["idle"] == 0) {
            60_000.0
        } else {
            40_000.0
        }
    });
    on("report new.json", &run).exits(0).says(
        "Throughput, poll against epoll: 50.0% higher with 0 idle connections; 33.3% lower with 2000 idle connections.",
    );
}

fn points_short_of_cores_get_no_verdict() {
    let mut run = run();
    run["points"][1]["needs_cores"] = json!(4);
    on("report new.json", &run)
        .exits(0)
        .says("With 2000 idle connections: the question needs 4 server cores, and the run had 1.");
}

fn the_files_of_every_release_keep_their_measured_figures() {
    let second = include_bytes!("../fixtures/results-1-precision.json");
    let third = include_bytes!("../fixtures/results-1-answers.json");
    for bytes in [RUN, second, third] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let mut written = Vec::new();
        let results = ioduel_analysis::open(file.path()).unwrap();
        ioduel_results::file::write(&results, &mut written).unwrap();
        let [stored, opened]: [Value; 2] =
            [bytes, &written].map(|json| serde_json::from_slice(json).unwrap());
        for field in ["started", "command", "seed", "environment", "cells"] {
            assert_holds(&opened[field], &stored[field], field);
        }
        for was in items(&stored["comparisons"]) {
            let is_same = |now: &&Value| {
                ["a", "b", "point", "metric"]
                    .iter()
                    .all(|key| now[key] == was[key])
            };
            let now = items(&opened["comparisons"]).iter().find(is_same);
            let now = now.unwrap_or_else(|| panic!("{was} is gone"));
            let [value, low, high] = [(now, "value"), (was, "low"), (was, "high")]
                .map(|(pair, key)| pair["ratio"][key].as_f64().unwrap());
            assert!((low..=high).contains(&value), "{now} was {was}");
        }
    }
}

/// `now` has everything that `was` has, to within rounding.
fn assert_holds(now: &Value, was: &Value, path: &str) {
    match was {
        Value::Object(fields) => {
            // The text of replies is private, and is no longer read.
            let is_kept = |(key, _): &(&String, _)| !["start", "complaint"].contains(&key.as_str());
            for (key, was) in fields.iter().filter(is_kept) {
                assert_holds(&now[key], was, &format!("{path}/{key}"));
            }
        }
        Value::Array(list) => {
            assert_eq!(items(now).len(), list.len(), "{path}");
            for (now, was) in items(now).iter().zip(list) {
                assert_holds(now, was, path);
            }
        }
        // The second release also stored typical percentiles that had too few samples.
        Value::Number(_) if path.starts_with("cells/typical_us/p99") && now.is_null() => {}
        Value::Number(number) => {
            let [now, was] = [now.as_f64(), number.as_f64()].map(|number| number.expect(path));
            assert!(
                (now - was).abs() <= 1e-9 * was.abs(),
                "{path}: {now} was {was}"
            );
        }
        _ => assert_eq!(now, was, "{path}"),
    }
}

fn another_build_is_named_by_what_differs() {
    let mut run = run();
    let released = run["environment"]["crates"].as_str().unwrap().to_owned();
    run["cells"][0]["build"] = json!(format!("ioduel 0.1.0; {released}"));
    on("report new.json", &run)
        .says("epoll, with 0 idle connections: from another build, which has the same versions");
    run["environment"]["crates"] =
        json!(released.replace("monoio 0.2.4", "monoio 0.2.4 (patched)"));
    on("report new.json", &run)
        .says("This build has monoio 0.2.4 (patched).")
        .says("epoll, with 0 idle connections: from another build, which has monoio 0.2.4.");
    run["environment"]["crates"] = json!(format!("{released}, mio 1.0.0 (patched)"));
    on("report new.json", &run).says("but does not list mio 1.0.0 (patched)");
}

fn too_few_clock_ticks_give_no_cpu_split() {
    let mut run = run();
    assert!(!on("report new.json --detail", &run).stdout.contains("user"));
    for round in run["cells"][0]["rounds"].as_array_mut().unwrap() {
        round["server"]["user_ticks"] = json!(10);
        round["server"]["kernel_ticks"] = json!(30);
    }
    on("report new.json --detail", &run).says("epoll 3.61µs 10.8µs");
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
        .says("poll is over 3% worse than before in throughput")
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
    let newer: &[u8] = b"\xef\xbb\xbf {\"format\": 2}";
    for (name, bytes) in [
        ("run.json", RUN),
        ("cut.json", &RUN[..999]),
        ("cut.bak", &RUN[..999]),
        ("newer", newer),
        ("results.json", b""),
    ] {
        let ran = ioduel(
            &format!("report run.json --out {name}"),
            &[("run.json", RUN), (name, bytes)],
        )
        .exits(2);
        assert_eq!(std::fs::read(ran.folder.path().join(name)).unwrap(), bytes);
    }
    let ran = ioduel(
        "report run.json --out run.txt",
        &[("run.json", RUN), ("run.txt", b"an old report")],
    )
    .exits(0);
    assert!(
        std::fs::read_to_string(ran.folder.path().join("run.txt"))
            .unwrap()
            .contains("compared with epoll")
    );
}

fn a_stored_gate_has_its_verdict_in_every_format() {
    let mut run = edited(|cell| {
        if cell["model"] == "poll" {
            45_000.0
        } else {
            50_000.0
        }
    });
    run["scenario"]["fail-over"] = json!(3);
    let verdict = "REGRESSION: poll is over 3% worse than the baseline in throughput.";
    let report = |flags: &str| {
        on(&format!("report new.json {flags}"), &run)
            .exits(0)
            .stdout
    };
    for flags in ["", "--detail"] {
        assert_eq!(report(flags).lines().last(), Some(verdict));
    }
    assert!(report("--format comment").starts_with(verdict));
    assert!(
        report("--format markdown").contains(verdict) && report("--format html").contains(verdict)
    );
    let csv = report("--format csv");
    assert!(csv.contains(",limited_by,faults,typical_p50_us,") && csv.contains(",REGRESSION,"));
    for format in ["markdown", "comment"] {
        on(
            &format!("diff old.json new.json --fail-over 3 --format {format}"),
            &run,
        )
        .exits(3)
        .says("REGRESSION: poll is")
        .says("| poll |");
    }
}

fn diff_passes_nothing_that_it_did_not_compare() {
    type Edit = fn(&mut Value);
    let cases: [(Edit, &str); 7] = [
        (
            |run| _ = run["points"].as_array_mut().unwrap().pop(),
            "missing from the new run at /work/5, 4 connections, 2000 idle",
        ),
        (
            |run| run["cells"][3]["rounds"] = json!([]),
            "poll, with 2000 idle connections: throughput could not be compared",
        ),
        (|run| run["points"] = json!([]), "missing from the new run"),
        (|run| run["finished"] = json!(false), "run did not finish"),
        (
            |run| run["scenario"]["header"] = json!(["Cookie: a"]),
            "the workload changed in header",
        ),
        (
            |run| run["points"][0]["in_flight"] = json!(64),
            "the workload changed in pipeline",
        ),
        (
            |run| run["cells"][1]["failure"] = json!("it fell over"),
            "failed: it fell over",
        ),
    ];
    for (edit, words) in cases {
        let mut run = edited(|_| 50_000.0);
        edit(&mut run);
        let ran = on("diff old.json new.json --fail-over 3", &run)
            .exits(4)
            .says(words);
        assert!(
            ran.stdout
                .lines()
                .last()
                .unwrap()
                .starts_with("CANNOT TELL")
        );
    }
}

fn diff_says_when_every_entry_slowed_alike() {
    let (slower, gate) = (edited(|_| 40_000.0), "diff old.json new.json --fail-over 3");
    on(gate, &slower)
        .exits(3)
        .says("changed by about -20% for all entries alike");
    on(&format!("{gate} --control none"), &slower).exits(3);
}

fn diff_lists_only_what_is_known_to_differ() {
    let mut run = edited(|_| 50_000.0);
    (run["seed"], run["scenario"]["seed"]) = (json!(7), json!(7));
    (run["scenario"]["idle"], run["environment"]["cpu_family"]) = (json!([0, "2k"]), json!("26"));
    on("diff old.json new.json", &run)
        .exits(0)
        .says("What else differed - seed: was 884259555, now 7");
}
