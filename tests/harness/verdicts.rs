//! No verdict is given that was not earned, and no limit of ours is laid to an entry.

use std::fs;

use libtest_mimic::Trial;

use crate::run::{BRIEF, Run, assert_sound, cell, cells, comparisons, has, trials};
use crate::{mock, support};

pub fn all() -> Vec<Trial> {
    let mut all = trials![
        an_entry_that_cannot_start_earns_no_pass,
        a_part_whose_peak_was_lost_stays_in_the_gate,
        subscribers_that_are_dropped_in_the_warm_up_earn_no_pass,
        #[slow]
        a_pool_is_as_large_as_the_workload_needs,
        a_log_has_room_for_more_than_a_share_of_a_gibibyte,
        an_upstream_that_hangs_is_blamed_and_no_entry_is,
        a_redirect_and_a_closed_connection_are_told,
        #[slow]
        luck_in_placing_hot_connections_earns_no_verdict,
    ];
    // At this load, an external gets 1 request while it starts, up to 8 in the check, 40 in the
    // warm-up and 60 scored ones. Those after them are for experiments, and for the last check.
    let paced = "-R 1000 --warmup 40ms -n 60";
    let phases = [
        ("the_check", paced, 3),
        ("the_warm_up", paced, 30),
        ("a_scored_turn", paced, 80),
        ("what_follows_the_score", paced, 110),
        ("a_probe", "--of-peak 1% --warmup 0 -n 1", 30),
    ];
    for (phase, load, request) in phases {
        for fault in ["exit", "hang", "garbage", "500"] {
            let name = format!("{fault}_in_{phase}_counts_against_the_entry");
            all.push(support::trial(&name, move || {
                injected(load, &format!("{fault}@{request}"))
            }));
        }
    }
    all
}

/// A gate so loose that only a fault keeps an entry from passing it.
const GATE: &str = "-c 2 --rounds 2 --timeout 2s --check status --fail-over 99";

#[track_caller]
fn assert_no_pass(run: &Run, flags: &str, grounds: &str) {
    let code = run.finish(run.compare(flags).spawn().unwrap());
    assert!(matches!(code, Some(1 | 4)), "{code:?}");
    assert!(
        run.read("stdout")
            .lines()
            .last()
            .unwrap()
            .starts_with("CANNOT TELL")
    );
    has(&run.table(), grounds);
}

/// The fault comes once, in the first process of the entry `bad`.
fn injected(load: &str, fault: &str) {
    let (run, server) = (Run::new(), mock::command("plain"));
    let bad = format!("mkdir first 2>/dev/null && export FAULT={fault}; exec {server}");
    assert_no_pass(
        &run,
        &format!("{GATE} {load} --external 'good={server}' --external 'bad={bad}'"),
        "- bad",
    );
    let results = run.results();
    for cell in results.cells() {
        assert_eq!(
            cell.is_faulty(),
            cell.label() == "bad",
            "{:?}",
            cell.summary.faults
        );
    }
}

fn an_entry_that_cannot_start_earns_no_pass() {
    let flags = format!(
        "{GATE} -n 20 --warmup 0 {} --external 'bad=exit 3'",
        mock::external("plain")
    );
    assert_no_pass(&Run::new(), &flags, "bad: failed");
}

fn a_part_whose_peak_was_lost_stays_in_the_gate() {
    let (run, server) = (Run::new(), mock::command("plain"));
    // The first process of `new` is the probe's.
    let new = format!("echo >> starts; [ $(wc -l < starts) = 1 ] && exit 7; exec {server}");
    let scenario = format!(
        "format = 1\nexternal = ['old={server}', 'new={new}']\n\
         part = [{{ name = 'first' }}, {{ name = 'second', path = '/other', of-peak = '10%', peak-of = 'new' }}]"
    );
    fs::write(run.path("two.toml"), scenario).unwrap();
    assert_no_pass(&run, &format!("two.toml {GATE} -n 20 --warmup 0"), "second");
    has(
        &run.table(),
        "new, in \"second\": failed: in the probe of its peak",
    );
}

fn subscribers_that_are_dropped_in_the_warm_up_earn_no_pass() {
    let flags = format!(
        "{GATE} --models epoll {} --subscribers 3 -R 200 -d 50ms --warmup 50ms",
        mock::external("drops")
    );
    assert_no_pass(&Run::new(), &flags, "- drops: ");
}

fn a_pool_is_as_large_as_the_workload_needs() {
    let run = Run::new();
    // 32 requests of 16 calls each need 512 connections. With 256, half would wait a second time.
    let flags = "--models epoll --calls 16 --delay 1s -c 32 -n 32 --rounds 1 --warmup 0";
    let child = run.compare(flags).spawn().unwrap();
    support::wait_until("the upstream has 512 connections", || {
        run.running("upstream")
            .iter()
            .any(|upstream| upstream.fd_count().is_ok_and(|count| count > 512))
    });
    assert_eq!(run.finish(child), Some(0));
}

fn a_log_has_room_for_more_than_a_share_of_a_gibibyte() {
    let run = Run::new();
    let record = r#"echo "$@" >> flags; exec "$IODUEL_UNDER_TEST" "$@""#;
    run.script("build", record);
    let flags = format!(
        "{BRIEF} --models a=epoll@./build,b=epoll,c=epoll,d=epoll --path /append?sync=none --body x --log-dir ."
    );
    run.expect(
        0,
        run.compare(&flags)
            .env("IODUEL_UNDER_TEST", support::ioduel().get_program()),
    );
    cells(&run.results()).into_iter().for_each(assert_sound);
    let flags = run.read("flags");
    let limit: f64 = flags
        .split_once("--log-limit")
        .unwrap()
        .1
        .trim_start_matches([' ', '='])
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let space = rustix::fs::statvfs(run.folder()).unwrap();
    let share = (space.f_bavail * space.f_frsize / 8) as f64;
    assert!((0.5..2.0).contains(&(limit / share)), "{limit} of {share}");
}

fn an_upstream_that_hangs_is_blamed_and_no_entry_is() {
    let run = Run::new();
    let flags = format!(
        "--models epoll,poll --path /proxy/x -c 2 --rounds 20 -d 100ms --timeout 500ms --upstream '{}'",
        mock::command("hang")
    );
    run.expect(1, &mut run.compare(&flags));
    has(
        &run.read("stderr"),
        "the upstream `upstream` failed: it gives no answer to GET /x",
    );
    assert!(run.results().cells().all(|cell| !cell.is_faulty()));
}

fn a_redirect_and_a_closed_connection_are_told() {
    let run = Run::new();
    run.expect(
        0,
        &mut run.compare(&format!("{BRIEF} {}", mock::external("moved"))),
    );
    has(&run.table(), "moved: the measured reply has status 301");
    let run = Run::new();
    run.expect(
        0,
        &mut run.compare(&format!(
            "{BRIEF} {} {}",
            mock::external("plain"),
            mock::external("closes")
        )),
    );
    assert_sound(cell(&run.results(), "closes"));
    has(
        &run.table(),
        "closes: closes each connection after 1 request",
    );
    assert!(!run.table().contains("plain: closes"));
}

fn luck_in_placing_hot_connections_earns_no_verdict() {
    let run = Run::new();
    let flags = "tokio-local epoll --workers 2 --hot-connections 1 --work 500 -R 200 -d 1s \
        -c 8 --rounds 2 --metric cpu_us_per_request";
    run.expect(0, &mut run.compare(flags));
    let results = run.results();
    for entry in results.cells() {
        // With a thread per core, one worker has the hot connection and so most of the work.
        let shares = &entry.summary.usage.worker_shares;
        assert!(shares[0] > 0.7, "{shares:?}");
    }
    let withheld = comparisons(&results).next().unwrap().withheld.as_ref();
    has(&withheld.unwrap().to_string(), "luck");
}
