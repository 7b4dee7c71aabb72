//! What every server here has in common: its two replies, and its listening socket.

use std::net::{SocketAddr, TcpListener};
use std::{env, io};

use socket2::{Domain, Socket, Type};

pub const HELLO: &str = "Hello, World!";

/// The reply to `/json`, which is serialised for each request.
#[derive(serde::Serialize)]
pub struct Greeting {
    message: &'static str,
}

pub const GREETING: Greeting = Greeting { message: HELLO };

/// Listens where ioduel says, with the settings that its own models have. Accepted sockets inherit
/// `TCP_NODELAY`.
pub fn listen() -> io::Result<TcpListener> {
    let variable = |name| env::var(name).map_err(|_| io::Error::other(format!("set {name}")));
    let host = variable("HOST")?.parse().map_err(io::Error::other)?;
    let address = SocketAddr::new(host, variable("PORT")?.parse().map_err(io::Error::other)?);
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.bind(&address.into())?;
    socket.listen(65_535)?;
    Ok(socket.into())
}
