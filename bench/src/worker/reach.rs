//! How the load finds the server's host, how far away that is, and what it answers.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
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

/// Where to listen. Behind address translation, `reached_at` is not one of this host's own.
pub fn listen_ip(reached_at: IpAddr) -> IpAddr {
    match reached_at {
        ip if ip.is_loopback() => ip,
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    }
}

/// The quickest of a few TCP handshakes.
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
