//! What each model really asks of the kernel.

use std::collections::BTreeSet;
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Mutex;
use std::time::Duration;

use libc::c_long;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, Resource, pidfd_getfd, pidfd_open};
use seccompiler::SeccompAction;
use socket2::SockRef;

use crate::check::{ALL, Check, TRANSFER, check};
use crate::client::{Client, get};
use crate::daemon::unused_address;
use crate::exercise::exercise;
use crate::model::Model;
use crate::observe::{self, field};
use crate::support::{self, Server, wait_until};
use crate::upstream::Upstream;

pub const CHECKS: &[Check] = &[
    check!(it_uses_the_mechanism_that_it_claims, per: Option, alone: true, options: ALL),
    check!(it_calls_an_upstream_by_the_same_mechanism, per: Option, ability: Some("calls"), alone: true, options: TRANSFER),
    check!(its_options_show_in_the_kernel, per: Option, options: ALL),
    check!(stock_smol_has_the_default_timer_slack, per: Option, options: &["tuning"], only: |model| model.name == "smol"),
    check!(each_ring_has_the_same_completion_queue, per: Model, only: Model::uses_io_uring),
    check!(it_sleeps_when_idle, per: Model, options: ALL),
    check!(accepted_sockets_have_no_delay, per: Model, alone: true, options: &["accept", "direct", "tuning"]),
    check!(every_worker_serves, per: Model, options: &["accept"]),
    check!(every_thread_stays_on_its_cpus, per: Model, ability: Some("files"), options: &["files", "sqpoll", "tuning"]),
    check!(it_serves_an_ordinary_user, per: Model, alone: true, options: ALL),
    check!(with_io_uring_blocked_it_serves_or_says_why, per: Model, options: ALL),
    check!(with_little_locked_memory_it_serves_or_says_why, per: Model, only: Model::uses_io_uring),
];

const RING: &[c_long] = &[libc::SYS_io_uring_setup, libc::SYS_io_uring_enter];
const SOCKET_IO: &[c_long] = &[
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
];

/// Starts a server that the kernel kills if it makes one of `calls`.
fn without(model: &Model, calls: &[&[c_long]]) -> Server {
    let mut command = model.command(&[]);
    support::filter(&mut command, &calls.concat(), SeccompAction::KillProcess);
    Server::spawn(&mut command)
}

/// The lines of every epoll set that watch `socket`.
fn watches(server: &Server, socket: &observe::Descriptor) -> Vec<String> {
    let number = socket.number.to_string();
    let sets: String = observe::descriptors(server, "eventpoll")
        .iter()
        .map(|set| set.info())
        .collect();
    let watching = sets
        .lines()
        .filter(|line| field(line, "tfd:") == Some(&number));
    watching.map(str::to_owned).collect()
}

/// A served client, and the server's descriptor for it unless a ring holds that.
fn accepted(server: &Server) -> (Client, Option<observe::Descriptor>) {
    let before = observe::descriptors(server, "socket:");
    let client = exercise(server);
    let mut sockets = observe::descriptors(server, "socket:").into_iter();
    let new = sockets.find(|socket| before.iter().all(|old| old.target != socket.target));
    (client, new)
}

fn completions(server: &Server) -> u64 {
    observe::ring_counter(server, "CqTail:")
}

fn it_uses_the_mechanism_that_it_claims(model: &Model) {
    let server = match &*model.family {
        "completion" => without(model, &[SOCKET_IO]),
        "hybrid" => model.start(&[]),
        _ => without(model, &[RING]),
    };
    let (_client, socket) = accepted(&server);
    // `read` and `write` cannot be forbidden, but the kernel counts the bytes that they move.
    let io = observe::read(&observe::directory(server.pid()), "io");
    let moved = |counter| field(&io, counter).unwrap().parse::<u64>().unwrap();
    let inline = if matches!(model.option("files"), Some("inline" | "cached")) {
        1_000_003
    } else {
        0
    };
    match (&*model.family, &*model.name) {
        ("completion", _) => {
            assert!(completions(&server) >= 10);
            assert!(
                moved("rchar:") < inline + 500_000 && moved("wchar:") < 500_000,
                "{io}"
            );
            assert!(socket.is_none_or(|socket| watches(&server, &socket).is_empty()));
        }
        ("hybrid", _) => {
            assert!(completions(&server) >= 10);
            assert!(moved("rchar:") < inline + 500_000, "{io}");
            let mut doomed = without(model, &[&[libc::SYS_recvfrom]]);
            Client::connect(&doomed).send(&get("/plaintext")).rest();
            assert!(!doomed.wait().success());
        }
        ("blocking", _) => {
            let number = format!("{:#x}", socket.unwrap().number);
            waits_in(
                &server,
                &[libc::SYS_read, libc::SYS_recvfrom],
                Some(&number),
            );
        }
        (_, "poll") => waits_in(&server, POLL, None),
        (_, "select") => waits_in(&server, SELECT, None),
        _ => {
            let socket = socket.unwrap();
            wait_until("epoll watches the socket", || {
                !watches(&server, &socket).is_empty()
            });
        }
    }
}

fn it_calls_an_upstream_by_the_same_mechanism(model: &Model) {
    let upstream = Upstream::at(unused_address());
    let address = upstream.address.to_string();
    let mut command = model.command(&["--upstream", &address, "--upstream-timeout", "1h"]);
    match &*model.family {
        "completion" => support::filter(&mut command, SOCKET_IO, SeccompAction::KillProcess),
        "hybrid" => {}
        _ => support::filter(&mut command, RING, SeccompAction::KillProcess),
    }
    if model.uses_io_uring() {
        support::forbid_connect(&mut command);
    }
    let server = Server::spawn(&mut command);
    let mut client = Client::connect(&server);
    client.hello();
    let before = observe::descriptors(&server, "socket:");
    let mut link = upstream.pooled(&mut client);
    let threads = observe::threads(&server);
    let large = &crate::root::LARGE[..1_000_003];
    client.send(&get("/proxy/a"));
    link.request();
    link.send(&crate::upstream::ok(large));
    client.reply().is(large);
    client.send(&get("/proxy/a"));
    link.request();

    // No helper thread does the work, and no `read` or `write` stands in for the ring.
    assert!(
        observe::threads(&server)
            .iter()
            .all(|thread| threads.contains(thread))
    );
    for pool in ["blocking", "disk"] {
        assert!(observe::threads_named(&server, pool).is_empty());
    }
    let mut after = observe::descriptors(&server, "socket:").into_iter();
    let socket = after.find(|socket| before.iter().all(|old| old.target != socket.target));
    assert_eq!(socket.is_none(), model.has_direct_descriptors(&server));
    assert!(
        sockets(&server)
            .iter()
            .all(|socket| socket.nodelay().unwrap())
    );
    let io = observe::read(&observe::directory(server.pid()), "io");
    let is_watched = |socket: &_| !watches(&server, socket).is_empty();
    match (&*model.family, &*model.name) {
        ("completion" | "hybrid", _) => {
            assert!(
                field(&io, "rchar:").unwrap().parse::<u64>().unwrap() < 500_000,
                "{io}"
            );
            assert!(!socket.as_ref().is_some_and(is_watched));
        }
        ("blocking", _) => {
            let number = format!("{:#x}", socket.unwrap().number);
            waits_in(&server, &[libc::SYS_recvfrom], Some(&number));
        }
        (_, "poll") => waits_in(&server, POLL, None),
        (_, "select") => waits_in(&server, SELECT, None),
        _ => wait_until("epoll watches it", || {
            socket.as_ref().is_some_and(is_watched)
        }),
    }
}

#[cfg(target_arch = "x86_64")]
const POLL: &[c_long] = &[libc::SYS_poll, libc::SYS_ppoll];
#[cfg(target_arch = "x86_64")]
const SELECT: &[c_long] = &[libc::SYS_select, libc::SYS_pselect6];
#[cfg(not(target_arch = "x86_64"))]
const POLL: &[c_long] = &[libc::SYS_ppoll];
#[cfg(not(target_arch = "x86_64"))]
const SELECT: &[c_long] = &[libc::SYS_pselect6];

/// Expects a server with no epoll set, and a thread asleep in one of `calls`.
fn waits_in(server: &Server, calls: &[c_long], first_argument: Option<&str>) {
    assert!(observe::descriptors(server, "eventpoll").is_empty());
    wait_until("a thread waits in the model's system call", || {
        observe::threads(server).iter().any(|thread| {
            let call = observe::read(thread, "syscall");
            let mut words = call.split(' ');
            let number = words.next().unwrap().parse();
            number.is_ok_and(|number| calls.contains(&number))
                && first_argument.is_none_or(|argument| words.next() == Some(argument))
        })
    });
}

/// Copies of the server's TCP sockets, one for each distinct socket.
fn sockets(server: &Server) -> Vec<TcpStream> {
    let mut seen = BTreeSet::new();
    let copy = |socket: observe::Descriptor| {
        let process = pidfd_open(
            Pid::from_raw(socket.pid as i32).unwrap(),
            PidfdFlags::empty(),
        );
        let copy = pidfd_getfd(process.unwrap(), socket.number, PidfdGetfdFlags::empty());
        TcpStream::from(copy.expect("pidfd_getfd is allowed"))
    };
    let all = observe::descriptors(server, "socket:").into_iter();
    let copies = all
        .filter(|socket| seen.insert(socket.target.clone()))
        .map(copy);
    copies
        .filter(|socket| socket.local_addr().is_ok())
        .collect()
}

fn its_options_show_in_the_kernel(model: &Model) {
    let server = model.start(&["--workers", "2"]);
    let is = |option, value| model.option(option) == Some(value);
    let (_client, socket) = accepted(&server);
    let direct = model.has_direct_descriptors(&server);
    assert_eq!(socket.is_none(), direct);
    assert_eq!(observe::direct_descriptors(&server) > 0, direct);
    assert_eq!(
        !observe::threads_named(&server, "iou-sqp").is_empty(),
        is("sqpoll", "on")
    );
    if let Some(trigger) = model.option("trigger") {
        let watch = &watches(&server, &socket.unwrap())[0];
        let events = field(watch.split_once("events:").unwrap().1, "").unwrap();
        let edge = u32::from_str_radix(events, 16).unwrap() & libc::EPOLLET as u32 != 0;
        assert_eq!(edge, trigger == "edge", "{watch}");
    }
    if let Some(accept) = model.option("accept") {
        let listens = |socket: &&TcpStream| SockRef::from(socket).is_listener().unwrap();
        let listeners = sockets(&server).iter().filter(listens).count();
        assert_eq!(listeners, if accept == "reuseport" { 2 } else { 1 });
    }
    let before = observe::open_files(&server);
    let mut silent = Client::connect(&server);
    if is("defer-accept", "on") {
        std::thread::sleep(Duration::from_millis(100));
        assert!(observe::open_files(&server) <= before, "accepted early");
    } else {
        wait_until("it is accepted", || observe::open_files(&server) > before);
    }
    silent.hello();
}

fn stock_smol_has_the_default_timer_slack(model: &Model) {
    let server = model.start(&[]);
    let is_stock = model.option("tuning") == Some("stock");
    wait_until("the reactor's thread has its slack", || {
        observe::threads_named(&server, "async-io")
            .iter()
            .any(|thread| {
                let id = thread.file_name().unwrap().to_str().unwrap();
                let slack =
                    observe::read(&observe::directory(id.parse().unwrap()), "timerslack_ns");
                slack.trim() == if is_stock { "50000" } else { "1000000" }
            })
    });
}

fn each_ring_has_the_same_completion_queue(model: &Model) {
    let server = model.start(&[]);
    wait_until("only rings of 8,192 completions are open", || {
        let rings = observe::rings(&server);
        !rings.is_empty()
            && rings
                .iter()
                .all(|ring| field(ring, "CqMask:") == Some("0x1fff"))
    });
}

fn it_sleeps_when_idle(model: &Model) {
    let server = model.start(&[]);
    let mut clients = [(); 4].map(|()| Client::connect(&server));
    let _idle = exercise(&server);
    clients[0].send(&get("/bytes/1000000000"));
    // Input that the server is not ready for keeps a level-triggered socket readable.
    clients[1].send(&get("/sleep/60000"));
    clients[2].send(&get("/sleep/60000"));
    clients[3].send(&get("/sleep/60000"));
    Client::connect(&server).hello();
    let [mut unread, mut early, half_closed, reset] = clients;
    unread.send(&get("/plaintext"));
    early.send(&get("/plaintext"));
    half_closed.stream().shutdown(Shutdown::Write).unwrap();
    drop(reset);
    observe::rests(&server);
}

fn accepted_sockets_have_no_delay(model: &Model) {
    let server = model.start(&[]);
    let mut client = Client::connect(&server);
    client.hello();
    let sockets = sockets(&server);
    // A direct descriptor cannot be copied, but it has the setting of its listener.
    let connected = sockets.iter().any(|socket| socket.peer_addr().is_ok());
    assert!(connected || (model.has_direct_descriptors(&server) && !sockets.is_empty()));
    assert!(sockets.iter().all(|socket| socket.nodelay().unwrap()));
}

fn every_worker_serves(model: &Model) {
    const WORK: Duration = Duration::from_millis(15);
    let server = model.start(&["--workers", "3"]);
    let mut busy = BTreeSet::new();
    wait_until("three threads have done work", || {
        // A thread may end with its connection, so the clients stay until the threads are counted.
        let mut clients = observe::spread(&server);
        // The work is a fixed computation, so a fast machine needs more than one request.
        for client in &mut clients {
            let before = observe::cpu(&server);
            while observe::cpu(&server) < before + WORK {
                assert_eq!(client.get("/work/20000").status, 200);
            }
        }
        let worked = |thread: &PathBuf| observe::thread_cpu(thread) > WORK;
        busy.extend(observe::threads(&server).into_iter().filter(worked));
        busy.len() >= 3
    });
}

fn every_thread_stays_on_its_cpus(model: &Model) {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let last = (0..rustix::thread::CpuSet::MAX_CPU).rfind(|&cpu| allowed.is_set(cpu));
    let cpu = last.unwrap().to_string();
    let server = model.start(&["--cpus", &cpu, "--workers", "2"]);
    let mut client = exercise(&server);
    // Reading from the disk, and shutting a socket down, start helper threads.
    let file = std::fs::File::open(crate::root::path().join("262145")).unwrap();
    file.sync_all().unwrap();
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    assert_eq!(client.get("/files/262145").status, 200);
    assert_eq!(client.send(b"bad\x01request\r\n\r\n").reply().status, 400);
    client.ends();
    for thread in observe::threads(&server) {
        let status = observe::read(&thread, "status");
        let cpus = field(&status, "Cpus_allowed_list:");
        assert!(
            cpus.is_none_or(|cpus| cpus == cpu),
            "{:?} may use {cpus:?}",
            field(&status, "Name:")
        );
    }
}

/// Rings count against one allowance for the whole user, and the kernel frees them late.
static LOCKED_MEMORY: Mutex<()> = Mutex::new(());

fn it_serves_an_ordinary_user(model: &Model) {
    let _turn = LOCKED_MEMORY.lock();
    let mut command = model.command(&["--workers", "2"]);
    support::unprivileged(&mut command);
    let server = Server::spawn(&mut command);
    exercise(&server);
    let limits = observe::read(&observe::directory(server.pid()), "limits");
    let hard = rustix::process::getrlimit(Resource::Nofile)
        .maximum
        .unwrap();
    assert_eq!(field(&limits, "Max open files"), Some(&*hard.to_string()));
}

fn refuses_with_remedy(refusal: (ExitStatus, String), remedy: &str) {
    let (status, words) = refusal;
    assert_eq!(status.code(), Some(1), "{words}");
    assert!(
        words.contains("unavailable") && words.contains(remedy),
        "{words}"
    );
    assert!(!words.contains("panicked"), "{words}");
}

fn with_io_uring_blocked_it_serves_or_says_why(model: &Model) {
    let mut command = model.command(&[]);
    support::block_io_uring(&mut command);
    if model.uses_io_uring() {
        let refusal = Server::try_spawn(&mut command).err();
        refuses_with_remedy(refusal.expect("no fallback"), "seccomp");
    } else {
        exercise(&Server::spawn(&mut command));
    }
}

fn with_little_locked_memory_it_serves_or_says_why(model: &Model) {
    let _turn = LOCKED_MEMORY.lock();
    for kib in [0, 64, 600] {
        let mut command = model.command(&["--workers", "4"]);
        support::limit(&mut command, Resource::Memlock, kib << 10);
        support::unprivileged(&mut command);
        match Server::try_spawn(&mut command) {
            Ok(server) => {
                exercise(&server);
                assert!(completions(&server) >= 10, "it fell back");
            }
            Err(refusal) => refuses_with_remedy(refusal, "ulimit -l"),
        }
    }
}
