//! A response's head, as bytes.

use crate::handler::Response;
use crate::output::Output;

/// What the request decided about its response.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub head_only: bool,
    pub persistence: Persistence,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Persistence {
    KeepAlive,
    /// An HTTP/1.0 client asked, and closes unless it is told yes.
    ConfirmKeepAlive,
    Close,
}

/// Writes the head. Returns whether a body of `length` bytes is to follow.
#[inline(always)]
pub(crate) fn put_head(
    out: &mut Output,
    response: &Response,
    length: u64,
    terms: Terms,
    date: &[u8; 29],
) -> bool {
    if response.status == 200 {
        out.put(b"HTTP/1.1 200 OK\r\nServer: ioduel\r\nDate: ");
    } else {
        let (status, phrase) = (response.status, phrase(response.status));
        out.put(format!("HTTP/1.1 {status} {phrase}\r\nServer: ioduel\r\nDate: ").as_bytes());
    }
    out.put(date);
    let has_content = !matches!(response.status, 204 | 304);
    if has_content {
        out.put(b"\r\nContent-Type: ");
        out.put(response.content_type.as_bytes());
        out.put(b"\r\nContent-Length: ");
        out.put(itoa::Buffer::new().format(length).as_bytes());
    }
    if let Some(methods) = response.allow {
        out.put(b"\r\nAllow: ");
        out.put(methods.as_bytes());
    }
    match terms.persistence {
        Persistence::KeepAlive => out.put(b"\r\n\r\n"),
        Persistence::ConfirmKeepAlive => out.put(b"\r\nConnection: keep-alive\r\n\r\n"),
        Persistence::Close => out.put(b"\r\nConnection: close\r\n\r\n"),
    }
    has_content && !terms.head_only && length > 0
}

/// The phrase is optional (RFC 9112, section 4), so only our own statuses have one.
fn phrase(status: u16) -> &'static str {
    match status {
        304 => "Not Modified",
        400 => "Bad Request",
        404 => "Not Found",
        405 => "Method Not Allowed",
        412 => "Precondition Failed",
        413 => "Content Too Large",
        414 => "URI Too Long",
        417 => "Expectation Failed",
        431 => "Request Header Fields Too Large",
        500 => "Internal Server Error",
        501 => "Not Implemented",
        503 => "Service Unavailable",
        505 => "HTTP Version Not Supported",
        _ => "",
    }
}
