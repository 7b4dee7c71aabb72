//! A client's session.

use std::io::ErrorKind;
use std::sync::LazyLock;
use std::task::Waker;
use std::time::Duration;

use fastrand::Rng;
use tempfile::TempDir;

use super::driver::Driver;
use super::{get, post, server};
use crate::buffers::{LARGE_READ, SMALL_READ};
use crate::op::{Done, Op};
use crate::server::Server;
use crate::session::Session;

/// Three chunks long, and unlike itself at any shift that a wrong offset would give.
static FILE: LazyLock<Vec<u8>> =
    LazyLock::new(|| (0..140_000).map(|at| b'A' + (at % 23) as u8).collect());

/// A server whose root holds `FILE` as `a`.
fn file_server() -> (&'static Server, TempDir) {
    let root = TempDir::new().unwrap();
    std::fs::write(root.path().join("a"), &*FILE).unwrap();
    (server(&format!("--root {}", root.path().display())), root)
}

fn last(path: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").into()
}

fn echo(length: usize) -> Vec<u8> {
    post("/echo", &FILE[..length])
}

/// A loop whose first task is a client that sends `input` and hangs up.
fn client(server: &'static Server, seed: Option<u64>, input: &[u8]) -> Driver {
    let mut driver = Driver::new(server, seed);
    driver.connect(input);
    driver.tasks[0].hangs_up = true;
    driver
}

fn served(server: &'static Server, seed: Option<u64>, input: &[u8]) -> Driver {
    let mut driver = client(server, seed, input);
    driver.run();
    assert!(driver.tasks[0].is_closed(), "seed {seed:?}");
    driver
}

fn pipeline(rng: &mut Rng) -> Vec<u8> {
    let paths = [
        "/plaintext",
        "/sleep/1",
        "/files/a",
        "/files/none",
        "/bytes/70000",
    ];
    let mut request = |_| match paths.get(rng.usize(..7)) {
        Some(path) => get(path),
        None => echo(rng.usize(..100_000)),
    };
    let requests: Vec<u8> = (0..5).flat_map(&mut request).collect();
    let endings = [
        vec![],
        last("/json"),
        b"bad\x01".to_vec(),
        echo(9)[..60].to_vec(),
    ];
    [&requests[..], &endings[rng.usize(..4)]].concat()
}

#[test]
fn any_order_and_any_short_transfers_give_the_same_replies() {
    let (server, _root) = file_server();
    for seed in 0..200 {
        let input = pipeline(&mut Rng::with_seed(seed));
        let orderly = served(server, None, &input).tasks[0].replies();
        let disorderly = &served(server, Some(seed), &input).tasks[0];
        assert!(orderly.matches("HTTP/1.1 ").count() >= 5, "seed {seed}");
        assert!(
            orderly == disorderly.replies() && disorderly.file.is_none(),
            "seed {seed}"
        );
    }
}

#[test]
fn a_reset_at_any_moment_closes_the_connection_and_counts_once() {
    let (server, _root) = file_server();
    let input = [
        get("/sleep/1"),
        get("/files/a"),
        echo(5000),
        get("/bytes/90000000"),
    ]
    .concat();
    for seed in 0..200 {
        let (mut driver, mut steps) = (client(server, Some(seed), &input), 0..seed / 2);
        driver.run_until(|_| steps.next().is_none());
        let (client, reset) = (&mut driver.tasks[0], ErrorKind::ConnectionReset.into());
        match client
            .other
            .take_if(|op| seed % 2 == 0 && matches!(op, Op::Send(_)))
        {
            Some(Op::Send(out)) => client.complete(Done::Sent(out, Err(reset))),
            _ => client.complete(Done::Received(Err(reset))),
        }
        let sent = client.wire.len();
        driver.run();
        assert!(
            driver.tasks[0].is_closed() && driver.tasks[0].wire.len() == sent,
            "seed {seed}"
        );
    }
    assert_eq!(server.counters.faults(), "reset=200");
}

#[test]
fn the_usual_request_allocates_nothing() {
    let mut session = Session::new(Driver::new(server(""), None).context);
    let request = get("/plaintext");
    let mut serve = || {
        assert!(matches!(
            session.poll_op(Waker::noop()),
            Some(Op::Receive { .. })
        ));
        session.complete(Done::Received(Ok(&request)));
        let Some(Op::Send(out)) = session.poll_op(Waker::noop()) else {
            panic!("no reply");
        };
        let count = out.slices()[0].len();
        session.complete(Done::Sent(out, Ok(count)));
    };
    serve();
    // The date is formatted anew ten times a second.
    let counts = (0..3).map(|_| allocation_counter::measure(&mut serve).count_total);
    assert_eq!(counts.min(), Some(0));
}

#[test]
fn a_steady_request_takes_one_read_and_small_ones_shrink_it_again() {
    let mut driver = Driver::new(server(""), None);
    driver.connect(b"");
    let mut reads_of = |request: Vec<u8>| {
        let mut sizes = Vec::new();
        driver.tasks[0].input = request.into();
        driver.run_until(|driver| {
            let client = &driver.tasks[0];
            sizes.extend(client.receive.filter(|_| !client.input.is_empty()));
            false
        });
        sizes
    };
    assert_eq!(reads_of(echo(1900)), [SMALL_READ]);
    assert_eq!(reads_of(echo(3000)), [SMALL_READ, LARGE_READ]);
    for length in [3000, 3000, 10, 60_000, 3000] {
        assert_eq!(reads_of(echo(length)), [LARGE_READ]);
    }
    let small: Vec<_> = (0..17).flat_map(|_| reads_of(echo(10))).collect();
    assert_eq!(small[15..], [LARGE_READ, SMALL_READ]);
}

#[test]
fn it_lingers_wherever_a_stray_byte_could_reset_an_unread_reply() {
    let (server, _root) = file_server();
    for (input, lingers) in [
        (last("/plaintext"), false),
        (last("/bytes/8000"), false),
        (last("/bytes/9000"), true),
        (last("/bytes/1048577"), true),
        (last("/files/a"), true),
        (last("/sleep/1"), true),
        ([get("/bytes/100000"), last("/plaintext")].concat(), true),
        ([last("/plaintext"), b"\r\n".to_vec()].concat(), true),
    ] {
        let client = &served(server, None, &input).tasks[0];
        let lingered = [client.is_shut_down, client.has_hung_up];
        assert_eq!(lingered, [lingers; 2], "{}", input.escape_ascii());
    }
    assert_eq!(server.counters.faults(), "");
}

#[test]
fn a_failed_file_read_is_told_from_a_file_that_shrank_and_from_a_missing_ability() {
    for (broken, status, fault) in [
        ((0, Err(ErrorKind::Other)), "500", ""),
        ((0, Err(ErrorKind::Unsupported)), "501", ""),
        ((1, Err(ErrorKind::Other)), "200", "file-unreadable=1"),
        ((1, Ok(())), "200", "file-shrank=1"),
    ] {
        let (server, _root) = file_server();
        let mut driver = client(server, None, &[get("/files/a"), get("/plaintext")].concat());
        driver.broken_file = Some(broken);
        driver.run();
        let replies = driver.tasks[0].replies();
        assert_eq!(&replies[9..12], status);
        assert_eq!(replies.ends_with("Hello, World!"), fault.is_empty());
        assert_eq!(server.counters.faults(), fault);
    }
}

#[test]
fn an_ending_counts_as_an_error_only_if_a_request_was_lost() {
    for (input, on_hangup, on_timeout) in [
        (get("/plaintext"), "", ""),
        (b"GET /pl".to_vec(), "cut-short=1", "timeout=1"),
        (echo(100)[..90].to_vec(), "cut-short=1", "timeout=1"),
        (b"bad\x01".to_vec(), "refused=1", "refused=1"),
        (last("/bytes/9000"), "", ""),
    ] {
        let (hung_up, timed_out) = (
            server(""),
            server("--idle-timeout 1ms --header-timeout 1ms"),
        );
        served(hung_up, None, &input);
        assert_eq!(hung_up.counters.faults(), on_hangup);

        let mut driver = Driver::new(timed_out, None);
        driver.connect(&input);
        driver.sweep_until(|driver| driver.tasks[0].is_closed());
        assert_eq!(timed_out.counters.faults(), on_timeout);
    }
}

#[test]
fn a_timeout_cancels_a_send_and_spares_a_sleep() {
    let server = server("--idle-timeout 1ms");
    let mut driver = Driver::new(server, None);
    let [sleeper, stalled] = ["/sleep/60000", "/bytes/100"].map(|path| driver.connect(&get(path)));
    driver.tasks[stalled].is_stalled = true;
    driver.sweep_until(|driver| driver.tasks[stalled].is_closed());
    assert_eq!(driver.tasks[sleeper].timer, Some(Duration::from_secs(60)));
    assert_eq!(server.counters.faults(), "timeout=1");
}
