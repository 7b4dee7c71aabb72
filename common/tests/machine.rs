//! The state machine on a fake network, file system and clock.

use std::io;

use ioduel_common::{Connection, Context, Event, Output, Routes, Step, Waiting};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const CONTEXT: Context<'static> = Context {
    handler: &Routes,
    date: b"Thu, 01 Jan 2026 00:00:00 GMT",
    draining: false,
};
const PLAINTEXT: &[u8] = b"GET /plaintext HTTP/1.1\r\nHost: a\r\n\r\n";

/// Everything that a client which sends `pieces` and hangs up would read. `/files/a` holds 70,000
/// bytes, and `/files/shrinks` loses all but its first chunk once it is open.
fn replies<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut pieces = pieces.into_iter().filter(|piece| !piece.is_empty());
    let (mut connection, mut out, mut wire) =
        (Connection::default(), Output::default(), Vec::new());
    let (mut step, mut shrinks, file) = (Step::Read, false, [b'f'; 70_000]);
    loop {
        let event = match step {
            Step::Read | Step::Linger => pieces.next().map_or(Event::Eof, Event::Data),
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
            Step::Close => return String::from_utf8_lossy(&wire).into_owned(),
        };
        step = connection.advance(event, &mut out, &CONTEXT);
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
    let (mut connection, mut out) = (Connection::default(), Output::default());
    let mut serve = || {
        assert_eq!(
            connection.advance(Event::Data(PLAINTEXT), &mut out, &CONTEXT),
            Step::Read
        );
        assert_eq!(connection.waiting(), Waiting::Request);
        out.clear();
    };
    serve();
    assert_eq!(allocation_counter::measure(serve).count_total, 0);
}

#[test]
fn a_long_pipeline_waits_for_the_peer_to_read() {
    let (mut connection, mut out) = (Connection::default(), Output::default());
    let flood = PLAINTEXT.repeat(5000);
    assert_eq!(
        connection.advance(Event::Data(&flood), &mut out, &CONTEXT),
        Step::Resume
    );
    assert!(out.slices()[0].len() < 66 * 1024);
    assert!(connection.stash_is_full());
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
        let (mut connection, mut out) = (Connection::default(), Output::default());
        let mut steps = request
            .as_bytes()
            .chunks(1)
            .map(|byte| connection.advance(Event::Data(byte), &mut out, &CONTEXT));
        assert!(steps.any(|step| step == Step::Linger), "{status}");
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
        "/api?wrok=1",
    ] {
        assert!(get(target).starts_with("HTTP/1.1 400"), "{target}");
    }
    let reply = get("/api?work=1&sleep=1&bytes=2500000");
    assert_eq!(reply.split_once("\r\n\r\n").unwrap().1.len(), 2_500_000);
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
