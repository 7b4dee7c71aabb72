//! The session on a fake loop, whose transfers, errors and order of completion come from a seed.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::LazyLock;

use clap::Parser;
use fastrand::Rng;
use ioduel_common::Routes;

use super::{Done, Op, Session};
use crate::args::ServeArgs;
use crate::buffers::{LARGE_READ, SMALL_READ};
use crate::deadline::Deadline;
use crate::hub::Hub;
use crate::model::{Ability, Family, Model};
use crate::options::{Files, Options};
use crate::server::Server;
use crate::{choice, clock, files};

/// Three chunks long, and unlike itself at any shift that a wrong offset would give.
static FILE: LazyLock<Vec<u8>> =
    LazyLock::new(|| (0..140_000).map(|at| b'A' + (at % 23) as u8).collect());

/// A server whose root holds `FILE` as `a`, and whose loop reads files.
fn server() -> &'static Server {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        args: ServeArgs,
    }
    let (root, choices) = (
        tempfile::tempdir().unwrap(),
        const { &[choice!(Files: Offload)] },
    );
    std::fs::write(root.path().join("a"), &*FILE).unwrap();
    let flags = Flags::parse_from(["serve", "--root", root.path().to_str().unwrap()]);
    let server = Server::new(
        &flags.args,
        Model::new("fake", Family::Readiness, "").abilities(&[Ability::Files]),
        Options::parse(choices, [].into_iter()).unwrap(),
        &Routes,
    );
    thread_local!(static ROOTS: std::cell::RefCell<Vec<tempfile::TempDir>> = Default::default());
    ROOTS.with_borrow_mut(|roots| roots.push(root));
    server.unwrap()
}

fn get(path: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n").into()
}

fn last(path: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").into()
}

fn echo(length: usize) -> Vec<u8> {
    let head = format!("POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n");
    [head.as_bytes(), &FILE[..length]].concat()
}

/// A loop and its peer. Without `disorder`, each operation completes whole before the next.
struct Driver {
    session: Session,
    disorder: Option<Rng>,
    /// What the peer has yet to send before it hangs up.
    input: Vec<u8>,
    peer_finished: bool,
    wire: Vec<u8>,
    receive: Option<usize>,
    other: Option<Op>,
    file: Option<File>,
    /// What file reads give from this offset on.
    broken_file: Option<(u64, Result<(), ErrorKind>)>,
    shut_down: bool,
    closed: bool,
}

impl Driver {
    fn new(server: &'static Server, input: &[u8]) -> Self {
        Self {
            session: Session::new(Hub::new(server, 0, None), Deadline::own()),
            disorder: None,
            input: input.to_vec(),
            peer_finished: false,
            wire: Vec::new(),
            receive: None,
            other: None,
            file: None,
            broken_file: None,
            shut_down: false,
            closed: false,
        }
    }

    /// Starts all that the session asks for, and holds it to its rules.
    fn poll(&mut self) {
        while let Some(op) = self.session.poll_op() {
            assert!(!self.closed && self.other.is_none());
            match op {
                Op::Receive { most } => assert!(self.receive.replace(most).is_none()),
                Op::HoldFile(file) => self.file = file,
                Op::Close => self.closed = true,
                op => self.other = Some(op),
            }
        }
        assert!(
            self.closed || self.receive.is_some() || self.other.is_some(),
            "it is stuck"
        );
    }

    fn portion(&mut self, whole: usize) -> usize {
        match &mut self.disorder {
            Some(rng) if whole > 0 => {
                let most = [3, 200, whole, whole][rng.usize(..4)];
                rng.usize(1..=most.min(whole))
            }
            _ => whole,
        }
    }

    /// Completes one operation, or delivers bytes that were not asked for.
    fn step(&mut self) {
        let may_be_early = !self.peer_finished && !self.session.is_backlogged();
        let early = may_be_early && self.disorder.as_mut().is_some_and(Rng::bool);
        match self.other.take_if(|_| !early) {
            None => {
                let most = self.receive.take().unwrap_or(LARGE_READ);
                let count = self.portion(most.min(self.input.len()));
                self.peer_finished = count == 0;
                self.session
                    .complete(Done::Received(Ok(&self.input[..count])));
                self.input.drain(..count);
            }
            Some(Op::Send(out)) => {
                assert!(!self.shut_down && !out.is_empty());
                let [head, body] = out.slices();
                let count = self.portion(head.len() + body.len());
                self.wire.extend(&head[..count.min(head.len())]);
                self.wire.extend(&body[..count.saturating_sub(head.len())]);
                self.session.complete(Done::Sent(out, Ok(count)));
            }
            Some(Op::ReadFile { offset, length }) => {
                let length = self.portion(length);
                let chunk = files::read_at(self.file.as_ref().unwrap(), offset, length).unwrap();
                self.session
                    .complete(Done::FileRead(match self.broken_file {
                        Some((from, outcome)) if offset >= from => {
                            outcome.map(|()| &[][..]).map_err(Into::into)
                        }
                        _ => Ok(&chunk),
                    }));
            }
            Some(Op::Shutdown) => {
                self.shut_down = true;
                self.session.complete(Done::ShutDown(Ok(())));
            }
            Some(_) => self.session.complete(Done::Slept),
        }
        self.poll();
    }

    /// Goes on until the session has closed, or `stop` holds.
    fn until(mut self, mut stop: impl FnMut(&Self) -> bool) -> Self {
        self.poll();
        while !self.closed && !stop(&self) {
            self.step();
        }
        self
    }

    fn finish(self) -> Self {
        self.until(|_| false)
    }

    fn awaits_the_peer(&self) -> bool {
        self.input.is_empty() && self.other.is_none()
    }

    /// What the peer has read, less the dates.
    fn replies(&self) -> String {
        let wire = std::str::from_utf8(&self.wire).unwrap();
        wire.split("\r\n")
            .filter(|line| !line.starts_with("Date: "))
            .collect()
    }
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
    let server = server();
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let input = pipeline(&mut rng);
        let orderly = Driver::new(server, &input).finish();
        let disorder = Some(rng);
        let disorderly = Driver {
            disorder,
            ..Driver::new(server, &input)
        }
        .finish();
        assert!(
            orderly.replies().matches("HTTP/1.1 ").count() >= 5,
            "seed {seed}"
        );
        assert!(orderly.replies() == disorderly.replies(), "seed {seed}");
        assert!(disorderly.file.is_none(), "seed {seed}");
    }
}

#[test]
fn a_reset_at_any_moment_closes_the_connection_and_counts_once() {
    let server = server();
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let input = [
            get("/sleep/1"),
            get("/files/a"),
            echo(5000),
            get("/bytes/9000000"),
        ]
        .concat();
        let (moment, on_send) = (rng.usize(..40), rng.bool());
        let mut steps = 0..moment;
        let disorder = Some(rng);
        let mut driver = Driver {
            disorder,
            ..Driver::new(server, &input)
        }
        .until(|_| steps.next().is_none());
        let reset = io::Error::from(ErrorKind::ConnectionReset);
        match driver
            .other
            .take_if(|op| on_send && matches!(op, Op::Send(_)))
        {
            Some(Op::Send(out)) => driver.session.complete(Done::Sent(out, Err(reset))),
            _ => driver.session.complete(Done::Received(Err(reset))),
        }
        let in_flight = driver.other.is_some();
        let driver = driver.until(|driver| driver.other.is_none());
        assert!(driver.closed, "seed {seed}, in flight: {in_flight}");
    }
    assert_eq!(server.ledger.faults().unwrap(), "reset=200");
}

#[test]
fn the_usual_request_allocates_nothing() {
    let (mut session, request) = (
        Session::new(Hub::new(server(), 0, None), Deadline::own()),
        get("/plaintext"),
    );
    let mut serve = || {
        assert!(matches!(session.poll_op(), Some(Op::Receive { .. })));
        session.complete(Done::Received(Ok(&request)));
        let Some(Op::Send(out)) = session.poll_op() else {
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
    let mut driver = Driver::new(server(), &[]);
    let mut reads_of = |request: Vec<u8>| {
        let mut sizes = Vec::new();
        driver.input = request;
        driver.poll();
        while !driver.awaits_the_peer() {
            sizes.extend(driver.receive);
            driver.step();
        }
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
    let server = server();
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
        let driver = Driver::new(server, &input).finish();
        assert_eq!(driver.shut_down, lingers, "{}", input.escape_ascii());
        assert_eq!(driver.peer_finished, lingers, "{}", input.escape_ascii());
    }
    assert_eq!(server.ledger.faults(), None);
}

#[test]
fn a_failed_file_read_is_told_from_a_file_that_shrank() {
    let input = [get("/files/a"), get("/plaintext")].concat();
    for (broken, status, fault) in [
        ((0, Err(ErrorKind::Other)), "500", None),
        ((1, Err(ErrorKind::Other)), "200", Some("file-unreadable=1")),
        ((1, Ok(())), "200", Some("file-shrank=1")),
    ] {
        let (server, broken_file) = (server(), Some(broken));
        let replies = Driver {
            broken_file,
            ..Driver::new(server, &input)
        }
        .finish()
        .replies();
        assert_eq!(&replies[9..12], status);
        assert_eq!(replies.ends_with("Hello, World!"), fault.is_none());
        assert_eq!(server.ledger.faults().as_deref(), fault);
    }
}

#[test]
fn an_ending_counts_as_an_error_only_if_a_request_was_lost() {
    for (input, on_hangup, on_timeout) in [
        (get("/plaintext"), None, None),
        (b"GET /pl".to_vec(), Some("cut-short=1"), Some("timeout=1")),
        (
            echo(100)[..90].to_vec(),
            Some("cut-short=1"),
            Some("timeout=1"),
        ),
        (b"bad\x01".to_vec(), Some("refused=1"), Some("refused=1")),
        (last("/bytes/9000"), None, None),
    ] {
        let (hung_up, timed_out) = (server(), server());
        Driver::new(hung_up, &input).finish();
        assert_eq!(hung_up.ledger.faults().as_deref(), on_hangup);

        let mut driver = Driver::new(timed_out, &input).until(Driver::awaits_the_peer);
        assert!(driver.session.stamp().is_past(clock::millis() + 76_000));
        driver.session.time_out();
        driver.poll();
        assert!(driver.closed);
        assert_eq!(timed_out.ledger.faults().as_deref(), on_timeout);
    }
}

#[test]
fn a_sleeping_connection_has_no_deadline() {
    let driver = Driver::new(server(), &get("/sleep/60000"));
    let driver = driver.until(|driver| matches!(driver.other, Some(Op::Sleep(_))));
    assert!(!driver.closed && !driver.session.stamp().is_past(clock::millis() + 1_000_000));
}
