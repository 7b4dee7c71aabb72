//! What a worker holds from one order to the next.

use std::collections::HashMap;
use std::net::TcpListener;

use anyhow::{Context, Result};
use ioduel_load::Generator;

use super::files::Files;
use super::server::Server;

/// The key of a server or a generator in a worker. For an entry, it is the index of its cell.
pub type Id = usize;

/// The servers, generators and files that a worker keeps between orders.
#[derive(Default)]
pub struct Resources {
    pub files: Files,
    pub listener: Option<TcpListener>,
    pub servers: HashMap<Id, Server>,
    /// The services that run on between rounds, by their labels.
    pub parked: HashMap<String, Server>,
    pub generators: HashMap<Id, Generator>,
}

impl Resources {
    pub fn server(&mut self, id: Id) -> Result<&mut Server> {
        self.servers
            .get_mut(&id)
            .context("that server is not running")
    }

    pub fn generator(&mut self, id: Id) -> Result<&mut Generator> {
        self.generators
            .get_mut(&id)
            .context("that load is not open")
    }
}
