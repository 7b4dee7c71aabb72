//! A server-sent event, as the bytes that every subscriber is sent (HTML standard, section 9.2).

use bytes::Bytes;

use crate::failure::{Failure, UNAVAILABLE};
use crate::framing::chunk;
use crate::limits;

pub(crate) const EVENT_STREAM: &str = "text/event-stream";

/// The failure that a model gives if its events could not reach every subscriber.
pub fn no_events() -> Failure {
    let reason =
        "this model's workers are separate processes, so an event cannot reach every subscriber";
    Failure::new(501, format_args!("{UNAVAILABLE}{reason}"))
}

/// One event, or a comment, framed as a chunk.
#[derive(Clone)]
pub struct ServerEvent(Bytes);

impl ServerEvent {
    /// Each line of `data` becomes a `data:` line, so none can be taken for another field.
    pub(crate) fn new(data: &[u8]) -> Result<Self, Failure> {
        let too_large = || {
            Failure::new(
                413,
                "an event is at most 1 MiB, with `data: ` before each line",
            )
        };
        if data.len() > limits::EVENT {
            return Err(too_large());
        }
        let data = str::from_utf8(data).map_err(|_| Failure::new(400, "an event must be UTF-8"))?;
        let mut text = String::with_capacity(data.len() + 8);
        for line in data.split("\r\n").flat_map(|part| part.split(['\r', '\n'])) {
            text.extend(["data: ", line, "\n"]);
        }
        text.push('\n');
        if text.len() <= limits::EVENT {
            Ok(Self(chunk(text.as_bytes())))
        } else {
            Err(too_large())
        }
    }

    /// A comment line, which clients ignore. It keeps a quiet connection from being taken for dead.
    pub fn heartbeat() -> Self {
        Self(Bytes::from_static(b"3\r\n:\n\n\r\n"))
    }

    /// The bytes to send: framed as a chunk for an HTTP/1.1 client, and bare for an HTTP/1.0 one.
    pub fn bytes(&self, chunked: bool) -> Bytes {
        if chunked {
            return self.0.clone();
        }
        let start = self
            .0
            .iter()
            .position(|&byte| byte == b'\n')
            .map_or(0, |end| end + 1);
        self.0.slice(start..self.0.len() - 2)
    }

    /// The event's length in bytes, with its chunk framing.
    pub fn size(&self) -> usize {
        self.0.len()
    }
}
