//! A model under test, with at most one of its options changed.

use std::process::Command;

use crate::programs::{self, Listing};
use crate::root;
use crate::support::Server;

const PREFORK_PROCESSES: usize = 24;

/// Makes a server's memory follow its allocations. Unless each is filled, the unused parts of
/// buffers become resident as the heap is reused, which looks like a leak. Unless there is one
/// heap, which grows in small steps and never shrinks, a real leak seems to pause.
const STEADY_HEAP: [&str; 4] = [
    "glibc.malloc.perturb=165",
    "glibc.malloc.arena_max=1",
    "glibc.malloc.top_pad=0",
    "glibc.malloc.trim_threshold=0x10000000000",
];

#[derive(Clone)]
pub struct Model {
    listing: Listing,
    /// An option and its value.
    pub changed: Option<(String, String)>,
    pub tls: bool,
}

impl std::ops::Deref for Model {
    type Target = Listing;

    fn deref(&self) -> &Listing {
        &self.listing
    }
}

impl Model {
    /// The defaults, then each other value of each option.
    pub fn variants(listing: &Listing) -> impl Iterator<Item = Model> {
        let changes = listing.options.iter().flat_map(|(option, values)| {
            let change = |value: &String| Some((option.clone(), value.clone()));
            values[1..].iter().map(change)
        });
        [None].into_iter().chain(changes).map(|changed| Model {
            listing: listing.clone(),
            changed,
            tls: false,
        })
    }

    /// The model as a user names it.
    pub fn spec(&self) -> String {
        match &self.changed {
            Some((option, value)) => format!("{}:{option}={value}", self.name),
            None => self.name.clone(),
        }
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        match &self.changed {
            Some((option, value)) if option == name => Some(value),
            _ => Some(&self.options.get(name)?[0]),
        }
    }

    /// Whether its sockets are in a ring's own table. A kernel that closes those late, as all before
    /// Linux 6.13 may, lets the server leave that default off, so long as it says so.
    pub fn has_direct_descriptors(&self, server: &Server) -> bool {
        let system = rustix::system::uname();
        let numbers = system.release().to_str().unwrap().split(['.', '-']);
        let version: Vec<u32> = numbers.map_while(|number| number.parse().ok()).collect();
        let left_off = version < vec![6, 13] && server.stderr().contains("direct=off");
        self.option("direct") == Some("on") && !left_off
    }

    pub fn uses_io_uring(&self) -> bool {
        matches!(&*self.family, "completion" | "hybrid")
    }

    /// How many of `wanted` clients to run at once, with room left for one more.
    pub fn clients(&self, wanted: usize) -> usize {
        wanted.min(match &*self.name {
            "prefork" => PREFORK_PROCESSES - 2,
            "threads" => 1000,
            _ => wanted,
        })
    }

    /// One worker unless `args` says otherwise, so that a stalled worker stalls the test.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = programs::serve(&self.spec(), args);
        command.env("GLIBC_TUNABLES", STEADY_HEAP.join(":"));
        command.args(self.tls.then_some("--tls"));
        if !args.contains(&"--root") {
            command.arg("--root").arg(root::path());
        }
        if !args.contains(&"--workers") {
            command.args(["--workers", &self.workers().to_string()]);
        }
        command
    }

    /// A server whose handler has the routes under `/specimen/` too.
    pub fn specimen(&self, args: &[&str]) -> Command {
        let mut command = programs::specimen(&self.spec());
        command
            .env("RUST_BACKTRACE", "0")
            .args(args)
            .args(self.tls.then_some("--tls"));
        command.args(["--listen", "127.0.0.1:0", "--workers", "2"]);
        command
    }

    pub fn start(&self, args: &[&str]) -> Server {
        Server::spawn(&mut self.command(args))
    }

    fn workers(&self) -> usize {
        match &self.changed {
            _ if self.name == "prefork" => PREFORK_PROCESSES,
            // Ways to accept differ only when there are workers to compete.
            Some((option, _)) if option == "accept" => 2,
            _ => 1,
        }
    }
}
