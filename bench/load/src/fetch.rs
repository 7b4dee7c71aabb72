//! One blocking request, read by the same parser as the load.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use ioduel_results::Body;

use super::Request;
use super::recorder::Failure;
use super::reply::Parser;

const KEPT_BYTES: usize = 200;

/// Connects, asks once, and closes, all within `timeout`. Gives the status and the body.
pub fn fetch(
    address: SocketAddr,
    host: &str,
    request: &Request,
    timeout: Duration,
) -> Result<(u16, Body)> {
    request.check(host)?;
    let deadline = Instant::now() + timeout;
    let stream = TcpStream::connect_timeout(&address, timeout)
        .with_context(|| format!("cannot connect to {address}"))?;
    stream.set_nodelay(true)?;
    exchange(
        &stream,
        &request.encode(host, false),
        request.is_head(),
        deadline,
    )
    .with_context(|| format!("no reply to {} {}", request.method, request.path))
}

/// Sends a request on a blocking stream and reads its reply.
pub(super) fn exchange(
    mut stream: &TcpStream,
    mut request: &[u8],
    is_head: bool,
    deadline: Instant,
) -> Result<(u16, Body)> {
    let left = || {
        let left = deadline.saturating_duration_since(Instant::now());
        (!left.is_zero()).then_some(Some(left)).context("timed out")
    };
    let again =
        |error: &io::Error| [ErrorKind::WouldBlock, ErrorKind::Interrupted].contains(&error.kind());
    while !request.is_empty() {
        stream.set_write_timeout(left()?)?;
        match stream.write(request) {
            Ok(count) => request = &request[count..],
            Err(error) if again(&error) => {}
            // The server may have replied before it hung up.
            Err(_) => break,
        }
    }
    let (mut parser, mut checksum) = (Parser::default(), crc32fast::Hasher::new());
    let (mut buffer, mut start) = ([0; 16 << 10], Vec::<u8>::new());
    let reply = loop {
        stream.set_read_timeout(left()?)?;
        let mut bytes = match stream.read(&mut buffer) {
            Ok(0) => {
                break parser
                    .end_of_stream()
                    .context("the server closed the connection")?;
            }
            Ok(count) => &buffer[..count],
            Err(error) if again(&error) => continue,
            Err(error) => return Err(error.into()),
        };
        let fed = parser.feed(&mut bytes, is_head, |content| {
            checksum.update(content);
            start.extend(content.iter().take(KEPT_BYTES - start.len()));
        });
        if let Some(reply) =
            fed.map_err(|fault| anyhow!("what came is {}", Failure::from(fault).0))?
        {
            break reply;
        }
    };
    let body = Body {
        length: reply.length,
        checksum: checksum.finalize(),
        start: String::from_utf8_lossy(&start).into_owned(),
    };
    Ok((reply.status, body))
}
