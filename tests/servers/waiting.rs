//! A user's handler that waits, in each of the ways that it can. `Specimen` plays that part.

use std::time::{Duration, Instant};

use crate::check::{Check, check};
use crate::client::{Client, get};
use crate::daemon::unused_address;
use crate::model::Model;
use crate::replies::is_error;
use crate::support::Server;
use crate::upstream::{Upstream, ok};

pub const CHECKS: &[Check] = &[
    check!(a_handler_sleeps_blocks_and_is_woken_by_any_thread, per: Model),
    check!(a_handler_calls_with_its_own_framing_beside_http, per: Loop, ability: Some("calls")),
    check!(a_call_that_is_given_up_reaches_no_one, per: Model, ability: Some("calls")),
    check!(a_handler_may_keep_its_io_after_the_reply, per: Loop, ability: Some("calls")),
    check!(a_panic_in_a_handler_that_waits_ends_the_process, per: Model),
    check!(a_handler_lists_and_sets_headers_but_adds_no_line, per: Nothing, ability: Some("calls")),
];

const SHORT: Duration = Duration::from_millis(20);

fn start(model: &Model, args: &[&str]) -> (Server, [Upstream; 2]) {
    let (mut command, upstreams) = (
        model.specimen(args),
        [(); 2].map(|()| Upstream::at(unused_address())),
    );
    for (name, upstream) in ["web", "lines"].iter().zip(&upstreams) {
        command.args(["--upstream", &format!("{name}={}", upstream.address)]);
    }
    (Server::spawn(&mut command), upstreams)
}

fn a_handler_sleeps_blocks_and_is_woken_by_any_thread(model: &Model) {
    let (server, _upstreams) = start(model, &[]);
    let (mut clients, start) = ([(); 2].map(|()| Client::connect(&server)), Instant::now());
    for _ in 0..2 {
        clients
            .iter_mut()
            .for_each(|client| _ = client.send(&get("/specimen/waits")));
        clients
            .iter_mut()
            .for_each(|client| client.reply().is(b"true thread"));
    }
    assert!(start.elapsed() >= 8 * SHORT);
}

fn a_handler_calls_with_its_own_framing_beside_http(model: &Model) {
    // With work stealing, the next call can come before the last has freed its connection.
    let (server, [web, lines]) = start(model, &["--upstream-connections", "1"]);
    let mut client = Client::connect(&server);
    client.send(&get("/specimen/both"));
    let (mut web, mut lines) = (web.accept(), lines.accept());
    for answer in ["value\n", "again\n", "!"] {
        assert_eq!(lines.read(4), b"key\n");
        let head = "POST /page HTTP/1.1\r\nHost: site\r\nContent-Length: 2\r\n\r\n";
        assert_eq!((web.request(), web.read(2)), (head.into(), b"hi".into()));
        web.send(b"HTTP/1.1 200 OK\r\nX-A: a\r\nContent-Length: 1\r\n\r\nb");
        answer.bytes().for_each(|byte| _ = lines.send(&[byte]));
        if answer == "!" {
            is_error(client.reply(), 502, "it shouts");
        } else {
            client.reply().is(format!("{answer}ab").as_bytes());
            client.send(&get("/specimen/both"));
        }
    }
    lines.is_closed();
}

fn a_call_that_is_given_up_reaches_no_one(model: &Model) {
    let (server, [web, _]) = start(model, &[]);
    let mut client = Client::connect(&server);
    client.get("/specimen/impatient").is(b"gave up");
    let mut slow = web.accept();
    client.send(&get("/specimen/web"));
    let mut link = web.accept();
    link.request();
    let _ = std::io::Write::write_all(&mut slow.stream(), &ok(b"late"));
    link.send(&ok(b"yours"));
    client.reply().is(b"yours");
    // A thread that blocks in the call cannot be told, and takes the reply.
    if model.family != "blocking" {
        slow.rest();
    }
}

fn a_handler_may_keep_its_io_after_the_reply(model: &Model) {
    let (server, [web, _]) = start(model, &["--upstream-connections", "1"]);
    let mut client = Client::connect(&server);
    client.get("/specimen/keep").is(b"kept");
    let mut link = web.accept();
    assert!(link.request().starts_with("GET /first "));
    drop(client);
    link.send(&ok(b""));
    assert!(link.request().starts_with("GET /second "));
}

fn a_panic_in_a_handler_that_waits_ends_the_process(model: &Model) {
    for path in ["/specimen/panic-later", "/specimen/panic-blocking"] {
        let (mut server, _upstreams) = start(model, &[]);
        assert_eq!(Client::connect(&server).send(&get(path)).rest(), b"");
        assert!(!server.wait().success());
        assert!(server.stderr().contains("the handler's panic message"));
    }
}

fn a_handler_lists_and_sets_headers_but_adds_no_line(model: &Model) {
    let (server, [web, _]) = start(model, &[]);
    let mut client = Client::connect(&server);
    let own = "Host: a\r\nA: 1\r\na: 2\r\nContent-Type: b/c\r\n";
    let request = format!("GET /specimen/headers HTTP/1.1\r\n{own}Content-Length: 0\r\n\r\n");
    let reply = client.send(request.as_bytes()).reply();
    reply.is(b"listed");
    let expected = format!("HTTP/1.1 200 OK\r\nServer: ioduel\r\nContent-Length: 6\r\n{own}\r\n");
    assert_eq!(reply.head, expected);
    for (name, reason) in [
        ("value", "line end"),
        ("name", "header's name"),
        ("type", "line end"),
        ("call-value", "line end"),
        ("call-path", "line end"),
        ("call-host", "start with /"),
        ("call-method", "method"),
        ("upstream", "--upstream none="),
    ] {
        let reply = client.get(&format!("/specimen/bad/{name}"));
        assert_eq!(reply.header("Injected"), None);
        is_error(reply, 500, reason);
    }
    assert!(web.has_no_caller());
}
