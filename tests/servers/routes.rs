//! Every route, and the order of replies.

use std::io::Write;
use std::net::Shutdown;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::check::{ALL, Check, TRANSFER, check};
use crate::client::{Client, HELLO, Reply, echo, get};
use crate::model::Model;
use crate::root::{self, LARGE, SMALL};
use crate::support::Server;
use crate::{observe, programs, support};

pub const CHECKS: &[Check] = &[
    check!(an_https_target_is_served_only_over_tls, per: Nothing),
    check!(every_route_gives_its_reply, per: Model, alone: true, options: ALL),
    check!(replies_match_another_models_byte_for_byte, per: Model, alone: true, options: ALL),
    check!(head_gives_the_headers_of_get, per: Nothing),
    check!(the_date_follows_the_clock, per: Nothing),
    check!(pipelined_replies_keep_their_order, per: Model, alone: true, options: ALL),
    check!(a_half_close_gets_every_reply_owed, per: Model, alone: true, options: ALL),
    check!(a_long_pipeline_read_late_loses_nothing, per: Loop, options: TRANSFER),
    check!(the_largest_body_is_echoed, per: Loop, options: TRANSFER),
    check!(idle_and_sleeping_clients_hold_up_no_one, per: Model, options: ALL),
];

const PATHS: &[&str] = &[
    "/",
    "/plaintext",
    "/json",
    "/bytes/0",
    "/bytes/1704",
    "/bytes/65536",
    "/bytes/3000001",
    "/work/10",
    "/sleep/1",
    "/api?work=10&sleep=1&bytes=70000",
    "/files/small",
    "/files/65537",
    "/files/missing",
    "/missing",
    "/bytes/many",
];

fn every_route_gives_its_reply(model: &Model) {
    let server = model.start(&[]);
    let mut client = Client::connect(&server);
    let index = String::from_utf8(client.get("/").body).unwrap();
    for route in "plaintext json bytes echo work sleep api files".split(' ') {
        assert!(index.contains(&format!("/{route}")), "{index}");
    }
    for (path, kind, body) in [
        ("/plaintext", "text/plain", HELLO),
        ("/plaintext?ignored=1", "text/plain", HELLO),
        (
            "/json",
            "application/json",
            br#"{"message":"Hello, World!"}"#,
        ),
    ] {
        let reply = client.get(path);
        reply.is(body);
        assert!(reply.header("Content-Type").unwrap().starts_with(kind));
    }
    for size in [0, 1, 4096, 65_536, 1_000_003] {
        let bytes = client.get(&format!("/bytes/{size}"));
        assert_eq!((bytes.status, bytes.body.len()), (200, size));
        client.get(&format!("/api?bytes={size}")).is(&bytes.body);
        client
            .send(&echo(&LARGE[..size]))
            .reply()
            .is(&LARGE[..size]);
    }
    let sleeps = [
        ("/sleep/20", 20_000),
        ("/api?sleep=20&work=1", 20_000),
        ("/sleep/200us", 200),
        ("/api?sleep=20900us", 20_900),
        ("/sleep/5ms", 5000),
    ];
    for (path, micros) in sleeps {
        let start = Instant::now();
        assert_eq!(client.get(path).status, 200);
        let took = start.elapsed();
        assert!(
            took >= Duration::from_micros(micros),
            "{path} took {took:?}"
        );
    }
    for path in ["/work/10000", "/api?work=10000"] {
        let before = observe::cpu(&server);
        assert_eq!(client.get(path).status, 200);
        support::wait_until("the work shows as processor time", || {
            observe::cpu(&server) > before + Duration::from_millis(2)
        });
    }
}

fn replies_match_another_models_byte_for_byte(model: &Model) {
    let transcript = |server: Server| -> Vec<Reply> {
        let mut client = Client::connect(&server);
        let served = |path: &&&str| programs::can("files") || !path.starts_with("/files/");
        PATHS
            .iter()
            .filter(served)
            .map(|path| client.get(path))
            .collect()
    };
    let other = if model.name == "threads" {
        "poll"
    } else {
        "threads"
    };
    let mut other = programs::serve(other, &["--workers", "1", "--root"]);
    let expected = transcript(Server::spawn(other.arg(root::path())));
    assert_eq!(transcript(model.start(&[])), expected);
}

fn head_gives_the_headers_of_get(model: &Model) {
    let server = model.start(&[]);
    let mut client = Client::connect(&server);
    for path in PATHS {
        client.send(format!("HEAD {path} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes());
        assert_eq!(client.head().head, client.get(path).head);
    }
}

fn the_date_follows_the_clock(model: &Model) {
    let server = model.start(&[]);
    let mut client = Client::connect(&server);
    client.hello();
    // A date cached before the worker went to sleep would now be stale.
    thread::sleep(Duration::from_millis(2500));
    let earliest = SystemTime::now() - Duration::from_secs(2);
    client.send(b"GET /plaintext HTTP/1.0\r\n\r\n");
    let reply = String::from_utf8(client.rest()).unwrap();
    let date = reply.lines().find_map(|line| line.strip_prefix("Date: "));
    let date = httpdate::parse_http_date(date.unwrap()).unwrap();
    assert!((earliest..=SystemTime::now()).contains(&date), "{reply}");
}

/// Requests that wait on a timer, a file and nothing, each with the body that it should get.
fn mixed(client: &mut Client) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut requests = vec![(echo(b"first"), b"first".to_vec())];
    for path in PATHS.iter().filter(|path| !path.contains("3000001")) {
        requests.push((get(path), client.get(path).body));
        if programs::can("files") {
            requests.push((get("/files/small"), SMALL.to_vec()));
        }
        requests.push((echo(path.as_bytes()), path.as_bytes().to_vec()));
    }
    requests
}

fn pipelined_replies_keep_their_order(model: &Model) {
    let server = model.start(&[]);
    let mut client = Client::connect(&server);
    let (requests, bodies): (Vec<_>, Vec<_>) = mixed(&mut client).into_iter().unzip();
    // In one segment, and then arriving while earlier requests wait.
    for batch in [requests.len(), 1] {
        for requests in requests.chunks(batch) {
            client.send(&requests.concat());
        }
        for (index, body) in bodies.iter().enumerate() {
            assert!(client.reply().body == *body, "reply {index}");
        }
    }
}

fn a_half_close_gets_every_reply_owed(model: &Model) {
    let server = model.start(&[]);
    let all = mixed(&mut Client::connect(&server));
    for count in [1, 2, all.len()] {
        let (requests, bodies): (Vec<_>, Vec<_>) = all[..count].iter().cloned().unzip();
        let mut client = Client::connect(&server);
        client.send(&requests.concat());
        client.stream().shutdown(Shutdown::Write).unwrap();
        for (index, body) in bodies.iter().enumerate() {
            assert!(client.reply().body == *body, "reply {index}");
        }
        client.ends();
    }
}

fn a_long_pipeline_read_late_loses_nothing(model: &Model) {
    let server = model.start(&[]);
    let mut client = Client::connect(&server);
    let bodies = || LARGE[..24 << 20].chunks(10_007);
    let shared = client.0.get_ref().clone();
    let mut stream = &*shared.0;
    thread::scope(|scope| {
        scope.spawn(move || bodies().for_each(|body| stream.write_all(&echo(body)).unwrap()));
        observe::rests(&server);
        bodies().for_each(|body| client.reply().is(body));
    });
}

fn the_largest_body_is_echoed(model: &Model) {
    let server = model.start(&[]);
    let body = &LARGE[..16 << 20];
    Client::connect(&server).send(&echo(body)).reply().is(body);
}

fn idle_and_sleeping_clients_hold_up_no_one(model: &Model) {
    let server = model.start(&[]);
    let mut waiting = [(); 4].map(|()| Client::connect(&server));
    waiting[0].hello();
    waiting[1].send(b"GET /plain");
    waiting[2].send(&get("/sleep/60000"));
    let mut client = Client::connect(&server);
    assert_eq!(client.get("/sleep/1").status, 200);
    client.hello();
    assert!(waiting.iter().all(Client::is_silent));
}

fn an_https_target_is_served_only_over_tls(model: &Model) {
    let server = model.start(&[]);
    let reply = Client::connect(&server).get("https://a/plaintext");
    assert_eq!(reply.status, if model.tls { 200 } else { 421 }, "{reply:?}");
}
