//! The checks that take too long for `cargo test`: a soak, and growth with the size of the work.
//!
//! `cargo bench --bench soak` runs both; `-- soak` or `-- scaling` runs one.

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use ioduel_server_tests::{client, observe, root};
use ioduel_test_process as support;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rustix::process::{Resource, getrlimit, setrlimit};
use serde::Deserialize;

use client::{Client, HELLO, echo, get};
use root::{LARGE, SIZES};
use support::{Server, wait_until};

const MINUTES: u64 = 5;
const CLIENTS: u64 = 4;
/// What an allocator's high-water mark may creep by after the first minute.
const MEMORY_SLACK: u64 = 8 << 20;

#[derive(Deserialize)]
struct Model {
    name: String,
    family: String,
    reason: Option<String>,
}

impl Model {
    fn start(&self, workers: usize, connections: usize) -> Server {
        let workers = if self.name == "prefork" {
            connections
        } else {
            workers
        };
        let root = root::path().to_str().unwrap();
        Server::start(
            &self.name,
            &["--workers", &workers.to_string(), "--root", root],
        )
    }
}

fn main() -> ExitCode {
    if let Some(code) = support::run_as_ioduel_if_asked(|| ioduel::main(&ioduel::Routes)) {
        return code;
    }
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    setrlimit(Resource::Nofile, descriptors).unwrap();
    let _root = root::create();

    let listing = support::ioduel().args(["models", "--json"]).output();
    let mut models: Vec<Model> = serde_json::from_slice(&listing.unwrap().stdout).unwrap();
    for model in models.extract_if(.., |model| model.reason.is_some()) {
        eprintln!("leaving out {}: {}", model.name, model.reason.unwrap());
    }
    let asked = |part| std::env::args().any(|argument| argument == part);
    if asked("scaling") || !asked("soak") {
        scaling(&models);
    }
    if asked("soak") || !asked("scaling") {
        soak(&models);
    }
    ExitCode::SUCCESS
}

fn mib(bytes: u64) -> String {
    format!("{:.1}", bytes as f64 / f64::from(1 << 20))
}

fn soak(models: &[Model]) {
    eprintln!("soaking every model for {MINUTES} minutes");
    println!(
        "| model | family | requests | faults | MiB checked | wrong bytes | MiB in use, each minute | descriptors, first and last minute |"
    );
    println!("|---|---|--:|--:|--:|--:|---|---|");
    thread::scope(|scope| {
        for model in models {
            let named = thread::Builder::new().name(model.name.clone());
            named.spawn_scoped(scope, || soak_one(model)).unwrap();
        }
    });
}

#[derive(Default)]
struct Tally {
    requests: u64,
    faults: u64,
    checked: u64,
    wrong: u64,
}

fn soak_one(model: &Model) {
    let server = &model.start(2, 3 * CLIENTS as usize);
    let idle = observe::open_files(server);
    let (mut tallies, mut memory, mut files) = (Vec::new(), Vec::new(), Vec::new());
    for minute in 0..MINUTES {
        thread::scope(|scope| {
            let spawn = |index| scope.spawn(move || mixed_load(server, minute * CLIENTS + index));
            let clients: Vec<_> = (0..CLIENTS).map(spawn).collect();
            tallies.extend(clients.into_iter().map(|client| client.join().unwrap()));
        });
        wait_until("the descriptors are back where they were", || {
            observe::open_files(server) <= idle
        });
        memory.push(observe::memory(server));
        files.push(observe::open_files(server));
    }
    let sum = |field: fn(&Tally) -> u64| tallies.iter().map(field).sum::<u64>();
    let wrong = sum(|tally| tally.wrong);
    println!(
        "| `{}` | {} | {} | {} | {} | {wrong} | {} | {}, {} |",
        model.name,
        model.family,
        sum(|tally| tally.requests),
        sum(|tally| tally.faults),
        sum(|tally| tally.checked) >> 20,
        memory
            .iter()
            .copied()
            .map(mib)
            .collect::<Vec<_>>()
            .join(", "),
        files[0],
        files.last().unwrap(),
    );
    assert_eq!(wrong, 0);
    assert!(
        *memory.last().unwrap() <= memory[0] + MEMORY_SLACK,
        "memory grew"
    );
}

/// A minute of pipelined batches on one connection, with faults on others beside it.
fn mixed_load(server: &Server, seed: u64) -> Tally {
    let mut random = SmallRng::seed_from_u64(seed);
    let mut tally = Tally::default();
    let mut client = Client::connect(server);
    let pattern = client.get("/bytes/200000").body;
    let end = Instant::now() + Duration::from_secs(60);
    while Instant::now() < end {
        let batch = (0..random.random_range(1..8)).map(|_| request(&mut random, &pattern));
        let (requests, bodies): (Vec<_>, Vec<_>) = batch.unzip();
        let bytes = requests.concat();
        let (first, second) = bytes.split_at(random.random_range(0..bytes.len()));
        client.send(first);
        if random.random_ratio(1, 4) {
            fault(server, &mut random);
            tally.faults += 1;
        }
        client.send(second);
        for body in bodies {
            let reply = client.reply();
            assert_eq!((reply.status, reply.body.len()), (200, body.len()));
            tally.requests += 1;
            tally.checked += body.len() as u64;
            if reply.body != body {
                tally.wrong += reply.body.iter().zip(body).filter(|(a, b)| a != b).count() as u64;
            }
        }
        if random.random_ratio(1, 20) {
            client = Client::connect(server);
        }
        // Leaves a share of the machine for the other models.
        thread::sleep(Duration::from_millis(10));
    }
    tally
}

fn request<'a>(random: &mut SmallRng, pattern: &'a [u8]) -> (Vec<u8>, &'a [u8]) {
    match random.random_range(0..10) {
        0 => {
            let size = SIZES[random.random_range(0..SIZES.len())];
            (get(&format!("/files/{size}")), &LARGE[..size])
        }
        1 => {
            let size = random.random_range(0..pattern.len());
            (get(&format!("/bytes/{size}")), &pattern[..size])
        }
        2 => (get("/api?work=20&sleep=1&bytes=1704"), &pattern[..1704]),
        3..6 => {
            let body = &LARGE[random.random_range(0..1 << 20)..][..random.random_range(0..9000)];
            (echo(body), body)
        }
        _ => (get("/plaintext"), HELLO),
    }
}

/// Leaves by reset with a read, a write, a file read, a timer or a lingering close in flight.
fn fault(server: &Server, random: &mut SmallRng) {
    let stage = match random.random_range(0..6) {
        0 => b"GET /plain".to_vec(),
        1 => echo(&LARGE[..20_000])[..10_000].to_vec(),
        2 => get("/bytes/1000000000"),
        3 => get("/files/large"),
        4 => get("/sleep/5"),
        _ => b"bad\x01request\r\n\r\n".to_vec(),
    };
    let mut client = Client::connect(server);
    client
        .send(&[get("/plaintext"), stage].concat())
        .reply()
        .is(HELLO);
}

#[derive(Clone, Copy)]
struct Work {
    connections: usize,
    body: usize,
    rounds: usize,
}

fn scaling(models: &[Model]) {
    let usual = Work {
        connections: 64,
        body: 16 << 10,
        rounds: 50,
    };
    let works = [
        usual,
        Work {
            connections: 10 * usual.connections,
            ..usual
        },
        Work {
            body: 10 * usual.body,
            ..usual
        },
        Work {
            rounds: 10 * usual.rounds,
            ..usual
        },
    ];
    println!("| model | CPU ms, peak MiB | 10x connections | 10x body | 10x duration |");
    println!("|---|--:|--:|--:|--:|");
    for model in models {
        let [(cpu, memory), larger @ ..] = works.map(|work| {
            let mut costs = [(); 5].map(|()| cost(model, work));
            costs.sort();
            costs[costs.len() / 2]
        });
        let growth = larger.map(|(more_cpu, more_memory)| {
            let memory = more_memory as f64 / memory as f64;
            format!("{:.1}x, {memory:.1}x", more_cpu.div_duration_f64(cpu))
        });
        println!(
            "| `{}` | {}, {} | {} |",
            model.name,
            cpu.as_millis(),
            mib(memory),
            growth.join(" | ")
        );
    }
    println!();
}

/// A fresh server's CPU time and peak memory, for rounds of one echo on every connection.
fn cost(model: &Model, work: Work) -> (Duration, u64) {
    let server = model.start(1, work.connections);
    let body = &LARGE[..work.body];
    let request = echo(body);
    let before = observe::cpu(&server);
    let mut clients: Vec<Client> = (0..work.connections)
        .map(|_| Client::connect(&server))
        .collect();
    let mut peak = 0;
    for round in 0..work.rounds {
        for client in &mut clients {
            client.send(&request);
        }
        if round % 10 == 9 {
            peak = observe::memory(&server).max(peak);
        }
        clients
            .iter_mut()
            .for_each(|client| client.reply().is(body));
    }
    (observe::cpu(&server) - before, peak)
}
