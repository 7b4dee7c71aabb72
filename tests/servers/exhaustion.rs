//! More connections than there are descriptors, buffers, queue slots or memory.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Resource;

use crate::check::{ACCEPTING, Check, check};
use crate::client::{Client, HELLO, echo, get};
use crate::crowd::{Share, crowd};
use crate::exercise::{exercise, small_file};
use crate::model::Model;
use crate::observe::{self, while_stopped};
use crate::programs;
use crate::root::LARGE;
use crate::support::{self, PATIENCE, Server};

const QUEUES: &[&str] = &["multishot", "buffers", "direct", "sqpoll", "tuning"];

pub const CHECKS: &[Check] = &[
    check!(ten_thousand_slow_clients_are_cut_off_while_others_are_served, per: Nothing),
    check!(thousands_woken_together_are_all_answered, per: Loop, options: QUEUES),
    check!(unfinished_uploads_share_a_bounded_memory, per: Model, options: &["multishot", "buffers"]),
    check!(unread_replies_of_an_upstream_share_a_bounded_memory, per: Model, options: &["multishot", "buffers"], ability: Some("calls")),
    // A process of prefork holds one connection, so it cannot run out.
    check!(running_out_of_descriptors_passes, per: Model, options: ACCEPTING, only: |model| model.name != "prefork"),
];

fn ten_thousand_slow_clients_are_cut_off_while_others_are_served(model: &Model) {
    let share = Share::take(model.clients(10_000));
    let server = model.start(&["--header-timeout", "1200ms"]);
    observe::survives(&server, || {
        let mut clients = crowd(&server, &share);
        let start = Instant::now();
        let mut endless = b"GET /".iter().chain([b'a'].iter().cycle());
        while !clients.is_empty() {
            assert!(start.elapsed() < PATIENCE, "{} drip on", clients.len());
            let (round, byte) = (Instant::now(), [*endless.next().unwrap()]);
            clients.retain(|client| client.stream().write_all(&byte).is_ok());
            Client::connect(&server).hello();
            thread::sleep(Duration::from_secs(1).saturating_sub(round.elapsed()));
            clients.retain(Client::is_silent);
        }
    });
    exercise(&server);
}

/// Also takes `select` past descriptor 1,023, where a fixed `fd_set` ends.
fn thousands_woken_together_are_all_answered(model: &Model) {
    let share = Share::take(model.clients(5000));
    let server = model.start(&[]);
    let kinds = [
        (get("/plaintext"), HELLO),
        (echo(&LARGE[..9000]), &LARGE[..9000]),
        (get(small_file().0), small_file().1),
        (get("/api?sleep=1&bytes=0"), &[]),
    ];
    observe::survives(&server, || {
        let mut clients = crowd(&server, &share);
        Client::connect(&server).hello();
        // The second burst needs whatever the first one ran out of.
        for _ in 0..2 {
            while_stopped(&server, || {
                for (client, (request, _)) in clients.iter_mut().zip(kinds.iter().cycle()) {
                    client.send(request);
                }
            });
            for (client, (_, body)) in clients.iter_mut().zip(kinds.iter().cycle()) {
                client.reply().is(body);
            }
        }
    });
}

fn running_out_of_descriptors_passes(model: &Model) {
    const LIMIT: usize = 64;
    let share = Share::take(3 * LIMIT);
    let mut command = model.command(&[]);
    support::limit(&mut command, Resource::Nofile, LIMIT as u64);
    let server = Server::spawn(&mut command);
    observe::survives(&server, || {
        let mut early = Client::connect(&server);
        early.hello();
        let mut clients: Vec<Client> = (0..share.0).map(|_| Client::connect(&server)).collect();
        for client in &mut clients {
            client.send(&get("/plaintext"));
        }
        observe::rests(&server);
        early.hello();
        // The file exists, so "not found" would be a lie that a cache could keep.
        let reply = early.get(small_file().0);
        assert!(matches!(reply.status, 200 | 500 | 503), "{reply:?}");
        assert!(
            clients.iter().any(Client::is_silent),
            "the limit was not reached"
        );
        if model.has_direct_descriptors(&server) {
            // A multishot accept finds the table full only after it has taken a connection.
            let dropped = clients
                .extract_if(.., |client| client.was_dropped())
                .count();
            assert!(dropped <= 2, "{dropped} connections were dropped");
        }
        // Each one that leaves makes room for one that waited.
        while !clients.is_empty() {
            support::wait_until("a waiting client is accepted", || {
                !clients.iter().all(Client::is_silent)
            });
            for mut client in clients.extract_if(.., |client| !client.is_silent()) {
                client.reply().is(HELLO);
            }
        }
    });
    exercise(&server);
}

/// Each client holds back the last byte of its body, so that the server must keep the rest.
fn unfinished_uploads_share_a_bounded_memory(model: &Model) {
    const BODY: usize = 3 << 20;
    let server = model.start(&["--upload-memory", "8MiB"]);
    let (request, body) = (echo(&LARGE[..BODY]), &LARGE[..BODY]);
    let (most, last_byte) = request.split_at(request.len() - 1);
    let before = observe::memory(&server);
    // The second time needs all that the first one took.
    for _ in 0..2 {
        observe::recovers(&server, || {
            let begin = |_| {
                let client = Client::connect(&server);
                // A refused client is cut off if it goes on sending for long.
                let _ = client.stream().write_all(most);
                client
            };
            let mut clients: Vec<Client> = (0..16).map(begin).collect();
            support::wait_until("all that do not fit are refused", || {
                clients.iter().filter(|client| client.is_silent()).count() <= 2
            });
            observe::rests(&server);
            let grown = observe::memory(&server).saturating_sub(before);
            assert!(grown < 36 << 20, "grew by {grown} bytes");
            for mut refused in clients.extract_if(.., |client| !client.is_silent()) {
                assert_eq!(refused.reply().status, 503);
            }
            assert!(!clients.is_empty(), "those that fit were refused too");
            assert!(server.stderr().contains("limit reached: upload-memory=1"));
            Client::connect(&server).hello();
            // One finishes. If there is another, it vanishes.
            clients[0].send(last_byte).reply().is(body);
        });
    }
    let whole = &LARGE[..7 << 20];
    Client::connect(&server)
        .send(&echo(whole))
        .reply()
        .is(whole);
}

fn unread_replies_of_an_upstream_share_a_bounded_memory(model: &Model) {
    const REPLY: usize = 12_000_000;
    let upstream = Server::spawn(&mut programs::serve("epoll", &["--workers", "1"]));
    let (address, request) = (
        upstream.address.to_string(),
        get(&format!("/proxy/bytes/{REPLY}")),
    );
    let server = model.start(&[
        "--upstream",
        &address,
        "--upstream-timeout",
        "1h",
        "--reply-memory",
        "32MiB",
    ]);
    let before = observe::memory(&server);
    let mut clients = [(); 12].map(|()| Client::connect(&server));
    clients
        .iter_mut()
        .for_each(|client| _ = client.send(&request));
    let answered = |clients: &[Client]| clients.iter().filter(|client| !client.is_silent()).count();
    support::wait_until("the memory is used up", || {
        answered(&clients) >= 2 && server.stderr().contains("limit reached: reply-memory=1")
    });
    observe::rests(&upstream);
    let grown = observe::memory(&server).saturating_sub(before);
    assert!(
        answered(&clients) == 2 && grown < 48 << 20,
        "grew by {grown} bytes"
    );
    Client::connect(&server).get("/proxy/plaintext").is(HELLO);
    // Each that reads or leaves makes room for another, and none is refused.
    let mut clients = Vec::from(clients);
    while !clients.is_empty() {
        support::wait_until("another reply comes", || answered(&clients) > 0);
        let next = clients.iter().position(|client| !client.is_silent());
        let mut client = clients.remove(next.unwrap());
        match clients.len() % 3 {
            0 => assert_eq!(client.reply().body.len(), REPLY),
            _ => assert_eq!(client.head().length(), REPLY),
        }
    }
}
