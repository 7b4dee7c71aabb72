//! Plays the table of requests: whole, and split at every byte.

use std::net::Shutdown;
use std::panic::{self, AssertUnwindSafe};

use crate::check::{ALL, Check, TRANSFER, check};
use crate::client::{Client, Reply, echo};
use crate::model::Model;
use crate::programs;
use crate::requests::{self, Case};
use crate::root::LARGE;

pub const CHECKS: &[Check] = &[
    check!(each_edge_case_gets_its_reply, per: Loop, options: ALL),
    check!(a_split_at_any_byte_changes_no_reply, per: Nothing, options: &["trigger", "multishot", "buffers"]),
    check!(continue_comes_before_the_body_is_awaited, per: Loop),
    check!(an_end_in_mid_request_is_dropped_quietly, per: Loop, options: TRANSFER),
    check!(a_refusal_reaches_a_client_that_is_still_sending, per: Loop, options: TRANSFER),
];

fn cases() -> impl Iterator<Item = Case> {
    let groups = [
        requests::heads,
        requests::connections,
        requests::bodies,
        requests::limits,
    ];
    let needs_file = |case: &Case| case.request.windows(7).any(|part| part == b"/files/");
    let cases = groups.into_iter().flat_map(|group| group());
    cases.filter(move |case| programs::can("files") || !needs_file(case))
}

/// Reads what the case's request earned, and names the case if that is wrong.
fn judge(case: &Case, split: usize, client: &mut Client) -> Vec<Reply> {
    panic::catch_unwind(AssertUnwindSafe(|| outcome(case, client))).unwrap_or_else(|_| {
        let start = &case.request[..case.request.len().min(200)];
        panic!("for \"{}\", split at {split}", start.escape_ascii())
    })
}

fn outcome(case: &Case, client: &mut Client) -> Vec<Reply> {
    let mut replies = Vec::new();
    for allowed in &case.statuses {
        let reply = client.reply();
        assert!(allowed.contains(&reply.status), "{reply:?}");
        if reply.status >= 400 {
            let reason = str::from_utf8(&reply.body).unwrap();
            assert_eq!(reason.trim().lines().count(), 1, "{reply:?}");
        }
        replies.push(reply);
    }
    let last = replies.last().unwrap();
    if let Some(body) = case.body {
        last.is(body.as_bytes());
    }
    if let Some((name, word)) = case.header {
        let value = last.header(name).unwrap_or_default().to_lowercase();
        assert!(value.contains(&word.to_lowercase()), "{last:?}");
    }
    let closes = last.header("Connection") == Some("close");
    assert!(
        case.closes.is_none_or(|wanted| wanted == closes),
        "{last:?}"
    );
    if closes {
        client.ends();
    } else {
        client.hello();
    }
    replies
}

fn each_edge_case_gets_its_reply(model: &Model) {
    let server = model.start(&[]);
    let mut bystander = Client::connect(&server);
    for case in cases() {
        judge(&case, 0, Client::connect(&server).send(&case.request));
        bystander.hello();
    }
}

fn a_split_at_any_byte_changes_no_reply(model: &Model) {
    let server = model.start(&[]);
    let mut bystander = Client::connect(&server);
    for case in cases() {
        let whole = judge(&case, 0, Client::connect(&server).send(&case.request));
        let length = case.request.len();
        // Inside the kilobytes of filler that reach a limit, one byte is like the next.
        let matters = |at: &usize| length < 256 || *at < 8 || length - at < 8 || at % 4096 < 2;
        let splits: Vec<usize> = (1..length).filter(matters).collect();
        for splits in splits.chunks(model.clients(64)) {
            let begin = |&at: &usize| {
                let mut client = Client::connect(&server);
                client.send(&case.request[..at]);
                client
            };
            let mut clients: Vec<Client> = splits.iter().map(begin).collect();
            // One turn of the server's loop accepts them, and the next reads them.
            bystander.hello();
            bystander.hello();
            for (client, &at) in clients.iter_mut().zip(splits) {
                client.send(&case.request[at..]);
            }
            for (client, &at) in clients.iter_mut().zip(splits) {
                assert_eq!(judge(&case, at, client), whole, "split at {at}");
            }
        }
    }
}

fn continue_comes_before_the_body_is_awaited(model: &Model) {
    let server = model.start(&[]);
    let mut client = Client::connect(&server);
    for (framing, body) in [
        ("Content-Length: 2", "hi"),
        ("Transfer-Encoding: chunked", "2\r\nhi\r\n0\r\n\r\n"),
    ] {
        let head =
            format!("POST /echo HTTP/1.1\r\nHost: a\r\nExpect: 100-Continue\r\n{framing}\r\n\r\n");
        for at in 0..head.len() {
            client.send(&head.as_bytes()[..at]);
            Client::connect(&server).hello();
            assert_eq!(client.send(&head.as_bytes()[at..]).head().status, 100);
            client.send(body.as_bytes()).reply().is(b"hi");
        }
    }
}

fn an_end_in_mid_request_is_dropped_quietly(model: &Model) {
    let server = model.start(&[]);
    let words = server.stderr();
    let request = echo(b"hello");
    for at in 1..request.len() {
        let mut client = Client::connect(&server);
        client.send(&request[..at]);
        client.stream().shutdown(Shutdown::Write).unwrap();
        client.ends();
    }
    assert_eq!(server.stderr(), words);
}

fn a_refusal_reaches_a_client_that_is_still_sending(model: &Model) {
    let server = model.start(&[]);
    let mut client = Client::connect(&server);
    client.send(b"POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 20000000\r\n\r\n");
    assert_eq!(client.send(&LARGE[..8 << 20]).reply().status, 413);
    client.ends();
}
