//! An upstream that a test plays by hand.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};

use crate::client::{Client, get};
use crate::daemon::unused_address;
use crate::model::Model;
use crate::support::{Server, wait_until};

pub struct Upstream {
    pub address: SocketAddr,
    pub listener: TcpListener,
}

/// A server, the upstream that its routes call, and a client of the server.
pub fn proxy(model: &Model, args: &[&str]) -> (Server, Upstream, Client) {
    let upstream = Upstream::at(unused_address());
    let address = upstream.address.to_string();
    let server = model.start(&[&["--upstream", &address], args].concat());
    let mut client = Client::connect(&server);
    client.hello();
    (server, upstream, client)
}

pub fn ok(body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

impl Upstream {
    pub fn at(address: SocketAddr) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { address, listener }
    }

    /// The next connection from the server.
    #[track_caller]
    pub fn accept(&self) -> Client {
        let mut accepted = None;
        wait_until("the server calls", || {
            accepted = self.listener.accept().ok();
            accepted.is_some()
        });
        Client::over(accepted.unwrap().0, None)
    }

    pub fn has_no_caller(&self) -> bool {
        (self.listener.accept()).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Takes a call through a new connection, which is in the server's pool afterwards.
    #[track_caller]
    pub fn pooled(&self, client: &mut Client) -> Client {
        client.send(&get("/proxy/first"));
        let mut link = self.accept();
        assert!(link.request().starts_with("GET /first "));
        link.send(&ok(b"first"));
        client.reply().is(b"first");
        link
    }
}

/// A close alone could come late: a child that another test is forking holds the socket too.
impl Drop for Upstream {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Read);
    }
}
