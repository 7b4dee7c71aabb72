//! How connections end: no byte of a reply is lost, and each error is counted under its cause.

use std::fs::File;
use std::net::Shutdown;

use rustix::process::Signal;

use crate::check::{Check, TRANSFER, check};
use crate::client::{Client, echo, get};
use crate::model::Model;
use crate::support::{Server, wait_until};
use crate::{observe, root};

pub const CHECKS: &[Check] = &[
    check!(a_stray_line_end_after_the_last_request_loses_no_reply, per: Loop, ability: Some("files"), options: TRANSFER),
    check!(a_failed_file_read_is_an_error_and_not_the_end_of_the_file, per: Model, ability: Some("files"), options: &["files"]),
    check!(errors_are_counted_by_cause, per: Model, ability: Some("files"), options: &["direct", "multishot", "files"]),
    check!(orderly_ends_count_as_no_error, per: Model, options: &["direct", "multishot"]),
];

/// Closing a socket with unread input, or receiving input after it, resets what is still unsent.
fn a_stray_line_end_after_the_last_request_loses_no_reply(model: &Model) {
    let server = model.start(&[]);
    let last = |path| format!("GET {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n");
    // Each ends in a small write, behind more than the client's socket takes.
    for (earlier, path) in [
        (None, "/bytes/1048577"),
        (None, "/files/262145"),
        (Some("/bytes/1000000"), "/plaintext"),
    ] {
        let mut client = Client::connect(&server);
        client.send(&[earlier.map_or(Vec::new(), get), last(path).into()].concat());
        wait_until("the reply has begun", || !client.is_silent());
        observe::rests(&server);
        client.send(b"\r\n");
        for _ in earlier.iter().chain([&path]) {
            assert_eq!(client.reply().status, 200);
        }
    }
}

/// Loopback has no speed: the kernel shows a regular file of 4,096 bytes, and fails each read of it.
const UNREADABLE: [&str; 2] = ["/sys/class/net/lo", "/files/speed"];

fn a_failed_file_read_is_an_error_and_not_the_end_of_the_file(model: &Model) {
    let server = model.start(&["--root", UNREADABLE[0]]);
    if let Some("sendfile" | "splice") = model.option("files") {
        // The head leaves before the kernel first reads the file.
        let before = observe::open_files(&server);
        let mut client = Client::connect(&server);
        assert_eq!(client.send(&get(UNREADABLE[1])).head().length(), 4096);
        assert_eq!(client.rest(), b"");
        client.close();
        wait_until("it is closed", || observe::open_files(&server) <= before);
        return assert_eq!(errors(server), ["file-unreadable=1"]);
    }
    observe::recovers(&server, || {
        let reply = Client::connect(&server).get(UNREADABLE[1]);
        assert_eq!(reply.status, 500, "{reply:?}");
        assert!(reply.body.starts_with(b"cannot read the file"), "{reply:?}");
    });
}

/// Stops the server, and returns the `cause=count` words of its last report, in order.
fn errors(mut server: Server) -> Vec<String> {
    server.signal(Signal::TERM);
    assert_eq!(server.wait().code(), Some(0));
    let words = server.stderr();
    let reports = words
        .lines()
        .filter_map(|line| line.strip_prefix("connections that ended in an error: "));
    let mut counts: Vec<_> = reports
        .flat_map(str::split_whitespace)
        .map(str::to_owned)
        .collect();
    counts.sort();
    counts
}

fn errors_are_counted_by_cause(model: &Model) {
    let server = model.start(&["--header-timeout", "1s"]);
    let unfinished = [get("/plaintext"), echo(b"hello")].concat();
    let unfinished = &unfinished[..unfinished.len() - 1];
    let before = observe::open_files(&server);
    for _ in 0..2 {
        // The first reply shows that the server has the second request.
        Client::connect(&server).send(unfinished).reply();
    }
    for _ in 0..3 {
        let mut client = Client::connect(&server);
        client.send(unfinished).reply();
        client.stream().shutdown(Shutdown::Write).unwrap();
        client.ends();
    }
    let mut refused = Client::connect(&server);
    refused.send(b"bad\x01request\r\n\r\n").rest();
    refused.close();

    let (file, path) = root::scratch_file();
    File::set_len(file.as_file(), 1 << 30).unwrap();
    let mut reader = Client::connect(&server);
    reader.send(&get(&path)).head();
    File::set_len(file.as_file(), 1).unwrap();
    reader.rest();

    Client::connect(&server).send(b"GET /plain").rest();
    wait_until("all are closed", || observe::open_files(&server) <= before);
    let expected = [
        "cut-short=3",
        "file-shrank=1",
        "refused=1",
        "reset=2",
        "timeout=1",
    ];
    assert_eq!(errors(server), expected);
}

fn orderly_ends_count_as_no_error(model: &Model) {
    let server = model.start(&[]);
    let before = observe::open_files(&server);
    let [mut kept, mut small, mut large] = [(); 3].map(|()| Client::connect(&server));
    assert_eq!(kept.get("/missing").status, 404);
    small.send(b"GET /plaintext HTTP/1.0\r\n\r\n").rest();
    large.send(b"GET /bytes/100000 HTTP/1.0\r\n\r\n").rest();
    [kept, small, large].into_iter().for_each(Client::close);
    wait_until("all are closed", || observe::open_files(&server) <= before);
    assert_eq!(errors(server), [""; 0]);
}
