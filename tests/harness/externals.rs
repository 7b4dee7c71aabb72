//! Other people's servers: those that work get a verdict, and those that skip work win nothing.

use std::process::Stdio;

use ioduel_analysis::agreement;
use ioduel_results::Results;
use libtest_mimic::Trial;

use crate::run::{Run, assert_sound, cell, cells, entry, has, trials};
use crate::{mock, support};

pub fn all() -> Vec<Trial> {
    trials![
        #[slow]
        a_path_of_an_externals_own_is_not_taken_for_one_of_our_routes,
        a_server_that_gets_faster_is_warmed_until_it_has,
        #[slow]
        twins_whose_replies_vary_are_compared,
        an_empty_reply_is_shown_and_ends_the_rounds,
        #[slow]
        what_was_checked_before_the_clock_holds_on_it,
        check_status_compares_entries_with_different_bodies,
        a_port_that_resets_at_first_is_waited_for,
        a_server_that_is_starting_is_waited_for,
        a_server_that_a_daemon_started_has_no_cpu_figure,
    ]
}

/// Runs two modes of the mock, as the entries `a` and `b`.
fn duel(a: &str, b: &str, flags: &str) -> (Run, Results) {
    let (run, [a, b]) = (Run::new(), [a, b].map(mock::command));
    let flags = format!("{flags} --external 'a={a}' --external 'b={b}'");
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    (run, results)
}

fn difference(results: &Results) -> Option<String> {
    let difference = agreement::difference(entry(results, "a"), entry(results, "b"));
    difference.map(|how| how.to_string())
}

const COUNTED: &str = "-c 4 -n 200 --rounds 2 --warmup 0";

fn a_server_that_gets_faster_is_warmed_until_it_has() {
    let run = Run::new();
    let flags = format!("-c 2 -n 100 --rounds 2 {}", mock::external("jit"));
    run.expect(0, &mut run.compare(&flags));
    for round in &cells(&run.results())[0].rounds {
        // The mock burns ten times as much at first, by its own CPU clock.
        let each = round.server.cpu_seconds / round.measurement.tally.requests as f64;
        assert!(each < 5.0 * mock::WORK.as_secs_f64(), "{each}");
    }
}

fn twins_whose_replies_vary_are_compared() {
    for mode in ["counter", "clock", "pid", "took"] {
        let (run, results) = duel(mode, mode, COUNTED);
        cells(&results).into_iter().for_each(assert_sound);
        assert_eq!(difference(&results), None, "{mode}");
        assert!(!run.read("stderr").contains("different replies"), "{mode}");
    }
}

fn an_empty_reply_is_shown_and_ends_the_rounds() {
    let run = Run::new();
    let flags = format!(
        "-c 4 -n 50 --warmup 0 --models epoll {} --path /work/50 --fail-over 3 --precision 0.001%",
        mock::external("empty")
    );
    run.expect(4, &mut run.compare(&flags));
    has(
        &run.read("stderr"),
        "to GET /work/50, empty sends an empty body; epoll sends",
    );
    assert_eq!(cell(&run.results(), "empty").rounds.len(), 1);
}

fn what_was_checked_before_the_clock_holds_on_it() {
    for (honest, cheat, sign) in [
        ("plain", "garbles", "b sends 22 bytes that vary"),
        (
            "wide-counter",
            "counts-then-sheds",
            "under load, a sends 40 bytes on average",
        ),
    ] {
        let (_, results) = duel(honest, cheat, COUNTED);
        has(&difference(&results).unwrap(), sign);
    }
    let (_, results) = duel("plain", "sheds", COUNTED);
    assert!(entry(&results, "b").summary.errors["length"] > 50);
}

fn a_path_of_an_externals_own_is_not_taken_for_one_of_our_routes() {
    for path in [
        "/append",
        "/proxy/x",
        "/api?calls=3",
        "/sleep/1",
        "/blocks?size=20&count=500",
    ] {
        let (_, results) = duel("plain", "empty", &format!("{COUNTED} --path {path}"));
        has(&difference(&results).unwrap(), "an empty body");
        let workload = &results.plan.points[0];
        assert!(!workload.uses_log && !workload.uses_timers, "{path}");
        assert!(
            workload.upstream.is_none() && workload.reads_per_request.is_none(),
            "{path}"
        );
    }
}

fn check_status_compares_entries_with_different_bodies() {
    let (_, results) = duel("plain", "counter", &format!("{COUNTED} --check status"));
    cells(&results).into_iter().for_each(assert_sound);
    assert_eq!(difference(&results), None);
}

fn starts_soundly(mode: &str, flags: &str) {
    let run = Run::new();
    let flags = format!("{COUNTED} {flags} {}", mock::external(mode));
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    assert_sound(cells(&results)[0]);
    assert_eq!(cells(&results)[0].replies[0].status, 200);
    assert_eq!(results.cells().next().unwrap().summary.faults, [""; 0]);
    assert_eq!(cells(&results)[0].costs_unknown, None);
}

fn a_port_that_resets_at_first_is_waited_for() {
    starts_soundly("resets", "");
}

fn a_server_that_is_starting_is_waited_for() {
    starts_soundly("starting", "");
    starts_soundly("starting", "--ready /health");
}

fn a_server_that_a_daemon_started_has_no_cpu_figure() {
    let run = Run::new();
    let asks = "--external 'asks=echo $PORT > p; mv p port; exec sleep 600'";
    let flags = format!("-c 2 -n 50 --rounds 1 --warmup 0 --models epoll {asks}");
    let comparison = run.compare(&flags).spawn().unwrap();
    // This test is the daemon.
    support::wait_until("the server is asked for", || run.path("port").exists());
    let address = format!("127.0.0.1:{}", run.read("port").trim());
    let mut daemon = support::ioduel();
    daemon.args(["serve", "epoll", "--listen", &address]);
    let _server = support::Server::spawn(daemon.stdin(Stdio::null()));
    assert_eq!(run.finish(comparison), Some(0));
    let results = run.results();
    has(
        cell(&results, "asks").costs_unknown.as_ref().unwrap(),
        "docker run",
    );
    has(
        &run.read("stderr"),
        "asks's CPU time and memory are unknown",
    );
    assert_eq!(cell(&results, "epoll").costs_unknown, None);
}
