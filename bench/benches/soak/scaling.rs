//! How a server's CPU time and memory grow with ten times the work.

use std::time::Duration;

use ioduel_server_tests::client::{Client, echo};
use ioduel_server_tests::observe;
use ioduel_server_tests::root::LARGE;
use ioduel_test_support::Server;

use crate::{Model, mib};

#[derive(Clone, Copy)]
struct Work {
    connections: usize,
    body: usize,
    rounds: usize,
}

pub fn run(models: &[Model]) {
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
    let server = Server::spawn(&mut model.command(1, work.connections));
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
