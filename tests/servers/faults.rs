//! Clients that vanish, never read or never stop, and a server that is paused.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::thread;
use std::time::{Duration, Instant};

use crate::check::{ACCEPTING, ALL, Check, TRANSFER, check};
use crate::client::{Client, echo, get};
use crate::exercise::{exercise, small_file};
use crate::model::Model;
use crate::observe::{self, while_stopped};
use crate::root::LARGE;
use crate::support::PATIENCE;

pub const CHECKS: &[Check] = &[
    check!(clients_may_vanish_at_any_stage, per: Model, options: ALL),
    check!(a_reset_on_the_heels_of_data_is_noticed, per: Loop, options: TRANSFER),
    check!(churn_leaks_no_descriptor, per: Loop, alone: true, options: ACCEPTING),
    check!(a_client_that_never_reads_costs_bounded_memory, per: Loop, ability: Some("files"), options: TRANSFER),
    check!(a_flood_starves_no_one, per: Loop, options: TRANSFER),
    check!(a_stop_and_continue_loses_nothing, per: Model, ability: Some("files"), options: TRANSFER),
];

fn clients_may_vanish_at_any_stage(model: &Model) {
    let server = model.start(&[]);
    let stages = [
        Vec::new(),
        b"GET /plain".to_vec(),
        echo(&LARGE[..100_000])[..50_000].to_vec(),
        b"POST /echo HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhe".to_vec(),
        get("/plaintext"),
        get("/sleep/20"),
        [get("/sleep/20"), get("/files/small").repeat(100)].concat(),
        get("/bytes/1000000000"),
        get("/files/large"),
        b"bad\x01request\r\n\r\n".to_vec(),
    ];
    let reach = |bytes: &Vec<u8>| {
        let mut client = Client::connect(&server);
        client.send(bytes);
        client
    };
    observe::survives(&server, || {
        for leave in [drop, Client::close] {
            // Before the server has looked, and then with its operation in flight.
            stages.iter().map(reach).for_each(leave);
            let clients: Vec<Client> = stages.iter().map(reach).collect();
            Client::connect(&server).hello();
            clients.into_iter().for_each(leave);
        }
    });
    exercise(&server);
}

/// Both come as one wake-up, and no reply is owed whose failure would give the reset away.
fn a_reset_on_the_heels_of_data_is_noticed(model: &Model) {
    let server = model.start(&[]);
    observe::recovers(&server, || {
        for length in [100, 200_000, 300_000, 450_000] {
            let mut client = exercise(&server);
            client.hello();
            while_stopped(&server, || {
                // As much as fits while no one reads.
                client.stream().set_nonblocking(true).unwrap();
                assert_ne!(
                    client
                        .stream()
                        .write(&echo(&LARGE[..length])[..length])
                        .unwrap(),
                    0
                );
                drop(client);
            });
        }
    });
}

fn churn_leaks_no_descriptor(model: &Model) {
    let server = model.start(&[]);
    observe::survives(&server, || {
        for _ in 0..100 {
            drop(Client::connect(&server));
            Client::connect(&server).hello();
        }
    });
}

fn a_client_that_never_reads_costs_bounded_memory(model: &Model) {
    // Far more than the sockets' own buffers can hold.
    const UNBOUNDED: usize = 128 << 20;
    let server = model.start(&[]);
    exercise(&server);
    let before = observe::memory(&server);
    observe::survives(&server, || {
        let clients = ["/bytes/4000", "/files/65536", "/sleep/20"].map(|path| {
            let client = Client::connect(&server);
            client.stream().set_nonblocking(true).unwrap();
            let requests = get(path).repeat(4096);
            let (mut sent, mut refusals) = (0, 0);
            while refusals < 5 {
                match client.stream().write(&requests[sent % requests.len()..]) {
                    Ok(count) => (sent, refusals) = (sent + count, 0),
                    Err(error) => {
                        assert_eq!(error.kind(), io::ErrorKind::WouldBlock, "{path}");
                        refusals += 1;
                        thread::sleep(Duration::from_millis(10));
                    }
                }
                assert!(sent < UNBOUNDED, "{path}: the server never pushes back");
            }
            client
        });
        Client::connect(&server).hello();
        let grown = observe::memory(&server).saturating_sub(before);
        assert!(grown < 32 << 20, "grew by {grown} bytes");
        drop(clients);
    });
}

fn a_flood_starves_no_one(model: &Model) {
    let server = model.start(&[]);
    // Each is far more work for the server than for its client, so the server never runs dry.
    let chunks = b"1\r\na\r\n".repeat(100_000);
    let head = b"POST /echo HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";
    let floods = [
        get("/work/5").repeat(4096),
        get(small_file().0).repeat(4096),
        [head, &*chunks, b"0\r\n\r\n"].concat(),
    ];
    observe::survives(&server, || {
        let mut flooders = floods.each_ref().map(|_| Client::connect(&server));
        for (client, flood) in flooders.iter_mut().zip(&floods) {
            client.send(&flood[..40]);
        }
        let start = Instant::now();
        let spent = thread::scope(|scope| {
            for (client, flood) in flooders.iter().zip(&floods) {
                let (mut stream, mut replies) = (client.stream(), client.stream());
                scope.spawn(move || {
                    let mut rest = &flood[40..];
                    while start.elapsed() < PATIENCE && stream.write_all(rest).is_ok() {
                        rest = flood;
                    }
                });
                scope.spawn(move || {
                    while start.elapsed() < PATIENCE
                        && replies.read(&mut [0; 65_536]).is_ok_and(|count| count > 0)
                    {
                    }
                });
            }
            thread::sleep(Duration::from_millis(50));
            let before = observe::cpu(&server);
            let mut other = Client::connect(&server);
            other.hello();
            assert_eq!(other.get("/sleep/1").status, 200);
            let spent = observe::cpu(&server).saturating_sub(before);
            for client in &flooders {
                client.stream().shutdown(Shutdown::Both).unwrap();
            }
            spent
        });
        // A starved client waits until the floods end. Unlike its wait, the server's CPU time over
        // that wait does not grow on a busy machine.
        assert!(spent < PATIENCE / 4, "{spent:?} went to the floods first");
    });
}

fn a_stop_and_continue_loses_nothing(model: &Model) {
    let server = model.start(&[]);
    let body = &LARGE[..1_000_003];

    observe::survives(&server, || {
        let [mut idle, mut sleeper, mut reader] = [(); 3].map(|()| Client::connect(&server));
        idle.hello();
        sleeper.send(&get("/sleep/30"));
        reader
            .send(&get("/files/1000003").repeat(8))
            .reply()
            .is(body);
        let mut newcomer = None;
        while_stopped(&server, || {
            newcomer
                .insert(Client::connect(&server))
                .send_ahead(&echo(b"new"));
        });
        newcomer.unwrap().reply().is(b"new");
        assert_eq!(sleeper.reply().status, 200);
        (1..8).for_each(|_| reader.reply().is(body));
        idle.hello();
    });
}
