//! More connections than there are descriptors, buffers or queue slots.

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
use crate::root::LARGE;
use crate::support::{self, PATIENCE, Server};

const QUEUES: &[&str] = &["multishot", "buffers", "direct", "sqpoll", "tuning"];

pub const CHECKS: &[Check] = &[
    check!(ten_thousand_slow_clients_are_cut_off_while_others_are_served, per: Nothing),
    check!(thousands_woken_together_are_all_answered, per: Loop, options: QUEUES),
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
