//! A response's head, as bytes.

use crate::framing::{Persistence, ReplyMode, put_length};
use crate::handler::{Body, Response};
use crate::headers::Headers;
use crate::output::Output;

/// Writes the head. Returns whether a body of `length` bytes is to follow.
#[inline(always)]
pub(crate) fn put_head(
    out: &mut Output,
    response: &Response,
    length: u64,
    mode: ReplyMode,
    date: &[u8; 29],
) -> bool {
    let has_content = if response.status == 200 && response.headers.is_none() {
        out.put(b"HTTP/1.1 200 OK\r\nServer: ioduel\r\nDate: ");
        out.put(date);
        out.put(b"\r\nContent-Type: ");
        out.put(response.content_type.as_bytes());
        put_length(out, length);
        true
    } else {
        put_fields(out, response, length, mode, date)
    };
    match mode.persistence {
        Persistence::KeepAlive => out.put(b"\r\n\r\n"),
        Persistence::ConfirmKeepAlive => out.put(b"\r\nConnection: keep-alive\r\n\r\n"),
        Persistence::Close => out.put(b"\r\nConnection: close\r\n\r\n"),
    }
    has_content && !mode.head_only && length > 0
}

/// Writes the status line and headers of a response that is not a plain 200, all but `Connection`.
/// Returns whether its status allows content.
#[inline(never)]
fn put_fields(
    out: &mut Output,
    response: &Response,
    length: u64,
    mode: ReplyMode,
    date: &[u8; 29],
) -> bool {
    out.put(b"HTTP/1.1 ");
    out.put(itoa::Buffer::new().format(response.status).as_bytes());
    out.put(b" ");
    out.put(phrase(response.status).as_bytes());
    let none = Headers::default();
    let headers = response.headers.as_deref().unwrap_or(&none);
    if !headers.present.server {
        out.put(b"\r\nServer: ioduel");
    }
    if !headers.present.date {
        out.put(b"\r\nDate: ");
        out.put(date);
    }
    let has_content = !matches!(response.status, 204 | 304);
    if has_content && !headers.present.content_type && !response.content_type.is_empty() {
        out.put(b"\r\nContent-Type: ");
        out.put(response.content_type.as_bytes());
    }
    match response.body {
        _ if !has_content => {}
        Body::Stream(_) | Body::Events if mode.takes_chunks => {
            out.put(b"\r\nTransfer-Encoding: chunked")
        }
        Body::Stream(_) | Body::Events => {}
        Body::HeadOnly(Some(length)) if mode.head_only => put_length(out, length),
        Body::HeadOnly(None) if mode.head_only => {}
        _ => put_length(out, length),
    }
    out.put(headers.lines());
    has_content
}

/// The phrase is optional (RFC 9112, section 4), so only our own statuses have one.
fn phrase(status: u16) -> &'static str {
    match status {
        200 => "OK",
        304 => "Not Modified",
        400 => "Bad Request",
        404 => "Not Found",
        405 => "Method Not Allowed",
        412 => "Precondition Failed",
        413 => "Content Too Large",
        414 => "URI Too Long",
        417 => "Expectation Failed",
        421 => "Misdirected Request",
        431 => "Request Header Fields Too Large",
        500 => "Internal Server Error",
        501 => "Not Implemented",
        502 => "Bad Gateway",
        503 => "Service Unavailable",
        504 => "Gateway Timeout",
        505 => "HTTP Version Not Supported",
        507 => "Insufficient Storage",
        _ => "",
    }
}
