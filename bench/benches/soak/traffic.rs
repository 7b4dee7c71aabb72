//! One client of the soak: random requests of every kind, each reply checked, and faults beside them.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use ioduel_server_tests::client::{Client, HELLO, echo, get, post};
use ioduel_server_tests::root::{LARGE, SIZES};
use ioduel_server_tests::subscriber::Subscriber;
use ioduel_test_support::Server;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// The server under test.
pub struct Target<'a> {
    pub server: &'a Server,
    /// Its `--log-dir`.
    pub log: &'a Path,
    pub has_events: bool,
}

#[derive(Default)]
pub struct Tally {
    pub requests: usize,
    /// Requests that made the server call its upstream.
    pub calls: usize,
    pub appends: usize,
    /// Events that this client published, and then received.
    pub events: usize,
    pub faults: usize,
    pub checked_bytes: usize,
}

/// How a reply is checked.
enum Expected<'a> {
    Body(&'a [u8]),
    /// The same, where the server must call its upstream first.
    BodyAfterCall(&'a [u8]),
    /// The reply names the place in the log that holds this record.
    Record(&'a [u8]),
    /// The client's subscriber gets this event.
    Event(String),
}

/// Sends pipelined batches on one connection, and leaves other connections in mid-request.
pub fn for_a_minute(target: &Target<'_>, number: usize) -> Tally {
    let server = target.server;
    let mut random = SmallRng::seed_from_u64(number as u64);
    let mut tally = Tally::default();
    let mut client = Client::connect(server);
    let mut subscriber = target.has_events.then(|| Subscriber::join(server));
    let pattern = client.get("/bytes/200000").body;
    let end = Instant::now() + Duration::from_secs(60);
    while Instant::now() < end {
        let publisher = target.has_events.then_some(number);
        let size = random.random_range(1..8);
        let batch = (0..size).map(|_| request(&mut random, &pattern, publisher));
        let (requests, expectations): (Vec<_>, Vec<_>) = batch.unzip();
        let bytes = requests.concat();
        let (first, second) = bytes.split_at(random.random_range(0..bytes.len()));
        client.send(first);
        if random.random_ratio(1, 4) {
            fault(server, &mut random);
            tally.faults += 1;
        }
        client.send(second);
        for expected in expectations {
            let reply = client.reply();
            assert_eq!(reply.status, 200, "{reply:?}");
            tally.requests += 1;
            tally.checked_bytes += reply.body.len();
            match expected {
                Expected::Body(body) => reply.is(body),
                Expected::BodyAfterCall(body) => {
                    reply.is(body);
                    tally.calls += 1;
                }
                Expected::Record(record) => {
                    assert!(read_record(target.log, &reply.body, record.len()) == record);
                    tally.appends += 1;
                }
                Expected::Event(data) => {
                    let subscriber = subscriber.as_mut().expect("it has events");
                    let mut events = std::iter::repeat_with(|| subscriber.event());
                    let own = events.find(|event| event.starts_with(&format!("data: {number} ")));
                    assert_eq!(own.unwrap(), format!("data: {data}\n\n"));
                    tally.events += 1;
                }
            }
        }
        if random.random_ratio(1, 20) {
            client = Client::connect(server);
        }
        // Leaves a share of the machine for the other models.
        thread::sleep(Duration::from_millis(10));
    }
    tally
}

/// `pattern` is the body of `/bytes/N`. `publisher` starts each event, if there are to be any.
fn request<'a>(
    random: &mut SmallRng,
    pattern: &'a [u8],
    publisher: Option<usize>,
) -> (Vec<u8>, Expected<'a>) {
    use Expected::{Body, BodyAfterCall, Event, Record};
    let (offset, length) = (
        random.random_range(0..1 << 20),
        random.random_range(1..9000),
    );
    let (piece, size) = (
        &LARGE[offset..][..length],
        random.random_range(0..pattern.len()),
    );
    match (random.random_range(0..16), publisher) {
        (0, _) => {
            let size = SIZES[random.random_range(0..SIZES.len())];
            (get(&format!("/files/{size}")), Body(&LARGE[..size]))
        }
        (1, _) => (get(&format!("/bytes/{size}")), Body(&pattern[..size])),
        (2, _) => (
            get("/api?work=20&sleep=1&bytes=1704"),
            Body(&pattern[..1704]),
        ),
        (3, _) => (
            get(&format!("/blocks?size={length}&at={offset}")),
            Body(piece),
        ),
        (4, _) => (
            get(&format!("/proxy/bytes/{size}")),
            BodyAfterCall(&pattern[..size]),
        ),
        (5, _) => (post("/proxy/echo", piece), BodyAfterCall(piece)),
        (6, _) => (
            get("/api?calls=6&delay=200&bytes=9"),
            BodyAfterCall(&pattern[..9]),
        ),
        (7, _) => (post("/append?sync=data", piece), Record(piece)),
        (8, _) => (post("/append?sync=none", piece), Record(piece)),
        (9, Some(publisher)) => {
            let data = format!("{publisher} {offset} {}", "x".repeat(length));
            (post("/publish", data.as_bytes()), Event(data))
        }
        (10..13, _) => (echo(piece), Body(piece)),
        _ => (get("/plaintext"), Body(HELLO)),
    }
}

/// `place` is the reply to an append.
fn read_record(log: &Path, place: &[u8], length: usize) -> Vec<u8> {
    let place = str::from_utf8(place).unwrap();
    let (name, offset) = place.trim_end().split_once(' ').unwrap();
    let (file, mut record) = (File::open(log.join(name)).unwrap(), vec![0; length]);
    file.read_exact_at(&mut record, offset.parse().unwrap())
        .unwrap();
    record
}

/// Leaves by reset while the server is in the middle of something.
fn fault(server: &Server, random: &mut SmallRng) {
    let mut client = Client::connect(server);
    let unfinished = match random.random_range(0..12) {
        0 => b"GET /plain".to_vec(),
        1 => echo(&LARGE[..20_000])[..10_000].to_vec(),
        2 => get("/bytes/1000000000"),
        3 => get("/files/large"),
        4 => get("/sleep/5"),
        5 => get("/proxy/sleep/5"),
        6 => get("/proxy/bytes/300000"),
        7 => post("/append", b"never acknowledged"),
        8 => get("/blocks?size=4096&count=16"),
        9 => get("/events"),
        10 => b"bad\x01request\r\n\r\n".to_vec(),
        // With TLS, this leaves in the handshake.
        _ => return client.send_ahead(&get("/plaintext")),
    };
    client
        .send(&[get("/plaintext"), unfinished].concat())
        .reply()
        .is(HELLO);
}
