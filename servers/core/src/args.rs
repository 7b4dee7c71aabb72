//! The flags that every server takes.

use std::net::{SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use ioduel_common::limits;
use ioduel_sys::cpus::CpuList;
use ioduel_sys::units::{Count, Size, Span, Usage};

use crate::blocks::PageCache;
use crate::upstream::Upstream;

/// Where and how to serve. Flatten it into your own `clap` parser.
#[derive(clap::Args, Clone, Debug)]
pub struct ServeArgs {
    /// Address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    pub(crate) listen: SocketAddr,
    /// Worker threads; acceptors for `threads`; processes for `prefork` [default: one per CPU; prefork: 64]
    #[arg(long, value_name = "N", value_parser = |text: &str| count_to(16_384, text))]
    pub(crate) workers: Option<u32>,
    /// CPUs to run on, as in 0-3,8
    #[arg(long, value_name = "LIST")]
    pub(crate) cpus: Option<CpuList>,
    /// Folder that /files/PATH serves
    #[arg(long, value_name = "DIR")]
    pub(crate) root: Option<PathBuf>,
    /// Length of each listen queue; the kernel caps it at net.core.somaxconn
    #[arg(long, value_name = "N", default_value = "65535", value_parser = |text: &str| count_to(i32::MAX as u64, text))]
    pub(crate) backlog: u32,
    /// Close a connection that is idle, or whose body or reply makes no progress, for this long
    #[arg(long, value_name = "DURATION", default_value = "75s", value_parser = timeout)]
    pub(crate) idle_timeout: Duration,
    /// Close a connection whose request head, or TLS handshake, takes longer than this
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = timeout)]
    pub(crate) header_timeout: Duration,
    /// Memory for all unfinished request bodies together; a request that needs more gets a 503
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    pub(crate) upload_memory: Size,
    /// Memory for all upstream replies of over 64KiB together; a reply that needs more waits unread
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = |text: &str| size_within(2 * limits::BODY as u64..=u64::MAX, "32MiB or more", text))]
    pub(crate) reply_memory: Size,
    /// Memory for the events that subscribers are still owed; one that falls further behind is dropped
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = |text: &str| size_within(2 * limits::EVENT as u64..=u64::MAX, "2MiB or more", text))]
    pub(crate) event_memory: Size,
    /// Speak TLS, with a certificate made at the start for localhost and the listening address
    #[arg(long)]
    pub(crate) tls: bool,
    /// Speak TLS with this certificate, and any chain behind it (PEM)
    #[arg(long, value_name = "FILE", requires = "key")]
    pub(crate) cert: Option<PathBuf>,
    /// The private key of --cert (PEM)
    #[arg(long, value_name = "FILE", requires = "cert")]
    pub(crate) key: Option<PathBuf>,
    /// A server that handlers may call (repeatable); without a name, the one that the routes call
    #[arg(long, value_name = "[NAME=]HOST:PORT", value_parser = |text: &str| Upstream::parse(text, addresses))]
    pub(crate) upstream: Vec<Upstream>,
    /// Give up a call after this long, its wait for a connection included
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = timeout)]
    pub(crate) upstream_timeout: Duration,
    /// Connections for each worker and upstream; further calls queue
    #[arg(long, value_name = "N", default_value = "256", value_parser = |text: &str| count_to(65_535, text))]
    pub(crate) upstream_connections: u32,
    /// Folder for the log that /append writes
    #[arg(long, value_name = "DIR")]
    pub(crate) log_dir: Option<PathBuf>,
    /// The most that the log's files may hold together; an append past it gets a 507
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    pub(crate) log_limit: Size,
    /// File that /blocks reads
    #[arg(long, value_name = "FILE")]
    pub(crate) data: Option<PathBuf>,
    /// Whether reads of --data may come from the page cache; off opens it with O_DIRECT
    #[arg(long, default_value = "on")]
    pub(crate) page_cache: PageCache,
    /// Memory for all reads of --data together, until they are sent; a request that needs more gets a 503
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = |text: &str| size_within(2 * limits::BLOCK_BYTES..=u64::MAX, "32MiB or more", text))]
    pub(crate) read_memory: Size,
    /// With commit=each, the commits that each worker may have in flight; further records queue
    #[arg(long, value_name = "N", default_value = "64", value_parser = |text: &str| count_to(65_535, text))]
    pub(crate) commits_in_flight: u32,
    /// Threads that each worker may use for file I/O, in a pool or in the kernel, and its reads of --data in flight; further jobs queue
    #[arg(long, value_name = "N", default_value = "512", value_parser = |text: &str| count_to(10_000, text))]
    pub(crate) helper_threads: u32,
    /// With files=cached, the files that all workers keep open, up to a quarter of `ulimit -n`
    #[arg(long, value_name = "N", default_value = "1024", value_parser = |text: &str| count_to(1 << 20, text))]
    pub(crate) cached_files: u32,
    /// With files=splice, the size to which a pipe grows for a large file
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = |text: &str| size_within(4096..=1 << 20, "4KiB to 1MiB", text))]
    pub(crate) pipe_size: Size,
    /// Not HTTP: answer each read with the bytes of a /plaintext reply, to measure the loop alone
    #[arg(long)]
    pub(crate) floor: bool,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    addresses(text).map(|addresses| addresses[0])
}

/// Every address of `HOST:PORT`, with those of IPv4 first. There is at least one.
fn addresses(text: &str) -> Result<Vec<SocketAddr>, String> {
    let resolved = text.to_socket_addrs();
    let mut addresses = resolved
        .map_err(|error| format!("{error}; expected HOST:PORT"))?
        .collect::<Vec<_>>();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    if addresses.is_empty() {
        Err("the name has no address".to_owned())
    } else {
        Ok(addresses)
    }
}

fn size_within(range: RangeInclusive<u64>, in_words: &str, text: &str) -> Result<Size, Usage> {
    match text.parse()? {
        Size(bytes) if range.contains(&bytes) => Ok(Size(bytes)),
        _ => Err(Usage(format!("expected a size of {in_words}"))),
    }
}

fn count_to(most: u64, text: &str) -> Result<u32, Usage> {
    match text.parse()? {
        Count(count) if (1..=most).contains(&count) => Ok(count as u32),
        _ => Err(Usage(format!("expected a count from 1 to {most}"))),
    }
}

fn timeout(text: &str) -> Result<Duration, Usage> {
    match text.parse()? {
        Span(duration) if duration >= Duration::from_millis(1) => Ok(duration),
        _ => Err(Usage("expected a duration of 1ms or more".to_owned())),
    }
}
