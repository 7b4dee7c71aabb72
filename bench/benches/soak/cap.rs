//! A server with 1 GiB of memory, and a thousand proxy clients that never read replies of 16 MB.

use std::time::Instant;

use ioduel_server_tests::client::{Client, get};
use ioduel_server_tests::observe;
use ioduel_test_support::{self as support, Server};
use rustix::process::Resource;

use crate::{Model, mib};

const CAP: u64 = 1 << 30;
const CLIENTS: usize = 1000;
const REPLY: usize = 16_000_000;

pub fn run(models: &[Model]) {
    println!("| model | peak MiB | ms until a whole reply, once they had left |");
    println!("|---|--:|--:|");
    let upstream = Server::start("epoll", &["--workers", "1"]);
    let path = format!("/proxy/bytes/{REPLY}");
    for model in models {
        let mut command = model.command(2, CLIENTS + 1);
        command.args(["--upstream", &upstream.address.to_string()]);
        support::limit(&mut command, Resource::As, CAP);
        let server = Server::spawn(&mut command);
        let mut clients = (0..CLIENTS)
            .map(|_| Client::connect(&server))
            .collect::<Vec<_>>();
        clients
            .iter_mut()
            .for_each(|client| _ = client.send(&get(&path)));

        // A reply that finds no memory ends in a 504.
        let mut peak = 0;
        support::wait_until("each client's reply has begun", || {
            peak = observe::proportional_memory(&server).max(peak);
            !clients.iter().any(Client::is_silent)
        });
        // The kernel caps each process's address space. This caps the memory of all together.
        assert!(peak < CAP, "{} took {} MiB", model.name, mib(peak));
        Client::connect(&server).hello();

        drop(clients);
        let start = Instant::now();
        let reply = Client::connect(&server).get(&path);
        assert_eq!(
            (reply.status, reply.body.len()),
            (200, REPLY),
            "{}",
            model.name
        );
        let waited = start.elapsed().as_millis();
        println!("| `{}` | {} | {waited} |", model.name, mib(peak));
    }
    println!();
}
