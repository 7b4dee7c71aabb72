//! How a message says where its body ends, and whether its connection stays open.

use bytes::Bytes;

use crate::output::Output;

/// What ends a chunked body.
pub const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

/// How a response must be sent, as decided by its request.
#[derive(Clone, Copy)]
pub(crate) struct ReplyMode {
    /// The request was `HEAD`, so the body is left out.
    pub head_only: bool,
    pub persistence: Persistence,
    /// The client can read a chunked body.
    pub takes_chunks: bool,
}

/// Whether the connection stays open after a response.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Persistence {
    KeepAlive,
    /// An HTTP/1.0 client asked for keep-alive, and closes unless the response confirms it.
    ConfirmKeepAlive,
    Close,
}

#[inline(always)]
pub(crate) fn put_length(out: &mut Output, length: u64) {
    out.put(b"\r\nContent-Length: ");
    out.put(itoa::Buffer::new().format(length).as_bytes());
}

pub(crate) fn chunk(content: &[u8]) -> Bytes {
    [
        format!("{:x}\r\n", content.len()).as_bytes(),
        content,
        b"\r\n",
    ]
    .concat()
    .into()
}
