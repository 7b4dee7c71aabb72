//! Which servers may be called, and within what limits.

use std::io;
use std::net::SocketAddr;

use anyhow::ensure;
use ioduel_common::protocol::UNNAMED_UPSTREAM;
use socket2::{Domain, Socket, Type};

/// One `--upstream`.
#[derive(Clone, Debug)]
pub(crate) struct Upstream {
    pub name: String,
    /// As it was given, for the `Host` header.
    pub authority: String,
    /// Resolved at start, as some runtimes would do that on the worker.
    pub address: SocketAddr,
}

impl Upstream {
    /// An unconnected socket for it.
    pub fn socket(&self, nonblocking: bool) -> io::Result<Socket> {
        let kind = match nonblocking {
            true => Type::STREAM.nonblocking(),
            false => Type::STREAM,
        };
        let socket = Socket::new(Domain::for_address(self.address), kind, None)?;
        socket.set_tcp_nodelay(true)?;
        Ok(socket)
    }

    /// Reads `[NAME=]HOST:PORT`.
    pub fn parse(
        text: &str,
        resolve: impl Fn(&str) -> Result<SocketAddr, String>,
    ) -> Result<Self, String> {
        let (name, authority) = text.split_once('=').unwrap_or((UNNAMED_UPSTREAM, text));
        if name.is_empty() || authority.contains('/') {
            return Err("expected [NAME=]HOST:PORT, with no scheme or path".to_owned());
        }
        Ok(Self {
            name: name.to_owned(),
            authority: authority.to_owned(),
            address: resolve(authority)?,
        })
    }
}

pub(crate) struct Upstreams {
    pub named: Vec<Upstream>,
    pub timeout_millis: u64,
    /// For each worker and upstream.
    pub connections: usize,
}

impl Upstreams {
    pub fn checked(self) -> anyhow::Result<Self> {
        for (index, Upstream { name, .. }) in self.named.iter().enumerate() {
            ensure!(
                self.named[..index].iter().all(|other| other.name != *name),
                "two upstreams are called `{name}`; name them, as in --upstream cache=localhost:6379"
            );
        }
        Ok(self)
    }
}
