//! One blocking request, read by the same parser as the load.

use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use ioduel_results::{Body, Tls, secrets};
use ioduel_tls::{Connector, Negotiated, Offer};
use serde::{Deserialize, Serialize};

use super::Request;
use super::blocking::{BlockingClient, NO_CLOSE_NOTIFY};
use super::recorder::Failure;
use super::reply::Parser;

/// How much of a body is stored with the results.
const KEPT_BYTES: usize = 200;
/// More is read and redacted first, so that the cut cannot leave the start of a credential.
const REDACTED_BYTES: usize = 2 * KEPT_BYTES;
pub(super) const SPEAKS_TLS: &str = "the server speaks TLS; use https://";

/// The reply that [`fetch`] got, and what any TLS handshake agreed on.
#[derive(Debug, Deserialize, Serialize)]
pub struct Fetched {
    pub status: u16,
    pub body: Body,
    pub tls: Option<Tls>,
}

/// Connects, asks once, and closes, all within `timeout`.
pub fn fetch(
    address: SocketAddr,
    host: &str,
    tls: Option<&Offer>,
    request: &Request,
    timeout: Duration,
) -> Result<Fetched> {
    request.check(host)?;
    let connector = tls.map(|offer| Connector::new(offer, 1)).transpose()?;
    let deadline = Instant::now() + timeout;
    let stream = TcpStream::connect_timeout(&address, timeout)
        .with_context(|| format!("cannot connect to {address}"))?;
    stream.set_nodelay(true)?;
    BlockingClient::new(&stream, connector.as_ref(), deadline)
        .and_then(|mut peer| exchange(&mut peer, &request.encode(host, false), request.is_head()))
        .with_context(|| format!("no reply to {} {}", request.method, request.path))
}

/// Sends a request and reads its reply.
pub(super) fn exchange(
    peer: &mut BlockingClient<'_>,
    request: &[u8],
    is_head: bool,
) -> Result<Fetched> {
    peer.write(request)?;
    let (mut parser, mut checksum) = (Parser::default(), crc32fast::Hasher::new());
    let mut start = Vec::<u8>::new();
    let reply = loop {
        let bytes = peer.read()?;
        if bytes.is_empty() {
            let reply = parser
                .end_of_stream()
                .context("the server closed the connection")?;
            ensure!(!peer.lacks_close_notify(), NO_CLOSE_NOTIFY);
            break reply;
        }
        let fed = parser.feed(&mut &bytes[..], is_head, |content| {
            checksum.update(content);
            start.extend(content.iter().take(REDACTED_BYTES - start.len()));
        });
        match fed {
            Ok(None) => {}
            Ok(Some(reply)) => break reply,
            Err(_) if is_tls_alert(&bytes) => return Err(anyhow!(SPEAKS_TLS)),
            Err(fault) => return Err(anyhow!("what came is {}", Failure::from(fault).0)),
        }
    };
    let mut start = secrets::redact(&String::from_utf8_lossy(&start));
    start.truncate(start.floor_char_boundary(KEPT_BYTES));
    Ok(Fetched {
        status: reply.status,
        body: Body {
            length: reply.length,
            checksum: checksum.finalize(),
            start,
        },
        tls: peer.negotiated().map(stored),
    })
}

pub(super) fn stored(
    Negotiated {
        version,
        group,
        cipher,
        key,
    }: Negotiated,
) -> Tls {
    Tls {
        version,
        group,
        cipher,
        key,
    }
}

/// Whether the bytes start a TLS alert, which is how a TLS server answers plain HTTP.
pub(super) fn is_tls_alert(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x15, 0x03])
}
