//! Short real runs. They check what is measured and how it is judged, never how fast anything is.

use serde_json::json;

use crate::{each, ioduel, items, trials};

trials![
    the_default_run_is_a_load_curve_and_fits_a_terminal,
    a_workload_flag_replaces_the_default_and_all_takes_every_model,
    a_slowed_generator_is_named_as_the_limit,
    entries_that_send_different_bytes_get_no_verdict,
    error_statuses_win_nothing,
    a_sweep_measures_each_value_and_sums_them_up,
    a_latency_target_gives_a_rate_or_says_that_none_held,
    a_gate_that_cannot_tell_exits_4,
    absurd_flags_are_refused_before_anything_runs,
];

fn the_default_run_is_a_load_curve_and_fits_a_terminal() {
    let ran = ioduel("--rounds 2 -d 30ms --warmup 10ms --seed 5", &[])
        .exits(0)
        .says("Effect of io_uring on CPU per request");
    assert!(ran.stdout.lines().count() < 50, "{}", ran.stdout);
    assert!(
        ran.stdout.lines().all(|line| line.chars().count() <= 80),
        "{}",
        ran.stdout
    );
    assert!(!ran.stdout.contains('\x1b') && !ran.stderr.contains(['\x1b', '\r']));
    let results = ran.results();
    assert_eq!(
        (&results["format"], &results["seed"], &results["finished"]),
        (&json!(1), &json!(5), &json!(true))
    );
    assert!(
        results["environment"]["crates"]
            .as_str()
            .unwrap()
            .contains("monoio 0.2.4")
    );
    assert_eq!(
        each(&results["answer"]["tables"][0]["columns"], "/point/of-peak"),
        json!([10.0, 25.0, 50.0, 70.0, null])
    );
    let (probe, cells) = items(&results["cells"]).split_last().unwrap();
    assert_eq!(
        each(&json!(cells[..7]), "/model"),
        json!([
            "tokio",
            "tokio-uring",
            "glommio",
            "monoio",
            "compio",
            "epoll",
            "uring"
        ])
    );
    assert_eq!(cells.len(), 35);
    for cell in cells {
        let rate = |bound: &str| cell["rate"][bound].as_f64().unwrap();
        assert!(rate("low") <= rate("value") && rate("value") <= rate("high"));
        assert_eq!(each(&cell["rounds"], "/round"), json!([1, 2]));
        for round in items(&cell["rounds"]) {
            assert_eq!(
                round["body_bytes"],
                round["requests"].as_u64().unwrap() * 13
            );
            let turns = each(&round["turns"], "/requests");
            let in_turns: u64 = items(&turns)
                .iter()
                .filter_map(|count| count.as_u64())
                .sum();
            assert_eq!(round["requests"], in_turns);
            assert_eq!(
                round["lateness_us"].is_null(),
                cell["point"]["part"] == "full load"
            );
        }
    }
    assert_eq!(probe["model"], "tokio");
    // The peak is the rate of one of the probe's turns.
    let offered = results["points"][2]["offered_rate"].as_f64().unwrap();
    assert!(items(&probe["rounds"][0]["turns"]).iter().any(|turn| {
        let [requests, micros] = ["requests", "duration_us"].map(|key| turn[key].as_f64().unwrap());
        (offered - 0.5 * requests * 1e6 / micros).abs() <= 1.0
    }));
    let first = &results["comparisons"][0];
    assert_eq!(
        json!([first["a"], first["b"], first["metric"]]),
        json!(["uring", "epoll", "cpu_us_per_request"])
    );
}

fn a_workload_flag_replaces_the_default_and_all_takes_every_model() {
    let results = ioduel("compare --detail --models all -c 5 --rounds 1 -n 200", &[])
        .exits(0)
        .results();
    let models = serde_json::from_str(&ioduel("models --json", &[]).stdout).unwrap();
    assert_eq!(each(&results["cells"], "/model"), each(&models, "/name"));
    assert_eq!(
        each(&results["cells"], "/rounds/0/statuses"),
        json!(vec![json!({ "200": 200 }); items(&models).len()])
    );
    assert!(
        items(&results["comparisons"])
            .iter()
            .all(|pair| pair["verdict"] == "unclear" && pair["ratio"]["low"].is_null())
    );
}

fn a_slowed_generator_is_named_as_the_limit() {
    // Other tests take CPU from the generator, which then may not look busy. The server never does.
    let results = ioduel(
        "compare --models a=epoll,b=epoll -c 16 --handicap 500us --rounds 4 -d 100ms",
        &[],
    )
    .exits(0)
    .results();
    for cell in items(&results["cells"]) {
        assert!(cell["rate"]["value"].as_f64().unwrap() < 2000.0);
        assert!(
            ["load", "neither", "contended"].contains(&cell["limited_by"].as_str().unwrap()),
            "{}",
            cell["limited_by"]
        );
    }
}

fn entries_that_send_different_bytes_get_no_verdict() {
    let other = r#"'other=mkdir www; echo b >www/page; exec "$IODUEL" serve epoll --root www --listen $HOST:{port}'"#;
    let line = format!(
        "compare --models epoll --external {other} --root . --path /files/page --warmup 0 -c 4 --rounds 2 -d 20ms"
    );
    let results = ioduel(&line, &[("page", b"a\n")])
        .exits(0)
        .says("no verdict, as the replies differ")
        .results();
    assert_eq!(
        each(&results["comparisons"], "/verdict"),
        json!(["unclear", "unclear"])
    );
    assert_eq!(
        each(&results["cells"], "/family"),
        json!(["readiness", "external"])
    );
}

fn error_statuses_win_nothing() {
    let ran = ioduel(
        "compare --detail --models epoll,poll --path /nowhere -c 4 --rounds 2 -d 20ms",
        &[],
    )
    .exits(0);
    let warning =
        "gets status 404. An entry that answers so wins nothing. The reply starts: no such route";
    assert_eq!(ran.stderr.matches(warning).count(), 1, "{}", ran.stderr);
    let mut rows = ran
        .stdout
        .lines()
        .skip_while(|line| !line.contains(" errors "));
    let row = rows.find(|line| line.starts_with("epoll ")).unwrap();
    let asked = each(&ran.results()["cells"][0]["rounds"], "/requests");
    let asked: u64 = items(&asked)
        .iter()
        .filter_map(|count| count.as_u64())
        .sum();
    assert_eq!(
        row.split_whitespace().nth_back(1),
        Some(&*asked.to_string())
    );
    assert_eq!(
        each(
            &ran.says("replies with status 404. An entry with errors cannot win")
                .results()["comparisons"],
            "/verdict"
        ),
        json!(["unclear", "unclear"])
    );
}

fn a_sweep_measures_each_value_and_sums_them_up() {
    let ran = ioduel(
        "compare --models epoll,poll --sweep bytes=10,2KiB -c 4 --rounds 2 -n 50",
        &[],
    )
    .exits(0)
    .says("reply size 10B 2KiB");
    assert_eq!(
        each(&ran.results()["cells"], "/point/bytes"),
        json!([10, 10, 2048, 2048])
    );
    assert_eq!(
        each(&ran.results()["cells"], "/rounds/1/body_bytes"),
        json!([500, 500, 102_400, 102_400])
    );
}

fn a_latency_target_gives_a_rate_or_says_that_none_held() {
    // Four connections that each wait 10 ms cannot carry more than 400 requests a second.
    let line = "compare --models threads --sleep 10 -c 4 --rounds 2 -d 100ms --slo";
    let results = ioduel(&format!("{line} p50=2s"), &[])
        .exits(0)
        .says("with p50 within 2s")
        .results();
    let rate = &results["cells"][0]["slo_rate"];
    assert!(
        (1.0..=440.0).contains(&rate["value"].as_f64().unwrap()) && rate["high"].is_f64(),
        "{rate}"
    );
    let results = ioduel(&format!("{line} p50=5ms"), &[])
        .exits(0)
        .says("no rate held the target")
        .results();
    assert!(results["cells"][0]["slo_rate"].is_null());
}

fn a_gate_that_cannot_tell_exits_4() {
    ioduel(
        "compare --models old=epoll,new=epoll -c 4 --rounds 1 -d 10ms --fail-over 3",
        &[],
    )
    .exits(4)
    .says("CANNOT TELL whether new");
}

fn absurd_flags_are_refused_before_anything_runs() {
    let hundred = (1..=100)
        .map(|value| value.to_string())
        .collect::<Vec<_>>()
        .join(",");
    let million =
        format!("--sweep connections={hundred} --sweep pipeline={hundred} --sweep bytes={hundred}");
    let cases = [
        ("-c 0", "--connections must be from 1"),
        ("-d 0", "--duration must be above 0"),
        ("--rounds 0", "--rounds must be from 1"),
        ("--workers 0", "--workers must be from 1"),
        ("--margin 0", "--margin must be above 0%"),
        (&million, "the sweep is too large"),
        ("--sweep colour=1,2", "cannot be swept"),
        ("--sweep connections=8k,8000", "names a value twice"),
        ("--models tokoi", "there is no model `tokoi`"),
        ("--models epoll:trigger=both", "one of edge, level"),
        ("--models epoll,epoll", "label them"),
        ("--baseline nginx", "`nginx` is not an entry"),
        ("--external nginx", "LABEL=COMMAND"),
        ("--slo p98=1ms", "the percentile is one of"),
        ("--metric p89", "there is no metric"),
        ("-c 4 --metric p99", "cannot judge `p99`"),
        (
            "--models epoll --fail-over 3",
            "needs an entry besides the baseline",
        ),
        (
            "-R 100 --metric p99.9",
            "too few requests of a round lie beyond it",
        ),
        (
            "-R 100k --sleep 10 -c 64",
            "64 connections would be the limit",
        ),
        (
            "--calls 64 -c 2000",
            "keeps at most 65535 connections to an upstream",
        ),
        ("--turn 0", "--turn must be above 0"),
        ("--server-cpus 1000", "names a CPU that cannot be used"),
        ("--syscall-tax 21us", "at most 20us"),
        ("--sleep 500ns", "whole microseconds"),
        ("--check headers", "`body`, `length`, `status`"),
        ("--warmup soon", "or auto"),
        ("--ready health", "--ready"),
        ("--root nowhere", "is not a folder"),
        ("paylod", "did you mean `payload`"),
    ];
    for (flags, message) in cases {
        let ran = ioduel(&format!("compare {flags}"), &[])
            .exits(2)
            .says(message);
        assert!(!ran.folder.path().join("results").exists(), "{flags}");
    }
}
