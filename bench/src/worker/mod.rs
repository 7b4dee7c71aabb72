//! `ioduel worker`: one side of a comparison, driven over standard input and output.
//!
//! A local run and a run across hosts start the same workers; only the command line differs.
//! A worker ends when its input does, or falls silent, and everything that it started ends with it.

mod files;
pub mod guard;
mod reach;
mod ready;
mod server;
mod tail;
mod wire;

use std::collections::HashMap;
use std::io::Write;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

pub use server::{Launch, Started};
pub use tail::Tail;
pub use wire::{SILENCE, Wire};

use crate::scenario::FileSet;
use crate::system::{Host, tcp_counter};
use ioduel_load::{self as load, Generator, Request, Spec, Turn};
use server::Server;

/// The worker's first line. What follows it tells builds apart.
pub const GREETING: &str = "ioduel worker ";

/// This very program, even if its file is replaced by a new build during a run.
pub const SELF: &str = "/proc/self/exe";

/// An entry's place in the point that is being measured.
pub type Id = usize;

/// Each is answered by one line: `{"Ok": ...}` or `{"Err": "why"}`.
#[derive(Deserialize, Serialize)]
pub enum Order {
    Host,
    Ping,
    /// Opens a port for [`Order::RoundTrip`], until the run is prepared.
    Listen(IpAddr),
    Prepare {
        root: Option<PathBuf>,
        files: Vec<FileSet>,
    },
    Start(Id, Launch),
    /// Opens and closes the window in which a server's spending is counted.
    Begin(Id),
    End(Id),
    Memory(Id),
    BeginCensus(Id),
    EndCensus(Id),
    BeginProfile(Id),
    EndProfile(Id),
    /// Answered with the server's last words.
    Stop(Id),

    Resolve(String),
    RoundTrip(SocketAddr),
    Fetch(SocketAddr, Request, Duration),
    Open(Id, Spec),
    Connect(Id),
    Turn(Id, Turn),
    Take(Id),
    Close(Id),
}

/// Version and checksum. Figures from hosts that run different code could not be merged.
pub fn identity() -> Result<String> {
    Ok(format!(
        "{} {:08x}",
        env!("CARGO_PKG_VERSION"),
        crc32fast::hash(&std::fs::read(SELF)?)
    ))
}

pub fn run(identify: bool) -> Result<()> {
    // Ctrl-C reaches the whole foreground group. The coordinator decides, and hangs up on us.
    guard::survive_signals()?;
    writeln!(
        std::io::stdout(),
        "{GREETING}{}",
        if identify { identity()? } else { String::new() }
    )?;
    let (wire, (orders, queue)) = (
        Wire::new(std::io::stdin(), std::io::stdout()),
        mpsc::channel::<String>(),
    );
    let replies = wire.sender();
    // Orders run on a thread of their own, so that a hangup is seen in the middle of a long turn.
    std::thread::spawn(move || {
        let mut worker = Worker::default();
        for line in queue {
            let mut obey = || worker.obey(serde_json::from_str(&line)?);
            let reply = std::panic::catch_unwind(std::panic::AssertUnwindSafe(&mut obey));
            let reply = reply
                .unwrap_or_else(|_| Err(anyhow::anyhow!("the worker panicked")))
                .map_err(|error| format!("{error:#}"));
            let _ = replies.send(serde_json::json!(reply).to_string());
        }
    });
    while let Ok(line) = wire.receive(SILENCE) {
        if !line.is_empty() {
            orders.send(line)?;
        }
    }
    files::remove();
    Ok(())
}

#[derive(Default)]
struct Worker {
    files: files::Files,
    listener: Option<TcpListener>,
    servers: HashMap<Id, Server>,
    generators: HashMap<Id, Generator>,
}

impl Worker {
    fn server(&mut self, id: Id) -> Result<&mut Server> {
        self.servers
            .get_mut(&id)
            .context("that server is not running")
    }

    fn generator(&mut self, id: Id) -> Result<&mut Generator> {
        self.generators
            .get_mut(&id)
            .context("that load is not open")
    }

    fn obey(&mut self, order: Order) -> Result<Value> {
        Ok(match order {
            Order::Host => to_value(Host::read()?),
            Order::Ping => to_value(()),
            Order::Listen(reached_at) => {
                let listener = TcpListener::bind((reach::listen_ip(reached_at), 0))?;
                to_value(self.listener.insert(listener).local_addr()?.port())
            }
            Order::Prepare { root, files } => {
                self.listener = None;
                to_value(self.files.prepare(root, &files)?)
            }
            Order::Start(id, launch) => {
                let (server, started) = Server::start(launch, self.files.root())?;
                self.servers.insert(id, server);
                to_value(started)
            }
            Order::Begin(id) => {
                self.files.evict()?;
                self.server(id)?.begin();
                to_value(())
            }
            Order::End(id) => to_value(self.server(id)?.end()?),
            Order::Memory(id) => to_value(self.server(id)?.memory()),
            Order::BeginCensus(id) => to_value(self.server(id)?.begin_census()?),
            Order::EndCensus(id) => to_value(self.server(id)?.end_census()?),
            Order::BeginProfile(id) => to_value(self.server(id)?.begin_profile()?),
            Order::EndProfile(id) => to_value(self.server(id)?.end_profile()?),
            Order::Stop(id) => to_value(
                self.servers
                    .remove(&id)
                    .map(Server::stop)
                    .unwrap_or_default(),
            ),

            Order::Resolve(name) => to_value(reach::resolve(&name)?),
            Order::RoundTrip(address) => to_value(reach::round_trip(address)?),
            Order::Fetch(address, request, timeout) => {
                to_value(load::fetch(address, "localhost", &request, timeout)?)
            }
            Order::Open(id, spec) => {
                self.generators.insert(id, Generator::new(spec)?);
                to_value(self.generator(id)?.engine())
            }
            Order::Connect(id) => to_value(self.generator(id)?.connect()?),
            Order::Turn(id, turn) => {
                let before = tcp_counter("TCPSynRetrans");
                let lap = self.generator(id)?.turn(&turn)?;
                to_value((
                    lap,
                    tcp_counter("TCPSynRetrans")
                        .zip(before)
                        .map(|(after, before)| after.saturating_sub(before)),
                ))
            }
            Order::Take(id) => to_value(self.generator(id)?.take()),
            Order::Close(id) => {
                self.generators.remove(&id);
                to_value(())
            }
        }?)
    }
}
