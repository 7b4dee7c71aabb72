//! One blocking request, read by the same parser as the load.

use std::fmt;
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ioduel_results::{Body, Tls, secrets};
use ioduel_sys::units::Size;
use ioduel_tls::{Connector, Negotiated, Offer};
use serde::{Deserialize, Serialize};

use super::Request;
use super::blocking::{BlockingClient, NO_CLOSE_NOTIFY};
use super::recorder::Failure;
use super::reply::{CompleteReply, Fault, MAX_HEAD, MAX_HEADERS, Parser};

/// How much of a body is kept, to show the user.
const KEPT_BYTES: usize = 2048;
pub(super) const SPEAKS_TLS: &str = "the server speaks TLS; use https://";

/// The reply that [`fetch`] got, and what any TLS handshake agreed on.
#[derive(Debug, Deserialize, Serialize)]
pub struct Fetched {
    pub status: u16,
    pub body: Body,
    /// The body's first bytes. They are private, and must not be stored with the results.
    pub start: String,
    pub tls: Option<Tls>,
}

/// The error for a server that answers, but not with HTTP/1.x. Asking again would not help.
#[derive(Debug)]
pub struct OtherProtocol(String);

impl OtherProtocol {
    /// How many of a reply's first bytes show its protocol.
    const TELLING_BYTES: usize = 12;

    fn of(bytes: &[u8], fault: Fault) -> Self {
        Self(match bytes {
            _ if is_tls_alert(bytes) => "the server speaks TLS; give --tls, or an https:// URL".to_owned(),
            // A frame of the type SETTINGS or GOAWAY, on stream 0 (RFC 9113, section 4.1).
            [0, _, _, 4 | 7, _, 0, 0, 0, 0, ..] => "the server speaks only HTTP/2, and ioduel only HTTP/1.x; turn on HTTP/1.1 in the server".to_owned(),
            _ if bytes.get(8..12) == Some(b" 101") => "the server switches to another protocol with status 101, as for a WebSocket; give a --path that has an ordinary reply".to_owned(),
            _ => format!("the reply is {}, and not valid HTTP/1.x", Failure::from(fault).0),
        })
    }
}

impl fmt::Display for OtherProtocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for OtherProtocol {}

/// Connects, asks once, and closes, all within `timeout`.
pub fn fetch(
    address: SocketAddr,
    host: &str,
    tls: Option<&Offer>,
    request: &Request,
    timeout: Duration,
) -> Result<Fetched> {
    ask(address, host, tls, request, timeout, exchange)
}

/// A reply in full, without any chunk framing.
#[derive(PartialEq)]
pub struct WholeReply {
    pub status: u16,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
}

/// As [`fetch`], but keeps all of the reply. It fails as soon as the body is longer than `most`.
pub fn fetch_whole(
    address: SocketAddr,
    host: &str,
    tls: Option<&Offer>,
    request: &Request,
    timeout: Duration,
    most: Size,
) -> Result<WholeReply> {
    ask(
        address,
        host,
        tls,
        request,
        timeout,
        |peer, request, is_head| {
            peer.write(request)?;
            let (mut start, mut body) = (Vec::new(), Vec::new());
            let reply = read_reply(peer, is_head, |wire, content| {
                start.extend(wire.iter().take(2 * MAX_HEAD - start.len()));
                body.extend_from_slice(content);
                ensure!(
                    body.len() as u64 <= most.0,
                    "its body is larger than the limit of {most}"
                );
                Ok(())
            })?;
            let headers = final_headers(&start).context("its head cannot be copied")?;
            Ok(WholeReply {
                status: reply.status,
                headers,
                body,
            })
        },
    )
}

/// The headers of the first reply in `wire` that is not an interim one.
fn final_headers(mut wire: &[u8]) -> Option<Vec<(String, Vec<u8>)>> {
    loop {
        wire = wire.trim_ascii_start();
        let mut slots = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Response::new(&mut slots);
        let httparse::Status::Complete(length) = head.parse(wire).ok()? else {
            return None;
        };
        if head.code? >= 200 {
            let owned =
                |header: &httparse::Header<'_>| (header.name.to_owned(), header.value.to_vec());
            return Some(head.headers.iter().map(owned).collect());
        }
        wire = &wire[length..];
    }
}

/// Connects, and gives `exchange` the connection, the request's bytes and whether it is a `HEAD`.
fn ask<T>(
    address: SocketAddr,
    host: &str,
    tls: Option<&Offer>,
    request: &Request,
    timeout: Duration,
    exchange: impl FnOnce(&mut BlockingClient<'_>, &[u8], bool) -> Result<T>,
) -> Result<T> {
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
    let (mut checksum, mut start) = (crc32fast::Hasher::new(), Vec::<u8>::new());
    let reply = read_reply(peer, is_head, |_, content| {
        checksum.update(content);
        start.extend(content.iter().take(KEPT_BYTES - start.len()));
        Ok(())
    })?;
    Ok(Fetched {
        status: reply.status,
        body: Body::new(reply.length, checksum.finalize()),
        start: secrets::redact(&String::from_utf8_lossy(&start)),
        tls: peer.negotiated().map(stored),
    })
}

/// Reads one reply. `see` is given the bytes of each read, and the content among them.
fn read_reply(
    peer: &mut BlockingClient<'_>,
    is_head: bool,
    mut see: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<CompleteReply> {
    let (mut parser, mut start) = (Parser::default(), Vec::<u8>::new());
    loop {
        let (bytes, mut content) = (peer.read()?, Vec::new());
        start.extend(
            bytes
                .iter()
                .take(OtherProtocol::TELLING_BYTES - start.len()),
        );
        if bytes.is_empty() {
            let reply = parser
                .end_of_stream()
                .context("the server closed the connection")?;
            ensure!(!peer.lacks_close_notify(), NO_CLOSE_NOTIFY);
            return Ok(reply);
        }
        let fed = parser.feed(&mut &bytes[..], is_head, |piece| {
            content.extend_from_slice(piece)
        });
        see(&bytes, &content)?;
        match fed {
            Ok(None) => {}
            Ok(Some(reply)) => return Ok(reply),
            Err(fault) => return Err(OtherProtocol::of(&start, fault).into()),
        }
    }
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
