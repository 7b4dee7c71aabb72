//! What clients can make a server hold stays within its limits on memory.

use std::io::Write;

use crate::check::{Check, check};
use crate::client::{Client, HELLO, echo, get};
use crate::model::Model;
use crate::root::LARGE;
use crate::support::{self, Server};
use crate::{observe, programs};

const REPLY: usize = 12_000_000;
const RECEIVING: &[&str] = &["multishot", "buffers"];

pub const CHECKS: &[Check] = &[
    check!(unfinished_uploads_share_a_bounded_memory, per: Loop, options: RECEIVING),
    check!(unread_replies_of_an_upstream_share_a_bounded_memory, per: Loop, options: RECEIVING, ability: Some("calls")),
    check!(replies_that_wait_for_memory_stay_in_their_sockets, per: Loop, options: RECEIVING, ability: Some("calls")),
    check!(freed_bodies_are_not_kept_by_every_worker, per: Loop),
];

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

/// A server with memory for two replies of [`REPLY`] bytes, and its upstream.
fn proxy_with_little_memory(model: &Model) -> (Server, Server) {
    let upstream = Server::spawn(&mut programs::serve("epoll", &["--workers", "1"]));
    let address = upstream.address.to_string();
    let limits = ["--upstream-timeout", "1h", "--reply-memory", "32MiB"];
    (
        model.start(&[&["--upstream", &address], &limits[..]].concat()),
        upstream,
    )
}

fn unread_replies_of_an_upstream_share_a_bounded_memory(model: &Model) {
    let (server, upstream) = proxy_with_little_memory(model);
    let request = get(&format!("/proxy/bytes/{REPLY}"));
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

/// The connections have carried small replies first, so that a ring has multishot receives on them.
fn replies_that_wait_for_memory_stay_in_their_sockets(model: &Model) {
    let (server, upstream) = proxy_with_little_memory(model);
    let mut clients = (0..model.clients(64))
        .map(|_| Client::connect(&server))
        .collect::<Vec<_>>();
    let mut ask = |path, reads| {
        clients
            .iter_mut()
            .for_each(|client| _ = client.send(&get(path)));
        for client in clients.iter_mut().filter(|_| reads) {
            assert_eq!(client.reply().status, 200);
        }
    };
    ask("/proxy/sleep/100", true);
    ask("/proxy/sleep/100", true);
    let before = observe::memory(&server);
    ask(&format!("/proxy/bytes/{REPLY}"), false);
    support::wait_until("two replies have begun", || {
        clients.iter().filter(|client| !client.is_silent()).count() == 2
    });
    observe::rests(&upstream);
    let grown = observe::memory(&server).saturating_sub(before) as usize;
    assert!(
        grown < 2 * REPLY + clients.len() * (320 << 10),
        "grew by {grown} bytes"
    );
}

fn freed_bodies_are_not_kept_by_every_worker(model: &Model) {
    const BODY: usize = 6 << 20;
    let limits = ["--upload-memory", "--reply-memory", "--read-memory"].map(|flag| [flag, "32MiB"]);
    let mut command = model.command(&[limits.as_flattened(), &["--workers", "16"]].concat());
    // Other checks steady the heap with these, which take precedence over the server's settings.
    let server = Server::spawn(command.env_remove("GLIBC_TUNABLES"));
    let (request, before) = (echo(&LARGE[..BODY]), observe::memory(&server));
    let mut clients = [(); 14].map(|()| Client::connect(&server));
    for client in &mut clients {
        client.send(&request).reply().is(&LARGE[..BODY]);
        client.hello();
    }
    let grown = observe::memory(&server).saturating_sub(before);
    assert!(grown < 24 << 20, "grew by {grown} bytes");
}
