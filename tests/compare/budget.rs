//! How a run spends its time: budgets, early stops, probes, and what it prints meanwhile.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::{each, ioduel, items, support, trials};

trials![
    #[slow]
    a_large_difference_ends_a_run_at_an_interim_test,
    a_spent_budget_ends_a_run_that_cannot_decide,
    a_probe_is_one_round_and_is_neither_shown_nor_judged,
    a_pipe_gets_a_first_table_while_the_run_goes_on,
    #[slow]
    quick_says_what_it_left_out,
    a_gate_picks_a_metric_for_each_point_and_names_the_page,
    a_files_baseline_stays_while_it_is_an_entry,
    colour_is_for_terminals_unless_it_is_asked_for,
];

fn a_large_difference_ends_a_run_at_an_interim_test() {
    // `poll` pays for each idle connection in every call, which on any machine is several times the rest.
    let line = "compare --models epoll,poll --idle 400 -c 1 -d 10ms --warmup 0 --metric cpu_us_per_request --budget 1h --fail-over 10";
    let results = ioduel(line, &[]).results();
    let rounds = items(&results["cells"][0]["rounds"]).len();
    assert!([6, 9, 13, 19, 27, 39].contains(&rounds), "{rounds}");
    assert_eq!(results["points"][0]["error_share"], 0.02);
}

fn a_spent_budget_ends_a_run_that_cannot_decide() {
    let line =
        "compare --models a=epoll,b=epoll -c 4 -d 10ms --warmup 0 --precision 0.001% --budget 2s";
    let results = ioduel(line, &[]).exits(0).says("left at most").results();
    assert!(items(&results["cells"][0]["rounds"]).len() >= 2 && results["finished"] == true);
    assert_eq!(results["points"][0]["error_share"], 0.74);
}

fn a_probe_is_one_round_and_is_neither_shown_nor_judged() {
    let ran = ioduel(
        "compare --models epoll,poll --of-peak 10% -c 4 --rounds 2 -d 20ms --detail",
        &[],
    )
    .exits(0);
    let results = ran.results();
    assert!(
        results["points"][1].get("judged").is_none() && results["points"][0]["judged"].is_string()
    );
    let rounds = items(&results["cells"])
        .iter()
        .map(|cell| items(&cell["rounds"]).len());
    assert_eq!(rounds.into_iter().collect::<Vec<_>>(), [2, 2, 1, 1]);
    assert!(
        items(&results["comparisons"])
            .iter()
            .all(|pair| pair["point"] == results["points"][0]["point"])
    );
    assert!(!ran.stdout.contains("closed loop"), "{}", ran.stdout);
}

fn a_pipe_gets_a_first_table_while_the_run_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = "format = 1\nmodels = ['epoll']\nconnections = 1\nduration = '10ms'\n\
        part = [{ name = 'short', rounds = 1 }, { name = 'endless', rounds = 1000, duration = '1s' }]";
    std::fs::write(folder.path().join("two.toml"), scenario).unwrap();
    let mut command = support::ioduel();
    command
        .args(["compare", "two.toml"])
        .current_dir(&folder)
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(
        lines.any(|line| line.starts_with("measuring short"))
            && lines.any(|line| line.starts_with("epoll "))
    );
    assert_eq!(child.try_wait().unwrap(), None);
    child.kill().unwrap();
    child.wait().unwrap();
}

fn quick_says_what_it_left_out() {
    let depths: Vec<_> = (1..=30).map(|depth| depth.to_string()).collect();
    let line = format!(
        "compare --quick --budget 1ms --models epoll -c 1 --idle 2001 --sweep pipeline={}",
        depths.join(",")
    );
    let ran = ioduel(&line, &[])
        .exits(0)
        .says("--quick left out: idle connections beyond 2000; pipeline");
    let depths = each(&ran.results()["points"], "/point/pipeline");
    assert!(
        matches!(items(&depths), [first, rest @ .., last] if first == 1 && last == 30 && rest.len() < 28),
        "{depths}"
    );
}

fn a_gate_picks_a_metric_for_each_point_and_names_the_page() {
    let line = "compare --models a=epoll,b=epoll --fail-over 3 --rounds 1 -d 20ms";
    let ran = ioduel(line, &[]).exits(4);
    assert_eq!(
        each(&ran.results()["points"], "/gated"),
        json!([true, true, true, true, true, false])
    );
    assert_eq!(ran.results()["points"][2]["judged"], "cpu_us_per_request");
    let last: Vec<_> = ran.stdout.lines().rev().take(2).collect();
    assert!(
        last[0].starts_with("CANNOT TELL") && last[1].ends_with("report.html"),
        "{last:?}"
    );
    let comment = ioduel(&format!("{line} -c 4 --format comment"), &[])
        .exits(4)
        .stdout;
    assert!(
        comment.starts_with("CANNOT TELL") && comment.contains("<details>"),
        "{comment}"
    );
}

fn a_files_baseline_stays_while_it_is_an_entry() {
    let file: &[u8] = b"format = 1\nmodels = ['select', 'poll']\nbaseline = 'poll'\nrounds = 1\nrequests = 10\nconnections = 1";
    let with = |models: &str| {
        ioduel(
            &format!("compare own.toml --models {models}"),
            &[("own.toml", file)],
        )
        .exits(0)
    };
    assert_eq!(
        with("epoll,poll").results()["points"][0]["baseline"],
        "poll"
    );
    let without = with("epoll,select").says("The scenario's baseline, poll, is not in this run");
    assert_eq!(without.results()["points"][0]["baseline"], "epoll");
}

fn colour_is_for_terminals_unless_it_is_asked_for() {
    let run = [("run.json", crate::stored::RUN)];
    let is_coloured = |flags: &str| {
        ioduel(&format!("report run.json {flags}"), &run)
            .exits(0)
            .stdout
            .contains('\x1b')
    };
    assert_eq!(
        ["", "--color never", "--color always"].map(is_coloured),
        [false, false, true]
    );
}
