//! The upstream as a third side of a run, and the example that calls two real ones.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use ioduel_results::{CellView, Limit, Results};
use libtest_mimic::Trial;
use procfs::process::Process;

use crate::daemon::Daemon;
use crate::run::{BRIEF, ENDLESS, Run, assert_sound, has, kill, trial, trials};
use crate::support::{self, Server};

pub fn all() -> Vec<Trial> {
    let real = |name, test| support::needs(trial(name, test), &["redis-server", "nginx", "curl"]);
    let mut trials = trials![
        a_workload_that_calls_gets_one_upstream_for_every_entry,
        an_upstream_is_kept_off_the_servers_cores_and_its_death_ends_the_run,
        an_upstream_that_is_the_limit_is_named,
        a_bad_upstream_is_refused_with_its_cause,
    ];
    trials.extend([
        real(
            "the_gateway_example_serves_on_every_model",
            serves_on_every_model as fn(),
        ),
        real(
            "the_gateway_example_is_compared_on_real_upstreams",
            is_compared,
        ),
    ]);
    trials
}

fn example() -> Command {
    support::tethered(env!("CARGO_BIN_EXE_gateway-under-test"))
}

fn assert_all_succeeded(results: &Results) {
    for CellView { cell, summary, .. } in results.cells() {
        assert_sound(cell);
        assert_eq!(summary.faults, [""; 0]);
        assert!(cell.rounds.iter().all(|round| round.upstream.is_some()));
    }
}

fn a_workload_that_calls_gets_one_upstream_for_every_entry() {
    let run = Run::new();
    let theirs = r#"echo $UPSTREAM >> seen; exec "$IODUEL" serve poll --listen $HOST:$PORT --upstream $UPSTREAM"#;
    let flags = format!(
        "{BRIEF} --models epoll --external 'theirs={theirs}' --sweep calls=1,3 --delay 300"
    );
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    assert_all_succeeded(&results);
    has(&results.plan.points[1].title(), "/api?calls=3&delay=300");
    assert!(
        results
            .cells()
            .all(|cell| cell.summary.latency_us.p50 > Some(300.0))
    );
    let seen = run.read("seen");
    assert_eq!(seen.lines().count(), 1);
    let shared = results.plan.points[0].upstream.unwrap().shares_load_cores;
    assert_eq!(
        run.table()
            .contains("upstream shared the load generator's core"),
        shared
    );
}

fn an_upstream_is_kept_off_the_servers_cores_and_its_death_ends_the_run() {
    let run = Run::new();
    let child =
        run.under_way(&mut run.compare(&format!("{ENDLESS} --models epoll --path /proxy/json")));
    let results = run.results();
    let fact = |name: &str| {
        results.measurements.environment.facts[name]
            .clone()
            .unwrap()
    };
    let upstream: Vec<Process> = run.running("upstream");
    let cpus = upstream[0].status().unwrap().cpus_allowed_list.unwrap();
    let server: u32 = fact("used_cpus").parse().unwrap();
    let is_shared = cpus
        .iter()
        .any(|&(first, last)| (first..=last).contains(&server));
    assert_eq!(is_shared, results.plan.points[0].shared_cores);
    has(&fact("upstream_cpus"), &cpus[0].0.to_string());
    kill(&upstream[0]);
    assert_eq!(run.finish(child), Some(1));
    has(&run.read("stderr"), "the upstream `upstream` failed");
    run.assert_rounds_kept();
}

fn an_upstream_that_is_the_limit_is_named() {
    let run = Run::new();
    let flags = "-c 4 -d 300ms --rounds 2 --warmup 0 --models epoll,poll --path /proxy/work/5000";
    run.expect(0, &mut run.compare(flags));
    for cell in run.results().cells() {
        let summary = cell.summary;
        let limit = if summary.contention.is_some() {
            Limit::Contended
        } else {
            Limit::Upstream
        };
        assert_eq!(summary.limited_by, Some(limit));
        // Its work is on no entry's bill.
        assert!(summary.upstream_busy.unwrap() > 3.0 * summary.server_busy.unwrap());
    }
}

fn a_bad_upstream_is_refused_with_its_cause() {
    for (flags, code, words) in [
        (
            "--upstream 'echo no such database; exit 7'",
            1,
            "no such database",
        ),
        (
            "--upstream a=x --upstream a=y",
            2,
            "two upstreams are called `a`",
        ),
        (
            "--calls 1 --server-cpus 0 --upstream-cpus 0",
            2,
            "--upstream-cpus",
        ),
        ("--calls 65", 2, "--calls must be from 0 to 64"),
    ] {
        let run = Run::new();
        run.expect(
            code,
            &mut run.compare(&format!("{BRIEF} --models epoll {flags}")),
        );
        has(&run.read("stderr"), words);
    }
}

/// nginx, with the orders of one customer.
fn orders(run: &Run) -> Daemon {
    fs::create_dir(run.path("orders")).unwrap();
    fs::write(run.path("orders/ada"), "tea").unwrap();
    Daemon::nginx(run.folder().as_ref(), "access_log off;", "")
}

fn serves_on_every_model() {
    let run = Run::new();
    let (redis, orders) = (Daemon::redis(), orders(&run));
    let mut connection = TcpStream::connect(redis.address).unwrap();
    connection.write_all(b"SET city:ada London\r\n").unwrap();
    connection.read_exact(&mut [0; 5]).unwrap();
    for model in ioduel_servers::model::MODELS {
        if model.obstacle().is_some() && !support::everything_is_asked_for() {
            continue;
        }
        let server = Server::spawn(example().args(["serve", model.name]).args([
            "--listen=127.0.0.1:0".to_owned(),
            "--workers=2".to_owned(),
            format!("--upstream=redis={}", redis.address),
            format!("--upstream=orders={}", orders.address),
        ]));
        let urls = ["ada", "ada", "nobody"].map(|name| server.url(&format!("/profile/{name}")));
        let mut curl = Command::new("curl");
        curl.args(["-q", "-sS", "--noproxy", "*", "-H", "X-Trace: 7"]);
        let output = curl
            .args(["-w", " %{http_code} %header{x-trace}\n"])
            .args(urls)
            .output();
        let output = String::from_utf8(output.unwrap().stdout).unwrap();
        let found = "{\"name\":\"ada\",\"city\":\"London\",\"orders\":\"tea\"} 200 7\n".repeat(2);
        assert!(
            output.starts_with(&found) && output.ends_with(" 404 \n"),
            "{}: {output}",
            model.name
        );
    }
}

fn is_compared() {
    let run = Run::new();
    let config = fs::read_to_string(orders(&run).folder.path().join("config")).unwrap();
    fs::write(run.path("template"), config).unwrap();
    let nginx = support::program("nginx").unwrap();
    run.script("orders.sh", &format!(
        r#"sed "s/listen [^;]*/listen $HOST:$PORT/" template > config; exec {nginx:?} -p . -c config"#
    ));
    let flags = format!(
        "{BRIEF} --models tokio,epoll --path /profile/ada --upstream orders=./orders.sh \
         --upstream 'redis=redis-server --bind $HOST --port $PORT --save \"\"'"
    );
    run.expect(0, &mut run.compare_by(example(), &flags));
    assert_all_succeeded(&run.results());
}
