//! Deadlines end the stalled, and only them.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use crate::check::{Check, TRANSFER, check};
use crate::client::{Client, echo, get};
use crate::model::Model;
use crate::observe;
use crate::support::wait_until;

pub const CHECKS: &[Check] = &[
    check!(the_idle_timeout_reaches_the_client_and_late_bytes_do_no_harm, per: Model, options: TRANSFER),
    check!(stalled_bodies_and_unread_replies_time_out, per: Loop, ability: Some("files"), options: TRANSFER),
    check!(progress_and_sleep_outlast_the_idle_timeout, per: Loop),
    check!(a_peer_that_never_closes_is_not_waited_for, per: Loop, options: &["direct", "multishot"]),
];

fn the_idle_timeout_reaches_the_client_and_late_bytes_do_no_harm(model: &Model) {
    let server = model.start(&["--idle-timeout", "1s"]);
    observe::recovers(&server, || {
        let mut client = Client::connect(&server);
        let start = Instant::now();
        client.hello();
        client.ends();
        assert!(
            start.elapsed() > Duration::from_millis(700),
            "{:?}",
            start.elapsed()
        );
        client.send(&get("/plaintext"));
    });
}

fn stalled_bodies_and_unread_replies_time_out(model: &Model) {
    let server = model.start(&["--idle-timeout", "300ms", "--header-timeout", "300ms"]);
    let stalls = [
        Vec::new(),
        b"GET /plain".to_vec(),
        echo(b"unfinished").split_last().unwrap().1.to_vec(),
        get("/bytes/1000000000"),
        get("/files/large"),
    ];
    let before = observe::open_files(&server);
    let mut clients = stalls.each_ref().map(|_| Client::connect(&server));
    for (client, bytes) in clients.iter_mut().zip(&stalls) {
        // A stalled test may find the connection closed already, which is what it wants.
        let _ = client.stream().write_all(bytes);
    }
    for client in &mut clients[..3] {
        let final_message = client.rest();
        assert!(final_message.is_empty() || final_message.starts_with(b"HTTP/1.1 408"));
    }
    wait_until("the server lets go of the clients that do not read", || {
        observe::open_files(&server) <= before
    });
}

fn progress_and_sleep_outlast_the_idle_timeout(model: &Model) {
    let server = model.start(&["--idle-timeout", "1500ms", "--header-timeout", "1500ms"]);
    let [mut sleeper, mut uploader, mut downloader, mut regular] =
        [(); 4].map(|()| Client::connect(&server));
    let body = [b'a'; 25];
    let upload = echo(&body);
    sleeper.send(&get("/sleep/2500"));
    uploader.send(&upload[..upload.len() - body.len()]);
    let length = downloader.send(&get("/bytes/50000000")).head().length();
    for byte in body {
        thread::sleep(Duration::from_millis(100));
        uploader.send(&[byte]);
        downloader.read(length / body.len());
        regular.hello();
    }
    uploader.reply().is(&body);
    assert_eq!(sleeper.reply().status, 200);
}

fn a_peer_that_never_closes_is_not_waited_for(model: &Model) {
    let server = model.start(&[]);
    let before = observe::open_files(&server);
    let [mut silent, mut talker] = [(); 2].map(|()| Client::connect(&server));
    for client in [&mut silent, &mut talker] {
        assert_eq!(client.send(b"bad\x01request\r\n\r\n").reply().status, 400);
    }
    wait_until("the server stops draining", || {
        talker.stream().write_all(b"more").is_err()
    });
    wait_until("both are closed", || observe::open_files(&server) <= before);
}
