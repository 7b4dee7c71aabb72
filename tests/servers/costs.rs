//! What a request costs in operations, so that no cost of our own making is charged to a model.
//! These are counts, which a busy machine does not change.

use std::collections::BTreeSet;
use std::time::Duration;

use procfs::process::Process;
use rustix::thread::CpuSet;
use seccompiler::SeccompAction;

use crate::check::{Check, check};
use crate::client::{Client, HELLO, echo, get};
use crate::crowd::{Share, crowd};
use crate::model::Model;
use crate::observe::{self, field, while_stopped};
use crate::root::LARGE;
use crate::support::{self, Server, wait_until};
use crate::trace::Traced;

pub const CHECKS: &[Check] = &[
    check!(reads_and_writes_step_at_the_same_sizes_on_every_model, per: Model,
        options: &["trigger", "multishot", "buffers", "tuning"], needs: &["strace"]),
    check!(thousands_of_ready_connections_take_few_submissions_each, per: Option,
        options: &["taskrun"], only: may_starve),
    check!(a_batch_of_replies_reuses_the_memory_of_the_last, per: Model, only: Model::uses_io_uring),
    check!(a_shutdown_starts_no_kernel_worker, per: Model,
        options: &["direct", "multishot"], only: Model::uses_io_uring),
    check!(each_worker_has_a_polling_thread_on_a_cpu_of_its_own, per: Option,
        options: &["sqpoll"], only: |model| model.option("sqpoll") == Some("on")),
    check!(a_wait_for_a_timer_is_not_rounded_to_milliseconds, per: Model,
        only: |model| matches!(&*model.name, "epoll" | "poll" | "select"), needs: &["strace"]),
    check!(timers_work_on_a_kernel_without_epoll_pwait2, per: Nothing, only: |model| model.name == "epoll"),
];

const READS: &str = "read,readv,recvfrom,recvmsg";
const WRITES: &str = "write,writev,sendto,sendmsg";

/// Requests that the client sends in one write, and the operations that answering them takes.
struct Batch {
    request: Vec<u8>,
    depth: usize,
    reads: u64,
    writes: u64,
}

/// A read takes up to 64 KiB. A write ends after 64 KiB of replies, or after a body of over 4 KiB.
fn batches() -> Vec<Batch> {
    let batch = |request, depth, reads, writes| Batch {
        request,
        depth,
        reads,
        writes,
    };
    let sizes = [100, 1900, 3000, 9000, 20_000, 60_000];
    let echoes = sizes.map(|size| batch(echo(&LARGE[..size]), 1, 1, 1));
    let depths = [1, 16, 64, 256].map(|depth| batch(get("/plaintext"), depth, 1, 1));
    let steps = [
        batch(echo(&LARGE[..70_000]), 1, 2, 1),
        batch(get("/plaintext"), 700, 1, 2),
        batch(get("/bytes/4096"), 4, 1, 1),
        batch(get("/bytes/4097"), 4, 1, 4),
    ];
    echoes.into_iter().chain(depths).chain(steps).collect()
}

/// Reads and writes so far that moved bytes on a socket. A ring's counter does not tell them apart.
fn transfers(model: &Model, traced: &Traced) -> Vec<u64> {
    if model.family == "completion" {
        return vec![observe::ring_counter(&traced.server, "CqTail:")];
    }
    let calls = traced.calls();
    let count = |names: &str| {
        let on_sockets = calls.iter().filter(|call| call.contains("<socket:"));
        let called = on_sockets.filter_map(|call| Some(call.split_once('(')?.0));
        called
            .filter(|&call| names.split(',').any(|name| name == call))
            .count() as u64
    };
    vec![count(READS), count(WRITES)]
}

fn reads_and_writes_step_at_the_same_sizes_on_every_model(model: &Model) {
    const REPEATS: u64 = 8;
    let traced = Traced::start(model, &format!("{READS},{WRITES}"));
    let sends_immediately = traced.server.stderr().contains("immediate-sends=on");
    for batch in batches() {
        // Only a multishot receive into the ring's own buffers is armed before the reply is sent.
        let stays_armed = batch.request.len() * batch.depth < 16 << 10
            && ["multishot", "buffers"].map(|key| model.option(key)) == [Some("on"); 2];
        let sends_immediately = sends_immediately && stays_armed;
        let expected = match &*model.family {
            // The last write of a batch posts no completion, where it is an immediate send.
            "completion" => vec![batch.reads + batch.writes - u64::from(sends_immediately)],
            _ => vec![batch.reads, batch.writes],
        };
        let (mut client, bytes) = (
            Client::connect(&traced.server),
            batch.request.repeat(batch.depth),
        );
        let mut measure = || -> Vec<u64> {
            let before = transfers(model, &traced);
            for _ in 0..REPEATS {
                client.send(&bytes);
                (0..batch.depth).for_each(|_| assert_eq!(client.reply().status, 200));
            }
            // The last write may be counted after its reply has come, so round.
            let each = |(after, before)| (after - before + REPEATS / 4) / REPEATS;
            transfers(model, &traced)
                .into_iter()
                .zip(before)
                .map(each)
                .collect()
        };
        // TCP splits large writes until its windows have grown. A cost of ours never goes away.
        let mut seen = Vec::new();
        while seen.last() != Some(&expected) {
            let (depth, size) = (batch.depth, batch.request.len());
            assert!(
                seen.len() < 40,
                "{depth} x {size} bytes took {seen:?}, not {expected:?}"
            );
            seen.push(measure());
        }
    }
}

/// Only a loop whose connections share buffers should be able to run out of them.
fn may_starve(model: &Model) -> bool {
    let suspected = model.option("buffers").is_some() || support::everything_is_asked_for();
    model.family == "completion" && suspected
}

/// Cooperative task work runs every ready receive at once, as deferred task work does before
/// Linux 6.13, and so empties a ring of buffers.
fn thousands_of_ready_connections_take_few_submissions_each(model: &Model) {
    let share = Share::take(4096);
    // Under emulation the crowd takes over a minute to gather.
    let server = model.start(&["--idle-timeout", "1h"]);
    let mut clients = crowd(&server, &share);
    Client::connect(&server).hello();
    observe::rests(&server);
    let before = observe::ring_counter(&server, "SqHead:");
    while_stopped(&server, || {
        for client in &mut clients {
            client.send(&get("/plaintext"));
        }
    });
    clients
        .iter_mut()
        .for_each(|client| client.reply().is(HELLO));
    let each = (observe::ring_counter(&server, "SqHead:") - before) as f64 / clients.len() as f64;
    assert!((1.0..2.5).contains(&each), "{each} submissions a request");
}

fn a_shutdown_starts_no_kernel_worker(model: &Model) {
    let server = model.start(&["--idle-timeout", "1s"]);
    let [mut refused, mut last, mut idle] = [(); 3].map(|()| Client::connect(&server));
    assert_eq!(refused.send(b"bad\x01request\r\n\r\n").reply().status, 400);
    last.send(b"GET /bytes/100000 HTTP/1.0\r\n\r\n").reply();
    for client in [&mut refused, &mut last, &mut idle] {
        client.ends();
    }
    assert_eq!(observe::threads_named(&server, "iou-wrk").len(), 0);
}

fn each_worker_has_a_polling_thread_on_a_cpu_of_its_own(model: &Model) {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let cpus: Vec<_> = cpus.take(2).map(|cpu| cpu.to_string()).collect();
    let server = model.start(&["--workers", "2", "--cpus", &cpus.join(",")]);
    // The threads name and pin themselves once they run.
    wait_until("the polling threads are spread over the CPUs", || {
        let placed = |thread: &std::path::PathBuf| {
            Some(field(&observe::read(thread, "status"), "Cpus_allowed_list:")?.to_owned())
        };
        let threads = observe::threads_named(&server, "iou-sqp");
        let used: BTreeSet<_> = threads.iter().filter_map(placed).collect();
        threads.len() == 2 && used == cpus.iter().cloned().collect()
    });
}

fn a_wait_for_a_timer_is_not_rounded_to_milliseconds(model: &Model) {
    let traced = Traced::start(model, "/^(epoll_p?wait2?|p?poll|p?select6?)$");
    let mut client = Client::connect(&traced.server);
    let timeout = |call: &String| {
        let (_, rest) = call.split_once("tv_nsec=")?;
        Some(Duration::from_nanos(
            rest.split_once('}')?.0.parse().unwrap(),
        ))
    };
    wait_until("a wait has a timeout of under a millisecond", || {
        client.get("/sleep/900us").is(b"done\n");
        let mut timeouts = traced.calls().into_iter().filter_map(|call| timeout(&call));
        timeouts.any(|timeout| (1..=900).contains(&timeout.as_micros()))
    });
}

fn timers_work_on_a_kernel_without_epoll_pwait2(model: &Model) {
    let mut command = model.command(&[]);
    let missing = SeccompAction::Errno(libc::ENOSYS as u32);
    support::filter(&mut command, &[libc::SYS_epoll_pwait2], missing);
    let server = Server::spawn(&mut command);
    Client::connect(&server).get("/sleep/200us").is(b"done\n");
}

fn a_batch_of_replies_reuses_the_memory_of_the_last(model: &Model) {
    let server = Server::spawn(model.command(&[]).env_remove("GLIBC_TUNABLES"));
    let (body, process) = (
        &LARGE[..16 << 10],
        Process::new(server.pid() as i32).unwrap(),
    );
    let mut clients = [(); 100].map(|()| Client::connect(&server));
    let faults = [(); 20].map(|()| {
        let before = process.stat().unwrap().minflt;
        while_stopped(&server, || {
            for client in &mut clients {
                client.send(&echo(body));
            }
        });
        clients
            .iter_mut()
            .for_each(|client| client.reply().is(body));
        process.stat().unwrap().minflt - before
    });
    // The first batches fill the buffers. A batch's replies alone have 400 pages.
    assert!(faults[10..].iter().sum::<u64>() < 1000, "{faults:?}");
}
