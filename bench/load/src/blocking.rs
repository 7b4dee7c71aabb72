//! A blocking client connection, with or without TLS, for exchanges that are not timed.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ioduel_tls::{Channel, Connector, Negotiated};

pub const HUNG_UP: &str = "the server hung up in the TLS handshake; for plain HTTP, use http://";

pub const NO_CLOSE_NOTIFY: &str = "a reply with no length ended without TLS's close_notify, so it may have been cut \
    short; have the server send Content-Length, chunks or close_notify";

/// A connection on which each read and write blocks until it is done or the deadline passes.
pub struct BlockingClient<'a> {
    stream: &'a TcpStream,
    channel: Option<Channel>,
    deadline: Instant,
    /// Whether the server has sent TLS's `close_notify`.
    has_closed: bool,
}

/// The error of a blocking read or write whose deadline has passed.
#[derive(Debug)]
pub struct TimedOut;

impl std::fmt::Display for TimedOut {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("timed out")
    }
}

impl<'a> BlockingClient<'a> {
    /// Makes the handshake, if there is a `connector`.
    pub fn new(
        stream: &'a TcpStream,
        connector: Option<&Connector>,
        deadline: Instant,
    ) -> Result<Self> {
        let mut this = Self {
            stream,
            channel: connector.map(Connector::connect).transpose()?,
            deadline,
            has_closed: false,
        };
        while this.channel.as_ref().is_some_and(Channel::is_handshaking) {
            this.write(&[])?;
            ensure!(
                this.read_wire(&mut Vec::new())? && !this.has_closed,
                HUNG_UP
            );
        }
        this.write(&[])?;
        Ok(this)
    }

    pub fn negotiated(&self) -> Option<Negotiated> {
        self.channel.as_ref()?.negotiated()
    }

    /// Sends `plain`. A socket error is left for the next read to find, since the server may have
    /// replied before it closed.
    pub fn write(&mut self, plain: &[u8]) -> Result<()> {
        let mut sealed = Vec::new();
        let mut plain = plain;
        if let Some(channel) = &mut self.channel {
            while !plain.is_empty() {
                plain = &plain[channel.send([plain, &[]])..];
            }
            channel.flush(|bytes| sealed.extend_from_slice(bytes));
            plain = &sealed;
        }
        while !plain.is_empty() {
            self.stream.set_write_timeout(self.time_left()?)?;
            match self.stream.write(plain) {
                Ok(count) => plain = &plain[count..],
                Err(error) if is_passing(&error) => {}
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// The next bytes, or none at the end of the stream.
    pub fn read(&mut self) -> Result<Vec<u8>> {
        let mut plain = Vec::new();
        while plain.is_empty() && !self.has_closed {
            if !self.read_wire(&mut plain)? {
                break;
            }
        }
        Ok(plain)
    }

    /// After the end of the stream: whether it was TLS that ended without `close_notify`.
    pub fn lacks_close_notify(&self) -> bool {
        self.channel.is_some() && !self.has_closed
    }

    /// Reads the socket once, and adds any plain text to `plain`. Returns whether the socket is
    /// still open.
    fn read_wire(&mut self, plain: &mut Vec<u8>) -> Result<bool> {
        let mut buffer = [0; 16 << 10];
        self.stream.set_read_timeout(self.time_left()?)?;
        let bytes = match self.stream.read(&mut buffer) {
            Ok(0) => return Ok(false),
            Err(error) if is_passing(&error) => return Ok(true),
            count => &buffer[..count?],
        };
        match &mut self.channel {
            Some(channel) => {
                self.has_closed = channel.receive(bytes, |chunk| plain.extend(chunk))?
            }
            None => plain.extend(bytes),
        }
        Ok(true)
    }

    fn time_left(&self) -> Result<Option<Duration>> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        (!left.is_zero()).then_some(Some(left)).context(TimedOut)
    }
}

fn is_passing(error: &io::Error) -> bool {
    [ErrorKind::WouldBlock, ErrorKind::Interrupted].contains(&error.kind())
}
