//! The flags that every server takes.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use crate::cpus::CpuList;

/// Where and how to serve. Flatten it into your own `clap` parser.
#[derive(clap::Args, Clone, Debug)]
pub struct ServeArgs {
    /// Address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    pub(crate) listen: SocketAddr,
    /// Worker threads; acceptors for `threads`; processes for `prefork` [default: one per CPU; prefork: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=16384))]
    pub(crate) workers: Option<u16>,
    /// CPUs to run on, as in 0-3,8
    #[arg(long, value_name = "LIST")]
    pub(crate) cpus: Option<CpuList>,
    /// Folder that /files/PATH serves
    #[arg(long, value_name = "DIR")]
    pub(crate) root: Option<PathBuf>,
    /// Length of each listen queue; the kernel caps it at net.core.somaxconn
    #[arg(long, value_name = "N", default_value = "65535", value_parser = backlog)]
    pub(crate) backlog: i32,
    /// Close a connection that is idle, or whose body or reply makes no progress, for this long
    #[arg(long, value_name = "DURATION", default_value = "75s", value_parser = timeout)]
    pub(crate) idle_timeout: Duration,
    /// Close a connection whose request head takes longer than this
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = timeout)]
    pub(crate) header_timeout: Duration,
    /// Not HTTP: answer each read with the bytes of a /plaintext reply, to measure the loop alone
    #[arg(long)]
    pub(crate) floor: bool,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text
        .to_socket_addrs()
        .map_err(|error| format!("{error}; expected HOST:PORT"))?;
    addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| "the name has no address".to_owned())
}

fn backlog(text: &str) -> Result<i32, String> {
    let (digits, scale) = text
        .strip_suffix('k')
        .map_or((text, 1), |digits| (digits, 1000));
    let count = digits
        .parse::<i32>()
        .ok()
        .and_then(|count| count.checked_mul(scale));
    count
        .filter(|&count| count > 0)
        .ok_or_else(|| "expected a count above 0, as in 4096 or 8k".to_owned())
}

fn timeout(text: &str) -> Result<Duration, String> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let range = Duration::from_millis(1)..=Duration::from_secs(86_400);
    let duration = seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .filter(|duration| range.contains(duration));
    duration.ok_or_else(|| "expected a duration from 1ms to 24h, as in 500ms, 10s or 2m".to_owned())
}
