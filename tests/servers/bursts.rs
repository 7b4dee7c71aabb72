//! A burst of large bodies keeps the whole process within its limit, and leaves nothing behind.

use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crate::blocks::Data;
use crate::check::{Check, check};
use crate::client::{Client, echo, get};
use crate::model::Model;
use crate::root::LARGE;
use crate::support::{self, Server, wait_until};
use crate::{observe, programs};

const LIMIT: u64 = 256 << 20;
const CLIENTS: usize = 24;
/// The bodies of a wave have one of these sizes. Changing them is what fragments a heap.
const SIZES: [usize; 4] = [64 << 10, 15 << 20, 1 << 20, 4 << 20];

pub const CHECKS: &[Check] = &[
    check!(bursts_of_blocks_stay_within_read_memory, per: Loop, ability: Some("blocks")),
    check!(bursts_of_uploads_stay_within_upload_memory, per: Loop),
    check!(proxy_clients_that_come_and_go_stay_within_reply_memory, per: Loop, ability: Some("calls")),
    check!(memory_comes_back_after_stalled_uploaders_leave, per: Nothing, only: |model| model.name == "epoll"),
    check!(many_reads_in_flight_take_no_descriptors, per: Model, options: &["reads"], ability: Some("blocks")),
];

/// Runs a wave of `client`s for each size, on servers with few and with many workers.
fn stays_within_limit(model: &Model, flags: &[&str], client: impl Fn(&Server, usize) + Sync) {
    let counts: &[usize] = match &*model.name {
        // Each of its workers serves one client at a time.
        "prefork" => &[16],
        _ if support::everything_is_asked_for() => &[1, 4, 16],
        _ => &[4],
    };
    for workers in counts.iter().map(usize::to_string) {
        let mut command = model.command(&[flags, &["--workers", &workers]].concat());
        // Other checks steady the heap with these, which take precedence over the server's settings.
        let server = Server::spawn(command.env_remove("GLIBC_TUNABLES"));
        observe::rests(&server);
        let (idle, files) = (observe::memory(&server), observe::open_files(&server));
        let peak = AtomicU64::new(0);
        for size in SIZES {
            thread::scope(|scope| {
                let clients = [(); CLIENTS].map(|()| scope.spawn(|| client(&server, size)));
                while !clients.iter().all(|client| client.is_finished()) {
                    peak.fetch_max(observe::memory(&server), Relaxed);
                    thread::sleep(Duration::from_millis(2));
                }
            });
        }
        let grown = peak.into_inner().saturating_sub(idle);
        assert!(
            grown <= LIMIT + LIMIT / 4,
            "{workers} workers grew by {} MiB",
            grown >> 20
        );
        wait_until("the memory has come back", || {
            observe::memory(&server) < idle + LIMIT / 4
        });
        // The pooled connections to an upstream stay open.
        if !flags.contains(&"--upstream") {
            wait_until("the descriptors are back", || {
                observe::open_files(&server) <= files
            });
        }
    }
}

/// Sends a request, and discards this much of the reply, or all that comes before the server closes.
fn exchange(server: &Server, request: &[u8], bytes: usize) {
    let mut client = Client::connect(server);
    // A refused client is cut off if it goes on sending for long.
    if client.stream().write_all(request).is_ok() && client.head().status == 200 {
        let _ = io::copy(&mut client.stream().take(bytes as u64 / 2), &mut io::sink());
    }
}

fn bursts_of_blocks_stay_within_read_memory(model: &Model) {
    let data = Data::new();
    stays_within_limit(model, &data.flags("on"), |server, size| {
        let count = (15 << 20) / size;
        exchange(
            server,
            &get(&format!("/blocks?size={size}&count={count}")),
            0,
        );
        let offsets = vec!["0"; count].join(",");
        exchange(
            server,
            &get(&format!("/blocks?size={size}&at={offsets}")),
            size * count,
        );
    });
}

fn bursts_of_uploads_stay_within_upload_memory(model: &Model) {
    let requests = SIZES.map(|size| (size, echo(&LARGE[..size])));
    stays_within_limit(model, &[], |server, size| {
        let (_, request) = requests.iter().find(|(own, _)| *own == size).unwrap();
        exchange(server, request, size);
    });
}

fn proxy_clients_that_come_and_go_stay_within_reply_memory(model: &Model) {
    let upstream = Server::spawn(&mut programs::serve("epoll", &["--workers", "1"]));
    let flags = [
        "--upstream",
        &upstream.address.to_string(),
        "--upstream-timeout",
        "1h",
    ];
    stays_within_limit(model, &flags, |server, size| {
        let request = get(&format!("/proxy/bytes/{size}"));
        Client::connect(server).send(&request);
        exchange(server, &request, size);
    });
}

/// The bodies are freed long after the last of them was reserved.
fn memory_comes_back_after_stalled_uploaders_leave(model: &Model) {
    let mut command = model.command(&["--idle-timeout", "1h"]);
    let server = Server::spawn(command.env_remove("GLIBC_TUNABLES"));
    observe::rests(&server);
    let idle = observe::memory(&server);
    let request = echo(&LARGE[..1 << 20]);
    let pairs = [(); 128].map(|()| {
        let mut stalled = Client::connect(&server);
        stalled.send(&request[..request.len() - 1]);
        let mut neighbour = Client::connect(&server);
        neighbour.hello();
        (stalled, neighbour)
    });
    // The stall outlasts the calm period after which the server first gives memory back.
    thread::sleep(Duration::from_secs(4));
    // The neighbours stay, and so do their allocations, which lie between the bodies.
    let _neighbours = pairs.map(|(_stalled, neighbour)| neighbour);
    wait_until("the memory has come back", || {
        observe::memory(&server) < idle + LIMIT / 4
    });
}

fn many_reads_in_flight_take_no_descriptors(model: &Model) {
    let data = Data::new();
    let server = model.start(&data.flags("off"));
    Client::connect(&server).hello();
    observe::rests(&server);
    observe::recovers(&server, || {
        let mut clients = [(); 4].map(|()| Client::connect(&server));
        for client in &mut clients {
            client.send(&get("/blocks?size=4096&count=256"));
        }
        for client in &mut clients {
            client.reply().is(b"1048576\n");
        }
    });
}
