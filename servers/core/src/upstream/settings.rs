//! Which servers may be called, and within what limits.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use anyhow::ensure;
use ioduel_common::protocol::UNNAMED_UPSTREAM;
use socket2::{Domain, Socket, Type};

/// A server that handlers may call, as one `--upstream` names it.
#[derive(Clone, Debug)]
pub(crate) struct Upstream {
    pub name: String,
    /// `HOST:PORT` as it was given, for the `Host` header.
    pub authority: String,
    /// Every address of its host. They are resolved at the start, as some runtimes would do that on
    /// the worker, and would try only the first.
    pub addresses: Vec<SocketAddr>,
}

/// An unconnected socket for an upstream at `address`.
pub(crate) fn new_socket(address: &SocketAddr, nonblocking: bool) -> io::Result<OwnedFd> {
    let kind = if nonblocking {
        Type::STREAM.nonblocking()
    } else {
        Type::STREAM
    };
    let socket = Socket::new(Domain::for_address(*address), kind, None)?;
    socket.set_tcp_nodelay(true)?;
    Ok(socket.into())
}

impl Upstream {
    /// Reads `[NAME=]HOST:PORT`.
    pub fn parse(
        text: &str,
        resolve: impl Fn(&str) -> Result<Vec<SocketAddr>, String>,
    ) -> Result<Self, String> {
        let (name, authority) = text.split_once('=').unwrap_or((UNNAMED_UPSTREAM, text));
        if name.is_empty() || authority.contains('/') {
            return Err("expected [NAME=]HOST:PORT, with no scheme or path".to_owned());
        }
        Ok(Self {
            name: name.to_owned(),
            authority: authority.to_owned(),
            addresses: resolve(authority)?,
        })
    }
}

/// Every `--upstream`, and the limits on calls to them.
pub(crate) struct Upstreams {
    pub named: Vec<Upstream>,
    pub timeout_millis: u64,
    /// The most connections that each worker may have to each upstream.
    pub connections: usize,
}

impl Upstreams {
    /// Fails if two have the same name.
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
