//! The log: what was acknowledged is where the reply says, and as durable as was asked.

use std::fs;
use std::io::{BufRead, Write};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use rustix::process::{Resource, Signal};
use seccompiler::SeccompAction;
use tempfile::TempDir;

use crate::check::{Check, check};
use crate::client::{Client, Reply, post};
use crate::model::Model;
use crate::observe;
use crate::replies::is_error;
use crate::root::LARGE;
use crate::support::{self, Server, wait_until};
use crate::trace::Traced;

const WRITING: &[&str] = &["writes", "commit"];

pub const CHECKS: &[Check] = &[
    check!(no_acknowledged_record_is_lost_to_twenty_kills, per: Loop, options: WRITING),
    check!(records_of_every_size_lie_where_the_reply_says, per: Option, options: &["writes", "commit", "sqpoll", "tuning"]),
    check!(a_reply_follows_a_sync_that_follows_its_write, per: Option, options: WRITING,
        only: |model| !writes_on_a_ring(model), needs: &["strace"]),
    check!(a_ring_writes_and_syncs, per: Option, options: WRITING, only: writes_on_a_ring),
    check!(a_failed_sync_is_never_turned_into_a_success, per: Option, options: WRITING,
        only: |model| !writes_on_a_ring(model), needs: &["strace"]),
    check!(a_full_disk_tears_no_acknowledged_record, per: Loop, options: WRITING),
    check!(the_limit_counts_the_logs_of_earlier_starts, per: Nothing),
    check!(a_shortage_of_descriptors_passes, per: Loop, options: WRITING, only: |model| model.name != "prefork"),
    check!(a_ring_has_as_many_helper_threads_as_a_pool, per: Model, only: writes_on_a_ring, needs: &["strace"]),
    check!(a_second_server_is_refused_the_folder, per: Nothing),
    check!(bad_appends_are_refused, per: Nothing),
];

fn writes_on_a_ring(model: &Model) -> bool {
    model.uses_io_uring() && model.option("writes") != Some("inline")
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    fn flags(&self) -> [&str; 2] {
        ["--log-dir", self.0.path().to_str().unwrap()]
    }

    fn command(&self, model: &Model) -> Command {
        model.command(&self.flags())
    }

    /// `place` is the body of a reply.
    #[track_caller]
    fn holds(&self, place: &[u8], record: &[u8]) {
        let place = str::from_utf8(place).unwrap();
        let (name, offset) = place.trim_end().split_once(' ').unwrap();
        let (file, mut found) = (fs::File::open(self.0.path().join(name)), record.to_vec());
        std::os::unix::fs::FileExt::read_exact_at(
            &file.unwrap(),
            &mut found,
            offset.parse().unwrap(),
        )
        .unwrap();
        assert!(found == record, "other bytes lie at {place}");
    }
}

fn append(client: &mut Client, record: &[u8]) -> Reply {
    client.send(&post("/append", record)).reply()
}

/// The body of the reply, or `None` if the server went away first.
fn try_append(client: &mut Client, record: &[u8]) -> Option<Vec<u8>> {
    client.stream().write_all(&post("/append", record)).ok()?;
    let mut text = String::new();
    while text
        .split_once("\r\n\r\n")
        .is_none_or(|(_, body)| !body.ends_with('\n'))
    {
        client
            .0
            .read_line(&mut text)
            .ok()
            .filter(|&count| count > 0)?;
    }
    assert!(text.starts_with("HTTP/1.1 200 "), "{text}");
    Some(text.split_once("\r\n\r\n")?.1.into())
}

fn no_acknowledged_record_is_lost_to_twenty_kills(model: &Model) {
    let (folder, mut acknowledged) = (Folder::new(), Vec::new());
    for life in 0..20 {
        let server = model.start(&[&folder.flags()[..], &["--workers", "4"]].concat());
        let count = &AtomicUsize::new(0);
        let write = |writer: usize, mut client: Client| -> Vec<_> {
            let record =
                |number: usize| format!("<{life} {writer} {number}>").repeat(1 + number % 90);
            let acknowledge = |record: String| {
                let place = try_append(&mut client, record.as_bytes())?;
                count.fetch_add(1, Relaxed);
                Some((place, record))
            };
            (0..10_000).map(record).map_while(acknowledge).collect()
        };
        thread::scope(|scope| {
            let clients = [(); 4].map(|()| Client::connect(&server));
            let spawn = |(writer, client)| scope.spawn(move || write(writer, client));
            let writers: Vec<_> = clients.into_iter().enumerate().map(spawn).collect();
            wait_until("records are acknowledged", || count.load(Relaxed) > life);
            server.signal(Signal::KILL);
            acknowledged.extend(
                writers
                    .into_iter()
                    .flat_map(|writer| writer.join().unwrap()),
            );
        });
    }
    for (place, record) in acknowledged {
        folder.holds(&place, record.as_bytes());
    }
}

fn records_of_every_size_lie_where_the_reply_says(model: &Model) {
    let folder = Folder::new();
    let server = Server::spawn(&mut folder.command(model));
    let records = [1, 0, 4096, 100, 70_000, 1_000_003].map(|size| &LARGE[size..2 * size]);
    let mut clients = records.map(|_| Client::connect(&server));
    for (client, record) in clients.iter_mut().zip(records) {
        client.send(&post("/append?sync=data", record));
    }
    for (client, record) in clients.iter_mut().zip(records) {
        folder.holds(&client.reply().body, record);
        client.send(&post("/append?sync=none", b"unsynced").repeat(3));
        (0..3).for_each(|_| folder.holds(&client.reply().body, b"unsynced"));
    }
    let sizes = fs::read_dir(folder.0.path())
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len());
    assert_eq!(sizes.sum::<u64>() as usize, records.concat().len() + 6 * 24);
    observe::rests(&server);
}

fn a_reply_follows_a_sync_that_follows_its_write(model: &Model) {
    let folder = Folder::new();
    // Each sync is held up, so that a reply which did not wait for it would overtake it.
    let (calls, slow) = (
        "pwrite64,fsync,fdatasync",
        "--inject=fdatasync:delay_enter=100ms",
    );
    let traced = Traced::with(model, &folder.flags(), calls, &[slow]);
    let names = || -> Vec<_> {
        let calls = traced
            .calls()
            .into_iter()
            .filter(|call| call.contains(folder.flags()[1]));
        calls
            .map(|call| call.split('(').next().unwrap().to_owned())
            .collect()
    };
    assert_eq!(
        names(),
        ["fsync"],
        "the folder is synced before the first append"
    );
    let mut client = Client::connect(&traced.server);
    folder.holds(&append(&mut client, b"one").body, b"one");
    assert_eq!(names()[1..], ["pwrite64", "fdatasync"]);
    client.send(&post("/append?sync=none", b"two")).reply();
    assert_eq!(names()[3..], ["pwrite64"]);
}

fn a_ring_writes_and_syncs(model: &Model) {
    let folder = Folder::new();
    let mut command = folder.command(model);
    let calls = [libc::SYS_pwrite64, libc::SYS_pwritev, libc::SYS_fdatasync];
    support::filter(&mut command, &calls, SeccompAction::KillProcess);
    let server = Server::spawn(&mut command);
    let mut client = Client::connect(&server);
    // The kernel can only sync on a worker of the ring's.
    folder.holds(&append(&mut client, b"one").body, b"one");
    assert!(!observe::threads_named(&server, "iou-wrk").is_empty());
    let mut completions = |path| {
        observe::sleeps(&server);
        let before = observe::ring_counter(&server, "CqTail:");
        (0..50).for_each(|_| assert_eq!(client.send(&post(path, b"a")).reply().status, 200));
        observe::ring_counter(&server, "CqTail:") - before
    };
    // A hybrid's rings complete its waits too, and their number varies.
    if model.family == "completion" {
        let (synced, unsynced) = (completions("/append"), completions("/append?sync=none"));
        assert!(
            synced >= unsynced + 25,
            "{synced} completions against {unsynced}"
        );
    }
}

fn a_failed_sync_is_never_turned_into_a_success(model: &Model) {
    let folder = Folder::new();
    let failing = ["--inject=fdatasync:error=EIO:when=1"];
    let traced = Traced::with(model, &folder.flags(), "fdatasync", &failing);
    let mut client = Client::connect(&traced.server);
    for _ in 0..3 {
        is_error(append(&mut client, b"one"), 500, "Input/output error");
    }
    client.hello();
}

/// The limit on a file's size cuts one write short, and fails the next.
fn a_full_disk_tears_no_acknowledged_record(model: &Model) {
    let folder = Folder::new();
    let mut command = folder.command(model);
    support::limit(&mut command, Resource::Fsize, 25_000);
    let server = Server::spawn(&mut command);
    let (mut client, record) = (Client::connect(&server), &LARGE[..10_000]);
    (0..2).for_each(|_| folder.holds(&append(&mut client, record).body, record));
    is_error(append(&mut client, record), 507, "log");
    is_error(append(&mut client, b"small"), 507, "log");
    client.hello();
}

fn the_limit_counts_the_logs_of_earlier_starts(model: &Model) {
    let folder = Folder::new();
    for status in [200, 200, 507] {
        let server = Server::spawn(folder.command(model).args(["--log-limit", "1KiB"]));
        assert_eq!(
            append(&mut Client::connect(&server), &LARGE[..512]).status,
            status
        );
        assert_eq!(
            server.stderr().contains("limit reached: log-limit=1"),
            status == 507
        );
    }
}

fn a_shortage_of_descriptors_passes(model: &Model) {
    let folder = Folder::new();
    let mut command = folder.command(model);
    support::limit(&mut command, Resource::Nofile, 64);
    let server = Server::spawn(&mut command);
    let mut writers = [(); 3].map(|()| Client::connect(&server));
    writers.iter_mut().for_each(Client::hello);
    let crowd = [(); 80].map(|()| Client::connect(&server));
    wait_until("no descriptor is left", || {
        server.stderr().contains("limit reached: descriptors=1")
    });
    writers
        .iter_mut()
        .for_each(|client| _ = client.send(&post("/append", b"during")));
    writers
        .iter_mut()
        .for_each(|client| folder.holds(&client.reply().body, b"during"));
    drop(crowd);
    folder.holds(&append(&mut writers[0], b"after").body, b"after");
}

/// Left alone, the kernel would give a thread as few helpers as its first ring has entries, which
/// is two for the ring of a probe.
fn a_ring_has_as_many_helper_threads_as_a_pool(model: &Model) {
    let traced = Traced::with(
        model,
        &["--helper-threads", "77"],
        "io_uring_register",
        &["-s", "8"],
    );
    let sets_limit = |call: &String| {
        let arguments = call.split_once("IOWQ_MAX_WORKERS").map(|call| call.1);
        arguments.is_some_and(|arguments| arguments.contains("77,"))
    };
    wait_until("the limit is set", || traced.calls().iter().any(sets_limit));
}

fn a_second_server_is_refused_the_folder(model: &Model) {
    let folder = Folder::new();
    let _first = Server::spawn(&mut folder.command(model));
    let (status, words) = Server::try_spawn(&mut folder.command(model)).err().unwrap();
    assert!(
        status.code() == Some(2) && words.contains("another server"),
        "{words}"
    );
}

fn bad_appends_are_refused(model: &Model) {
    is_error(
        append(&mut Client::connect(&model.start(&[])), b"a"),
        404,
        "--log-dir",
    );
    let folder = Folder::new();
    let server = Server::spawn(&mut folder.command(model));
    let mut client = Client::connect(&server);
    is_error(
        client.send(&post("/append?sync=all", b"a")).reply(),
        400,
        "sync=data",
    );
    assert_eq!(client.get("/append").status, 405);
    let (status, words) = Server::try_spawn(&mut model.command(&["--log-dir", "/dev/null/a"]))
        .err()
        .unwrap();
    assert!(
        !status.success() && words.contains("/dev/null/a"),
        "{words}"
    );
}
