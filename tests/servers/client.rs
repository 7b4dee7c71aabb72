//! A raw HTTP client that shares no code with the product, and trusts nothing that it reads.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use rustls::{ALL_VERSIONS, ClientConfig, ClientConnection};
use socket2::SockRef;

use crate::secure::{self, Shared, Transport};
use crate::support::{PATIENCE, Server};

pub const HELLO: &[u8] = b"Hello, World!";

pub fn get(path: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n").into_bytes()
}

pub fn post(path: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head = format!("POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

pub fn echo(body: &[u8]) -> Vec<u8> {
    post("/echo", body)
}

#[derive(PartialEq)]
pub struct Reply {
    pub status: u16,
    /// The status line and the headers, but for `Date`.
    pub head: String,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(": "));
        Some(fields.find(|field| field.0.eq_ignore_ascii_case(name))?.1)
    }

    pub fn length(&self) -> usize {
        let length = self.header("Content-Length").expect("a Content-Length");
        length.parse().unwrap()
    }

    #[track_caller]
    pub fn is(&self, body: &[u8]) {
        assert_eq!(self.status, 200, "{self:?}");
        assert!(self.body == body, "wrong body: {self:?}");
    }
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let start = &self.body[..self.body.len().min(100)];
        write!(out, "{:?} {}", self.head, start.escape_ascii())
    }
}

/// Dropping a client resets it: thousands of sockets in TIME_WAIT would use up the ports.
pub struct Client(pub BufReader<Shared>);

impl Client {
    #[track_caller]
    pub fn connect(server: &Server) -> Client {
        static CONFIG: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| secure::config(ALL_VERSIONS));
        Client::over(
            Client::dial(server),
            server.speaks_tls.then(|| secure::begin(&CONFIG)),
        )
    }

    /// Without TLS, whatever the server speaks.
    #[track_caller]
    pub fn plain(server: &Server) -> Client {
        Client::over(Client::dial(server), None)
    }

    #[track_caller]
    pub fn dial(server: &Server) -> TcpStream {
        TcpStream::connect_timeout(&server.address, PATIENCE).unwrap()
    }

    pub fn over(stream: TcpStream, tls: Option<ClientConnection>) -> Client {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        let socket = SockRef::from(&stream);
        socket.set_linger(Some(Duration::ZERO)).unwrap();
        Client(BufReader::with_capacity(
            1024,
            Shared(Transport::new(stream, tls).into()),
        ))
    }

    pub fn stream(&self) -> &Transport {
        &self.0.get_ref().0
    }

    /// Ends with a FIN rather than a reset.
    pub fn close(self) {
        SockRef::from(&self.stream().socket)
            .set_linger(None)
            .unwrap();
    }

    #[track_caller]
    pub fn send(&mut self, bytes: &[u8]) -> &mut Client {
        self.stream().write_all(bytes).unwrap();
        self
    }

    /// As [`Client::send`], but a handshake is only begun, and the bytes follow it.
    pub fn send_ahead(&mut self, bytes: &[u8]) {
        match &self.stream().tls {
            Some(tls) => tls.lock().unwrap().writer().write_all(bytes).unwrap(),
            None => self.stream().write_all(bytes).unwrap(),
        }
        self.stream().flush().unwrap();
    }

    #[track_caller]
    pub fn get(&mut self, path: &str) -> Reply {
        self.send(&get(path)).reply()
    }

    #[track_caller]
    pub fn hello(&mut self) {
        self.get("/plaintext").is(HELLO);
    }

    /// Reads a reply's head, and checks what every head must have.
    #[track_caller]
    pub fn head(&mut self) -> Reply {
        let mut head = String::new();
        let mut dates = 0;
        while !head.ends_with("\r\n\r\n") {
            let mut line = String::new();
            self.0.read_line(&mut line).expect("a reply");
            assert!(line.ends_with("\r\n"), "cut short: {head:?} {line:?}");
            match line.strip_prefix("Date: ") {
                Some(_) => dates += 1,
                None => head += &line,
            }
        }
        assert!(head.starts_with("HTTP/1.1 "), "{head:?}");
        let reply = Reply {
            status: head[9..12].parse().unwrap(),
            head,
            body: Vec::new(),
        };
        let complete = dates == 1 && reply.header("Server").is_some();
        assert!(complete || reply.status == 100, "{reply:?}");
        reply
    }

    #[track_caller]
    pub fn reply(&mut self) -> Reply {
        let mut reply = self.head();
        reply.body = self.read(reply.length());
        reply
    }

    #[track_caller]
    pub fn read(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).expect("the whole body");
        bytes
    }

    /// Expects a FIN next: neither more bytes nor a reset.
    #[track_caller]
    pub fn ends(&mut self) {
        let rest = self.0.fill_buf().expect("the end of the stream");
        assert!(rest.is_empty(), "unasked bytes: {}", rest.escape_ascii());
    }

    /// All that arrives until the server closes or resets the connection.
    #[track_caller]
    pub fn rest(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        }
        bytes
    }

    /// Whether the connection is open with nothing to read.
    pub fn is_silent(&self) -> bool {
        // A session ticket is no reply.
        if let Some(mut tls) = self.stream().tls.as_ref().map(|tls| tls.lock().unwrap()) {
            while matches!(self.peek(), Ok(1..)) {
                tls.read_tls(&mut &self.stream().socket).unwrap();
                if tls.process_new_packets().unwrap().plaintext_bytes_to_read() > 0 {
                    return false;
                }
            }
        }
        self.0.buffer().is_empty() && self.peek() == Err(Errno::AGAIN)
    }

    pub fn was_dropped(&self) -> bool {
        matches!(self.peek(), Ok(0) | Err(Errno::CONNRESET))
    }

    fn peek(&self) -> Result<usize, Errno> {
        let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
        Ok(recv(&self.stream().socket, &mut [0], flags)?.0)
    }
}

/// For a test that plays the server's upstream, and reads the server's calls with a `Client`.
impl Client {
    /// Reads a request's head.
    #[track_caller]
    pub fn request(&mut self) -> String {
        request_head(&mut self.0).expect("a request")
    }

    /// Waits until the server has seen the end of this connection, and has closed its own.
    #[track_caller]
    pub fn is_closed(&mut self) {
        assert_eq!(self.rest(), b"");
    }
}

/// Reads the head of one request, or returns `None` at the end of the stream.
fn request_head(reader: &mut BufReader<impl std::io::Read>) -> Option<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        reader
            .read_line(&mut head)
            .ok()
            .filter(|&count| count > 0)?;
    }
    Some(head)
}
