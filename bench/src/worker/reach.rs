//! How the load finds the server's host, how far away that is, and what it answers.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ioduel_load::{Fetched, Request};
use ioduel_tls::Offer;

/// After this long, two replies will do.
const FETCHING: Duration = Duration::from_millis(200);

pub fn resolve(name: &str) -> Result<IpAddr> {
    let addresses = (name, 0).to_socket_addrs().into_iter().flatten();
    let address = addresses
        .map(|found| found.ip())
        .min_by_key(IpAddr::is_ipv6);
    address.with_context(|| format!("cannot find the address of `{name}`"))
}

/// The one address to listen on. Behind address translation `reached_at` is not this host's own, and
/// the listener gets the address from which this host would reach it.
pub fn listen_ip(reached_at: IpAddr) -> Result<IpAddr> {
    if UdpSocket::bind((reached_at, 0)).is_ok() {
        return Ok(reached_at);
    }
    let any: IpAddr = match reached_at {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    // Connecting a UDP socket chooses its route, and sends nothing.
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect((reached_at, 1)).with_context(|| {
        format!("{reached_at} is not an address of this host, which has no route to it; give --server-address")
    })?;
    Ok(socket.local_addr()?.ip())
}

/// The time of the fastest of a few TCP handshakes.
pub fn round_trip(address: SocketAddr) -> Result<Duration> {
    (0..5).try_fold(Duration::MAX, |best, _| {
        let start = Instant::now();
        let _open = TcpStream::connect_timeout(&address, Duration::from_secs(5))?;
        Ok(best.min(start.elapsed()))
    })
}

pub fn fetch(
    address: SocketAddr,
    tls: Option<&Offer>,
    request: &Request,
    times: usize,
    timeout: Duration,
) -> Result<Vec<Fetched>> {
    let start = Instant::now();
    (0..times)
        .take_while(|&done| done < 2 || start.elapsed() < FETCHING)
        .map(|_| ioduel_load::fetch(address, "localhost", tls, request, timeout))
        .collect()
}
