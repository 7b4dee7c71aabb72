//! What the bare loops share. They serve one small request a read, and have no timeouts.

use std::io;
use std::mem::MaybeUninit;
use std::net::TcpListener;

/// As long as ioduel's own.
static REPLY: &[u8] =
    b"HTTP/1.1 200 OK\r\nServer: bare-1\r\nDate: Thu, 01 Jan 2026 00:00:00 GMT\r\n\
    Content-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!";

pub fn listen() -> io::Result<TcpListener> {
    let listener = TcpListener::bind(crate::address())?;
    rustix::net::listen(&listener, 65_535)?;
    rustix::net::sockopt::set_tcp_nodelay(&listener, true)?;
    Ok(listener)
}

/// `None` unless `input` is one whole request for `/plaintext`.
pub fn reply(input: &[u8]) -> Option<&'static [u8]> {
    let mut headers = [MaybeUninit::uninit(); 64];
    let mut request = httparse::Request::new(&mut []);
    let status = request
        .parse_with_uninit_headers(input, &mut headers)
        .ok()?;
    (status == httparse::Status::Complete(input.len()) && request.path == Some("/plaintext"))
        .then_some(REPLY)
}
