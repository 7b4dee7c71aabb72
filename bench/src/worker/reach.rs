//! How the load finds the server's host, and how far away that is.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub fn resolve(name: &str) -> Result<IpAddr> {
    let addresses = (name, 0).to_socket_addrs().into_iter().flatten();
    let address = addresses
        .map(|found| found.ip())
        .min_by_key(IpAddr::is_ipv6);
    address.with_context(|| format!("cannot find the address of `{name}`; give --server-address"))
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
