//! A server host and two load hosts, over OpenSSH.

use std::process::Child;
use std::time::{Duration, Instant};
use std::{fs, iter};

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::Deserializer;
use ioduel_results::CellView;
use libtest_mimic::Trial;
use serde_json::Value;

use crate::mock;
use crate::network::{self, Daemon, HOSTS, ssh_hosts};
use crate::run::{self, BRIEF, ENDLESS, Run, assert_sound, cell, cells, has, shell, trials};

const ACROSS: &str = "--server-host server --load-host load1 --load-host load2";

pub fn all() -> Vec<Trial> {
    let trials = trials![
        // It waits out the silence, and then each launcher.
        #[slow]
        a_cut_link_ends_the_run_and_every_process,
        two_load_hosts_count_what_the_server_counts,
        merged_percentiles_are_those_of_the_pooled_samples,
        either_side_may_be_this_host,
        tls_crosses_hosts_and_the_upstream_may_have_its_own,
        an_unknown_host_key_is_refused,
        a_missing_or_different_build_is_refused,
        a_server_out_of_reach_is_found_before_the_run,
        a_killed_server_worker_ends_the_run_and_every_process,
        a_killed_load_worker_ends_the_run_and_every_process,
        kill_9_of_the_coordinator_ends_every_process,
    ];
    let programs = [&["sshd", "ssh", "ssh-keygen"][..], &network::PROGRAMS].concat();
    let gate = |trial| run::needs_root(trial, &programs);
    trials.into_iter().map(gate).collect()
}

fn two_load_hosts_count_what_the_server_counts() {
    let run = Run::new();
    let _hosts = ssh_hosts(&run);
    let flags = format!(
        "{BRIEF} {ACROSS} --models epoll {}",
        mock::external("plain")
    );
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    cells(&results).into_iter().for_each(assert_sound);
    mock::assert_counts_agree(&run, cell(&results, "plain"));
    let epoll = cell(&results, "epoll");
    assert!(epoll.rounds[0].server.cpu_seconds > 0.0);
    assert!(epoll.syscalls.as_ref().unwrap()["sendto"] > 0.9);

    let (server, loads) = (
        &results.measurements.environment.facts,
        &results.measurements.environment.load_hosts,
    );
    assert_eq!(server["network"].as_deref(), Some("between hosts"));
    let micros = |fact: &Option<String>| fact.as_ref().unwrap().parse::<f64>().unwrap();
    for (facts, name) in iter::zip([server, &loads[0], &loads[1]], HOSTS) {
        assert_eq!(facts["host"].as_deref(), Some(name));
        assert!(facts["kernel"].is_some() && facts["net.core.somaxconn"].is_some());
        assert!(micros(&facts["worker_round_trip_us"]) > 0.0);
    }
    for facts in loads {
        assert!(micros(&facts["server_round_trip_us"]) > 0.0);
    }
}

fn tls_crosses_hosts_and_the_upstream_may_have_its_own() {
    let run = Run::new();
    let _hosts = ssh_hosts(&run);
    let hosts = "--server-host server --load-host load1 --upstream-host load2";
    let theirs = r#"echo $HOST $UPSTREAM > seen; exec "$IODUEL" serve poll --listen $HOST:$PORT --upstream $UPSTREAM --cert $CERT --key $KEY"#;
    let flags =
        format!("{BRIEF} {hosts} --models epoll --external 'theirs={theirs}' --calls 2 --tls");
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    for CellView { cell, summary, .. } in results.cells() {
        assert_sound(cell);
        assert_eq!(summary.faults, [""; 0]);
        assert!(summary.upstream_busy > Some(0.0) && cell.tls.is_some());
    }
    has(&run.read("seen"), "192.0.2.2 192.0.2.4:");
    assert_eq!(
        results.measurements.environment.facts["upstream_host"].as_deref(),
        Some("load2")
    );
}

/// The latencies in each tally that a worker sent.
fn samples(replies: &str) -> Vec<Vec<u64>> {
    let decode = |line: &str| {
        let reply: Value = serde_json::from_str(line).ok()?;
        let bytes = BASE64_STANDARD.decode(reply["Ok"]["histograms"]["latency"].as_str()?);
        let histogram: Histogram<u64> = Deserializer::new()
            .deserialize(&mut bytes.unwrap().as_slice())
            .unwrap();
        let buckets = histogram.iter_recorded();
        let each = buckets.flat_map(|bucket| {
            iter::repeat_n(bucket.value_iterated_to(), bucket.count_at_value() as usize)
        });
        Some(each.collect())
    };
    replies.lines().filter_map(decode).collect()
}

fn merged_percentiles_are_those_of_the_pooled_samples() {
    let run = Run::new();
    let _hosts = ssh_hosts(&run);
    run.script("tap", "ssh \"$@\" | tee $1.replies");
    // Odd numbers, which do not split evenly.
    let flags =
        format!("-c 5 -n 1001 --rounds 1 --models epoll {ACROSS} --launcher './tap {{host}}'");
    run.expect(0, &mut run.compare(&flags));
    // The warm-up's tally comes first.
    let scored =
        ["load1", "load2"].map(|host| samples(&run.read(&format!("{host}.replies"))).remove(1));
    assert_eq!(scored.each_ref().map(Vec::len), [501, 500]);
    let mut pooled = scored.concat();
    pooled.sort_unstable();
    let results = run.results();
    let merged = &cells(&results)[0].rounds[0].measurement.latency_us;
    assert_eq!(
        [merged.p50, merged.p90, merged.p99, merged.p99_9, merged.max],
        [501, 901, 991, 1000, 1001].map(|rank| Some(pooled[rank - 1] as f64 / 1e3))
    );
}

fn either_side_may_be_this_host() {
    let run = Run::new();
    let _hosts = ssh_hosts(&run);
    for hosts in [
        "--server-host root@server",
        "--load-host load1 --load-host load2",
    ] {
        let flags = format!("{BRIEF} -R 1000 --models epoll {hosts}");
        run.expect(0, &mut run.compare(&flags));
        let results = run.results();
        assert_sound(cells(&results)[0]);
        // The hosts share the rate: they do not each send all of it.
        let scheduled = cells(&results)[0].rounds[0].measurement.tally.scheduled;
        assert!((98..=102).contains(&scheduled), "{scheduled}");
        fs::remove_dir_all(run.path("out")).unwrap();
    }
}

fn refused(run: &Run, flags: &str, words: &[&str]) {
    let flags = format!("{BRIEF} {ACROSS} --models epoll {flags}");
    run.expect(1, &mut run.compare(&flags));
    words.iter().for_each(|part| has(&run.read("stderr"), part));
    assert!(!run.path("out").exists());
}

fn an_unknown_host_key_is_refused() {
    let run = Run::new();
    let _hosts = ssh_hosts(&run);
    let known = run.read(".ssh/known_hosts").replace(",[load2]:2222", "");
    fs::write(run.path(".ssh/known_hosts"), &known).unwrap();
    refused(&run, "", &["load2", "Host key verification failed"]);
    assert_eq!(run.read(".ssh/known_hosts"), known);
}

fn a_missing_or_different_build_is_refused() {
    let run = Run::new();
    let _hosts = ssh_hosts(&run);
    shell(&format!(
        "cd '{}'; cp bin/ioduel 'other build'; echo >> 'other build'; rm bin/ioduel",
        run.folder()
    ));
    let remedy = "to a folder on its PATH, or name it with --remote-ioduel";
    refused(&run, "", &["missing on server", "not found", remedy]);
    let other = "--remote-ioduel './other build'";
    refused(&run, other, &["server has a different build", remedy]);
}

fn a_server_out_of_reach_is_found_before_the_run() {
    let run = Run::new();
    let _hosts = ssh_hosts(&run);
    let words = ["load1 cannot reach the server", "--server-address"];
    refused(&run, "--server-address 127.0.0.1", &words);
}

fn fault(code: Option<i32>, words: &str, strike: impl FnOnce(&Run, &[Daemon], &mut Child)) {
    let run = Run::new();
    let hosts = ssh_hosts(&run);
    let flags = format!(
        "{ENDLESS} {ACROSS} --models epoll {}",
        mock::external("plain")
    );
    let mut child = run.under_way(&mut run.compare(&flags));
    assert_eq!(run.running("worker").len(), 3);
    let start = Instant::now();
    strike(&run, &hosts, &mut child);
    assert_eq!(run.finish(child), code);
    assert!(start.elapsed() < Duration::from_secs(30));
    has(&run.read("stderr"), words);
    run.assert_rounds_kept();
}

fn kill_worker(run: &Run, host: &Daemon) {
    let workers = run.running("worker");
    let there = workers.iter().filter(|worker| {
        fs::read_link(format!("/proc/{}/ns/net", worker.pid)).ok() == Some(host.network())
    });
    there.for_each(run::kill);
}

fn a_killed_server_worker_ends_the_run_and_every_process() {
    let words = "error: lost server: its worker ended";
    fault(Some(1), words, |run, hosts, _| kill_worker(run, &hosts[0]));
}

fn a_killed_load_worker_ends_the_run_and_every_process() {
    let words = "error: lost load2: its worker ended";
    fault(Some(1), words, |run, hosts, _| kill_worker(run, &hosts[2]));
}

/// Packets vanish, and neither end is told.
fn a_cut_link_ends_the_run_and_every_process() {
    let words = "error: lost server: it was silent";
    fault(Some(1), words, |_, _, _| {
        shell("ip link set server nomaster")
    });
}

fn kill_9_of_the_coordinator_ends_every_process() {
    fault(None, "measuring", |_, _, child| child.kill().unwrap());
}
