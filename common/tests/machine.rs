//! The state machine on a fake network, file system and clock.

use std::io;
use std::time::Duration;

use ioduel_common::Routes;
use ioduel_common::protocol::{
    Context, Ending, Event, MemoryBudget, Output, Protocol, Step, Waiting,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

static UPLOADS: MemoryBudget = MemoryBudget::new(usize::MAX);
const CONTEXT: Context<'static> = Context {
    handler: &Routes,
    date: b"Thu, 01 Jan 2026 00:00:00 GMT",
    uploads: &UPLOADS,
    draining: false,
    has_events: true,
    is_secure: false,
};
const PLAINTEXT: &[u8] = b"GET /plaintext HTTP/1.1\r\nHost: a\r\n\r\n";

/// Everything that a client which sends `pieces` and hangs up would read. `/files/a` holds 70,000
/// bytes, and `/files/shrinks` loses all but its first chunk once it is open.
fn replies<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut pieces = pieces.into_iter().filter(|piece| !piece.is_empty());
    let (mut protocol, mut out, mut wire) = (Protocol::default(), Output::default(), Vec::new());
    let (mut step, mut shrinks, file) = (Step::Read, false, [b'f'; 70_000]);
    loop {
        let event = match step {
            Step::Read => pieces.next().map_or(Event::Eof, Event::Data),
            Step::Resume | Step::Sleep(_) => Event::Resume,
            Step::Open(path) => {
                shrinks = path.ends_with("shrinks");
                Event::Opened(if shrinks || path.ends_with("a") {
                    Ok(70_000)
                } else {
                    Err(io::ErrorKind::NotFound.into())
                })
            }
            Step::ReadFile { offset, .. } if shrinks && offset > 0 => Event::FileData(Ok(&[])),
            Step::ReadFile { offset, length } => {
                Event::FileData(Ok(&file[offset as usize..][..length]))
            }
            Step::AwaitHandler | Step::Subscribe { .. } => unreachable!("no route here waits"),
            Step::End(_) => return String::from_utf8_lossy(&wire).into_owned(),
        };
        step = protocol.advance(event, &mut out, &CONTEXT);
        wire.extend(out.slices().concat());
        out.clear();
    }
}

fn get(target: &str) -> String {
    replies([format!("GET {target} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes()])
}

#[test]
fn plaintext_is_exactly_these_bytes() {
    let expected = "HTTP/1.1 200 OK\r\nServer: ioduel\r\nDate: Thu, 01 Jan 2026 00:00:00 GMT\r\n\
                    Content-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!";
    assert_eq!(get("/plaintext"), expected);
    assert_eq!(get("http://a/plaintext?x=1"), expected);
}

#[test]
fn plaintext_allocates_nothing_and_leaves_nothing_behind() {
    let (mut protocol, mut out) = (Protocol::default(), Output::default());
    let mut serve = || {
        assert_eq!(
            protocol.advance(Event::Data(PLAINTEXT), &mut out, &CONTEXT),
            Step::Read
        );
        assert_eq!(protocol.waiting(), Waiting::Request);
        out.clear();
    };
    serve();
    assert_eq!(allocation_counter::measure(serve).count_total, 0);
}

#[test]
fn a_long_pipeline_waits_for_the_peer_to_read() {
    let (mut protocol, mut out) = (Protocol::default(), Output::default());
    let flood = PLAINTEXT.repeat(5000);
    assert_eq!(
        protocol.advance(Event::Data(&flood), &mut out, &CONTEXT),
        Step::Resume
    );
    assert!(out.slices()[0].len() < 66 * 1024);
    assert!(protocol.is_backlogged());
    assert_eq!(replies([&flood[..]]).matches("Hello").count(), 5000);
}

#[test]
fn a_file_that_shrinks_ends_the_connection() {
    let wire = replies([
        &b"GET /files/shrinks HTTP/1.1\r\nHost: a\r\n\r\n"[..],
        PLAINTEXT,
    ]);
    assert!(
        wire.contains("Content-Length: 70000") && wire.ends_with("ffff") && wire.len() < 70_000
    );
}

#[test]
fn a_limit_is_enforced_before_the_rest_arrives() {
    let long_header = format!("GET / HTTP/1.1\r\nA: {}", "a".repeat(16 * 1024));
    let long_target = format!("GET /{}", "a".repeat(8300));
    let cases = [
        (long_target.as_str(), "414"),
        (long_header.as_str(), "431"),
        (
            "POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 16777217\r\n\r\n",
            "413",
        ),
        (
            "POST /echo HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1000001",
            "413",
        ),
    ];
    for (request, status) in cases {
        let (mut protocol, mut out) = (Protocol::default(), Output::default());
        let mut steps = request
            .as_bytes()
            .chunks(1)
            .map(|byte| protocol.advance(Event::Data(byte), &mut out, &CONTEXT));
        assert!(
            steps.any(|step| step == Step::End(Ending::Refused)),
            "{status}"
        );
        assert_eq!(&out.slices()[0][9..12], status.as_bytes());
    }
}

#[test]
fn amounts_are_plain_numbers_within_their_limits() {
    for target in [
        "/bytes/+5",
        "/bytes/",
        "/bytes/1073741825",
        "/work/1000001",
        "/sleep/x",
        "/sleep/us",
        "/sleep/1.5ms",
        "/sleep/60000001us",
        "/work/5us",
        "/api?wrok=1",
    ] {
        assert!(get(target).starts_with("HTTP/1.1 400"), "{target}");
    }
    let reply = get("/api?work=1&sleep=1&bytes=2500000");
    assert_eq!(reply.split_once("\r\n\r\n").unwrap().1.len(), 2_500_000);
}

#[test]
fn a_sleep_is_in_milliseconds_unless_it_names_a_unit() {
    for (target, micros) in [
        ("/sleep/2", 2000),
        ("/sleep/2ms", 2000),
        ("/sleep/200us", 200),
        ("/api?sleep=60000000us", 60_000_000),
    ] {
        let request = format!("GET {target} HTTP/1.1\r\nHost: a\r\n\r\n");
        let event = Event::Data(request.as_bytes());
        let step = Protocol::default().advance(event, &mut Output::default(), &CONTEXT);
        assert_eq!(step, Step::Sleep(Duration::from_micros(micros)), "{target}");
    }
}

#[test]
fn a_final_coding_other_than_chunked_is_a_bad_request() {
    for (codings, status) in [
        ("gzip", "400"),
        ("chunked, gzip", "400"),
        ("", "400"),
        ("gzip, chunked", "501"),
    ] {
        let request =
            format!("POST /echo HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: {codings}\r\n\r\n");
        assert_eq!(&replies([request.as_bytes()])[9..12], status, "{codings}");
    }
}

#[test]
fn bodies_share_one_bound_until_they_are_dropped_or_their_echo_is_sent() {
    static SCARCE: MemoryBudget = MemoryBudget::new(25_000);
    let context = Context {
        uploads: &SCARCE,
        ..CONTEXT
    };
    let all_but_a_byte = || {
        let head = b"POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 10000\r\n\r\n";
        let (mut protocol, mut out) = (Protocol::default(), Output::default());
        let request = [&head[..], &[b'b'; 9999]].concat();
        match protocol.advance(Event::Data(&request), &mut out, &context) {
            Step::Read => Ok(protocol),
            _ => Err(out.slices()[0][9..12].to_vec()),
        }
    };
    let (mut first, second) = (all_but_a_byte().unwrap(), all_but_a_byte().unwrap());
    assert_eq!(all_but_a_byte().err().unwrap(), b"503");
    drop(second);
    let _third = all_but_a_byte().unwrap();

    let mut echo = Output::default();
    first.advance(Event::Data(b"b"), &mut echo, &context);
    assert!(all_but_a_byte().is_err());
    echo.advance(echo.slices().concat().len());
    assert!(all_but_a_byte().is_ok());
}

fn stream() -> impl Strategy<Value = Vec<u8>> {
    let request = prop::sample::select(vec![
        "GET /plaintext HTTP/1.1\r\nHost: a\r\n\r\n".to_owned(),
        "\r\nHEAD /bytes/9000 HTTP/1.1\nhost:\ta\n\n".to_owned(),
        "GET /bytes/5000 HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n".to_owned(),
        "GET /sleep/1 HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi".to_owned(),
        "GET /files/a HTTP/1.1\r\nHost: a\r\n\r\n".to_owned(),
        "GET /json HTTP/1.1\r\nHost: a\r\nConnection: TE, close\r\n\r\n".to_owned(),
        "POST /echo HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\nhello".to_owned(),
        "POST /echo HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nhi\r\n0\r\nA: b\r\n\r\n".to_owned(),
        format!("GET /?{} HTTP/1.1\r\nHost: a\r\n\r\n", "q".repeat(8190)),
        format!("GET / HTTP/1.1\r\nHost: a\r\nA: {}\r\n\r\n", "a".repeat(16_350)),
    ]);
    let damage = prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..3);
    (prop::collection::vec(request, 1..6), damage).prop_map(|(requests, damage)| {
        let mut bytes = requests.concat().into_bytes();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        bytes
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_split_of_any_stream_gives_the_same_replies(bytes in stream(), sizes in prop::collection::vec(1..200usize, 1..8)) {
        let (mut rest, mut sizes) = (&bytes[..], sizes.into_iter().cycle());
        let pieces = std::iter::from_fn(|| {
            let size = sizes.next()?.min(rest.len());
            rest.split_off(..size).filter(|piece| !piece.is_empty())
        });
        prop_assert_eq!(replies(pieces), replies([&bytes[..]]));
    }
}
