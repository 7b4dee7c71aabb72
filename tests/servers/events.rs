//! Subscribers, and a handler's own streams.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::thread;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::check::{Check, TRANSFER, check};
use crate::client::{Client, get, post};
use crate::model::Model;
use crate::observe;
use crate::replies::is_error;
use crate::subscriber::{Subscriber, chunk};
use crate::support::{self, Server, wait_until};

pub const CHECKS: &[Check] = &[
    check!(everyone_gets_every_event_once_and_in_order, per: Model, options: TRANSFER, only: has_events),
    check!(one_who_stops_reading_is_dropped_and_holds_up_no_one, per: Loop, options: TRANSFER, only: has_events),
    check!(one_who_leaves_is_noticed_and_a_quiet_one_stays, per: Loop, options: &["multishot", "direct"], only: has_events),
    check!(a_signal_ends_the_streams_cleanly, per: Loop, only: has_events),
    check!(a_handler_returns_a_stream_of_its_own, per: Loop),
    check!(a_silent_stream_ends_when_its_client_leaves, per: Loop, options: &["multishot", "trigger"]),
    check!(one_who_reads_outlasts_a_burst, per: Loop, only: has_events),
    check!(a_body_stays_data, per: Nothing, only: has_events),
];

/// These are not repeated through TLS.
pub const PLAIN_CHECKS: &[Check] = &[
    check!(a_record_is_appended_and_then_published, per: Loop, only: has_events, ability: Some("log")),
    check!(appended_events_come_in_the_order_of_the_log, per: Loop, options: &["commit", "writes"],
        only: has_events, ability: Some("log")),
    check!(separate_processes_say_that_they_cannot, per: Model, only: |model| !has_events(model)),
    check!(curl_reads_the_stream, per: Nothing, only: has_events, needs: &["curl"]),
];

fn has_events(model: &Model) -> bool {
    model.name != "prefork"
}

#[track_caller]
fn publish(client: &mut Client, data: &str) {
    client
        .send(&post("/publish", data.as_bytes()))
        .reply()
        .is(b"published\n");
}

fn everyone_gets_every_event_once_and_in_order(model: &Model) {
    const EVENTS: usize = 100;
    let server = model.start(&["--workers", "3"]);
    observe::recovers(&server, || {
        let mut subscribers = [(); 2].map(|()| observe::spread(&server).map(Subscriber::on));
        thread::scope(|scope| {
            for (publisher, mut client) in observe::spread(&server).into_iter().enumerate() {
                scope.spawn(move || {
                    (0..EVENTS).for_each(|n| publish(&mut client, &format!("{publisher} {n}")))
                });
            }
        });
        publish(&mut Client::connect(&server), "end");
        for subscriber in subscribers.as_flattened_mut() {
            let mut next = [0; 3];
            for _ in 0..3 * EVENTS {
                let event = subscriber.event();
                let publisher: usize = event[6..7].parse().unwrap();
                assert_eq!(event, format!("data: {publisher} {}\n\n", next[publisher]));
                next[publisher] += 1;
            }
            assert_eq!(subscriber.event(), "data: end\n\n");
        }
    });
}

fn one_who_stops_reading_is_dropped_and_holds_up_no_one(model: &Model) {
    const EVENTS: usize = 200;
    let server = model.start(&["--event-memory", "6MiB"]);
    let (mut reader, mut publisher) = (Subscriber::join(&server), Client::connect(&server));
    publisher.hello();
    let (files, memory) = (observe::open_files(&server), observe::memory(&server));
    let stalled = [(); 8].map(|()| Subscriber::join(&server));
    let data = "x".repeat(100_000);
    for _ in 0..EVENTS {
        publish(&mut publisher, &data);
        assert_eq!(reader.event().len(), data.len() + 8);
        let grown = observe::memory(&server).saturating_sub(memory);
        assert!(grown < 12 << 20, "grew by {grown} bytes");
    }
    wait_until("they are dropped", || observe::open_files(&server) <= files);
    for subscriber in stalled {
        let mut raw = Client::over(subscriber.client.stream().socket.try_clone().unwrap(), None);
        assert!(raw.rest().len() < EVENTS * data.len());
    }
}

fn one_who_reads_outlasts_a_burst(model: &Model) {
    let server = model.start(&[]);
    let (mut reader, data) = (Subscriber::join(&server), "x".repeat(1_000_000));
    let mut publishers = [(); 16].map(|()| Client::connect(&server));
    publishers.iter_mut().for_each(Client::hello);
    let files = observe::open_files(&server);
    let stalled = Subscriber::join(&server);
    // Left to itself, the kernel may grow this buffer until it holds most of the burst.
    rustix::net::sockopt::set_socket_recv_buffer_size(&stalled.client.stream().socket, 64 << 10)
        .unwrap();
    let request = post("/publish", data.as_bytes());
    let (most, last_byte) = request.split_at(request.len() - 1);
    publishers
        .iter_mut()
        .for_each(|client| _ = client.send(most));
    observe::rests(&server);
    observe::while_stopped(&server, || {
        publishers
            .iter_mut()
            .for_each(|client| _ = client.send(last_byte));
    });
    for _ in &publishers {
        assert_eq!(chunk(&mut reader.client).len(), data.len() + 8);
    }
    wait_until("the one who does not read is dropped", || {
        observe::open_files(&server) <= files
    });
}

fn a_silent_stream_ends_when_its_client_leaves(model: &Model) {
    let server = Server::spawn(&mut model.specimen(&["--idle-timeout", "1h"]));
    observe::recovers(&server, || {
        let [closed, _reset] = [(); 2].map(|()| {
            let mut client = Client::connect(&server);
            client.send(&get("/specimen/silent")).head();
            assert_eq!(chunk(&mut client), b"begun");
            client
        });
        closed.close();
    });
}

fn appended_events_come_in_the_order_of_the_log(model: &Model) {
    let folder = TempDir::new().unwrap();
    let server = model.start(&["--log-dir", folder.path().to_str().unwrap()]);
    let mut subscriber = Subscriber::join(&server);
    let mut publishers = [(); 16].map(|()| Client::connect(&server));
    for (number, client) in publishers.iter_mut().enumerate() {
        let request = |turn| {
            post(
                "/publish?sync=data",
                format!("<{number} {turn}>").as_bytes(),
            )
        };
        client.send(&(0..8).flat_map(request).collect::<Vec<_>>());
    }
    let data = |event: String| event["data: ".len()..].trim_end().to_owned();
    let events: String = (0..16 * 8).map(|_| data(subscriber.event())).collect();
    assert_eq!(
        events,
        fs::read_to_string(folder.path().join("000001.log")).unwrap()
    );
}

fn one_who_leaves_is_noticed_and_a_quiet_one_stays(model: &Model) {
    let server = model.start(&["--idle-timeout", "1h"]);
    observe::recovers(&server, || {
        let [closed, _reset] = [(); 2].map(|()| Subscriber::join(&server));
        closed.client.close();
    });

    let server = model.start(&["--idle-timeout", "1s"]);
    let mut quiet = Subscriber::join(&server);
    let outlast_a_timeout = || {
        let mut idle = Client::connect(&server);
        idle.hello();
        wait_until("an idle client is dropped", || idle.was_dropped());
    };
    outlast_a_timeout();
    assert_eq!(quiet.block(), ":\n\n");
    outlast_a_timeout();
    publish(&mut Client::connect(&server), "still here");
    assert_eq!(quiet.event(), "data: still here\n\n");
}

fn a_signal_ends_the_streams_cleanly(model: &Model) {
    let mut server = model.start(&[]);
    let mut subscriber = Subscriber::join(&server);
    publish(&mut Client::connect(&server), "last");
    server.signal(Signal::TERM);
    assert_eq!(subscriber.event(), "data: last\n\n");
    assert_eq!(chunk(&mut subscriber.client), b"");
    subscriber.client.ends();
    drop(subscriber);
    assert!(server.wait().success());
}

fn a_handler_returns_a_stream_of_its_own(model: &Model) {
    let server = Server::spawn(&mut model.specimen(&[]));
    let expected = ["3".repeat(30_000), "2".repeat(20_000), "1".repeat(10_000)].concat();
    observe::recovers(&server, || {
        let mut client = Client::connect(&server);
        client
            .send(&[get("/specimen/stream"), get("/plaintext")].concat())
            .head();
        let chunks = std::iter::repeat_with(|| chunk(&mut client));
        let body: Vec<_> = chunks
            .take_while(|chunk| !chunk.is_empty())
            .flatten()
            .collect();
        assert!(body == expected.as_bytes());
        assert_eq!(client.reply().status, 200);
        client.send(b"GET /specimen/stream HTTP/1.0\r\n\r\n").head();
        assert!(client.rest() == expected.as_bytes());
        Client::connect(&server)
            .send(&get("/specimen/stream"))
            .head();
    });
}

fn a_body_stays_data(model: &Model) {
    let server = model.start(&[]);
    let (mut subscriber, mut client) = (Subscriber::join(&server), Client::connect(&server));
    is_error(
        client.send(&post("/publish", b"\xff")).reply(),
        400,
        "UTF-8",
    );
    is_error(
        client.send(&post("/publish", &[b'\n'; 200_000])).reply(),
        413,
        "1 MiB",
    );
    for (body, lines) in [
        ("event: a", &["event: a"][..]),
        (
            "a\r\nid: b\n\nretry: 1\ré",
            &["a", "id: b", "", "retry: 1", "é"],
        ),
        ("", &[""]),
    ] {
        publish(&mut client, body);
        assert_eq!(
            subscriber.event(),
            format!("data: {}\n\n", lines.join("\ndata: "))
        );
    }
}

fn a_record_is_appended_and_then_published(model: &Model) {
    let folder = TempDir::new().unwrap();
    let server =
        Server::spawn(&mut model.specimen(&["--log-dir", folder.path().to_str().unwrap()]));
    let (mut subscriber, mut client) = (Subscriber::join(&server), Client::connect(&server));
    client.get("/specimen/announce").is(b"announced");
    let event = subscriber.event();
    let name = event["data: ".len()..].strip_suffix(" 0\n\n").unwrap();
    let placed = client.send(&post("/publish?sync=data", b" twice")).reply();
    placed.is(format!("{name} 5\n").as_bytes());
    assert_eq!(subscriber.event(), "data:  twice\n\n");
    assert_eq!(fs::read(folder.path().join(name)).unwrap(), b"noted twice");
}

fn separate_processes_say_that_they_cannot(model: &Model) {
    let server = model.start(&[]);
    for request in [get("/events"), post("/publish", b"a")] {
        is_error(
            Client::connect(&server).send(&request).reply(),
            501,
            "separate processes",
        );
    }
}

fn curl_reads_the_stream(model: &Model) {
    let server = model.start(&[]);
    let mut curl = support::tethered(support::program("curl").unwrap());
    curl.args("-q --silent --no-buffer --noproxy * --max-time 20 --dump-header -".split(' '));
    let mut curl = curl
        .arg(server.url("/events"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut output, mut text) = (BufReader::new(curl.stdout.take().unwrap()), String::new());
    while !text.ends_with("\r\n\r\n") {
        assert!(output.read_line(&mut text).unwrap() > 0, "{text}");
    }
    publish(&mut Client::connect(&server), "a\nb");
    server.signal(Signal::TERM);
    output.read_to_string(&mut text).unwrap();
    assert!(text.ends_with("\r\n\r\ndata: a\ndata: b\n\n"), "{text}");
    assert!(curl.wait().unwrap().success());
}
