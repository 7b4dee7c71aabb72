//! Minutes of mixed traffic and faults on every model at once, with TLS and without. No byte may be
//! wrong, and neither memory nor descriptors may grow.

use std::thread;

use ioduel_server_tests::{observe, root};
use ioduel_test_support::{Server, wait_until};
use tempfile::TempDir;

use crate::traffic::{self, Tally, Target};
use crate::{Model, mib};

const MINUTES: usize = 5;
const CLIENTS: usize = 2;
const WORKERS: usize = 2;
const UPSTREAM_CONNECTIONS: usize = 4;
const HELPER_THREADS: usize = 4;
/// What an allocator's high-water mark may creep by after the first minute.
const MEMORY_SLACK: u64 = 8 << 20;

pub fn run(models: &[Model]) {
    eprintln!("soaking every model for {MINUTES} minutes");
    println!(
        "| model | TLS | requests | of which calls | appends | events | faults | MiB checked | MiB in use, each minute | descriptors, each minute |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|---|---|");
    let upstream = &Server::start("epoll", &["--workers", "1"]);
    thread::scope(|scope| {
        for (model, tls) in models
            .iter()
            .flat_map(|model| [(model, false), (model, true)])
        {
            let named = thread::Builder::new().name(model.name.clone());
            let soak = move || soak(model, tls, upstream);
            named.spawn_scoped(scope, soak).unwrap();
        }
    });
}

fn soak(model: &Model, tls: bool, upstream: &Server) {
    let log = TempDir::new().unwrap();
    let connections = 6 * CLIENTS;
    let server = Server::spawn(
        model
            .command(WORKERS, connections)
            // With many arenas, each takes minutes to reach its high-water mark, as if it leaked.
            .env("MALLOC_ARENA_MAX", "1")
            .args(tls.then_some("--tls"))
            .args(["--upstream", &upstream.address.to_string()])
            .args(["--upstream-connections", &UPSTREAM_CONNECTIONS.to_string()])
            .args(["--helper-threads", &HELPER_THREADS.to_string()])
            .arg("--log-dir")
            .arg(log.path())
            .arg("--data")
            .arg(root::path().join("large")),
    );
    let target = &Target {
        server: &server,
        log: log.path(),
        has_events: !model.forks(),
    };
    // A worker keeps its connections to the upstream, and a descriptor for each read in flight.
    let kept = model.workers(WORKERS, connections) * (UPSTREAM_CONNECTIONS + HELPER_THREADS);
    let most_files = observe::open_files(&server) + kept;
    let (mut tallies, mut memory, mut files) = (Vec::new(), Vec::new(), Vec::new());
    for minute in 0..MINUTES {
        thread::scope(|scope| {
            let spawn = |index| {
                let named = thread::Builder::new().name(model.name.clone());
                let client = move || traffic::for_a_minute(target, minute * CLIENTS + index);
                named.spawn_scoped(scope, client).unwrap()
            };
            let clients: Vec<_> = (0..CLIENTS).map(spawn).collect();
            tallies.extend(clients.into_iter().map(|client| client.join().unwrap()));
        });
        wait_until("the clients' descriptors are closed", || {
            observe::open_files(&server) <= most_files
        });
        memory.push(observe::memory(&server));
        files.push(observe::open_files(&server).to_string());
    }
    let sum = |field: fn(&Tally) -> usize| tallies.iter().map(field).sum::<usize>();
    println!(
        "| `{}` | {} | {} | {} | {} | {} | {} | {} | {} | {} |",
        model.name,
        if tls { "yes" } else { "no" },
        sum(|tally| tally.requests),
        sum(|tally| tally.calls),
        sum(|tally| tally.appends),
        sum(|tally| tally.events),
        sum(|tally| tally.faults),
        sum(|tally| tally.checked_bytes) >> 20,
        memory
            .iter()
            .copied()
            .map(mib)
            .collect::<Vec<_>>()
            .join(", "),
        files.join(", "),
    );
    assert!(
        memory[MINUTES - 1] <= memory[0] + MEMORY_SLACK,
        "memory grew"
    );
}
