//! A loopback server that does whatever a test tells it to, with a thread per connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use socket2::{Domain, SockRef, Socket, Type};

pub const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// Each request so far, head and body, and when it arrived.
type Log = Arc<Mutex<Vec<(Instant, String)>>>;

pub struct Mock {
    pub address: SocketAddr,
    pub url: String,
    listener: TcpListener,
    log: Log,
}

pub struct Peer {
    /// Connections are numbered from 0 as they are accepted.
    pub number: usize,
    pub stream: BufReader<TcpStream>,
    log: Log,
}

impl Mock {
    /// The connection closes when `serve` returns.
    pub fn new(serve: impl Fn(&mut Peer) -> io::Result<()> + Send + Sync + 'static) -> Mock {
        Mock::on(TcpListener::bind("127.0.0.1:0").unwrap(), serve)
    }

    /// Gives the same reply to every request.
    pub fn replying(reply: impl Into<String>) -> Mock {
        let reply = reply.into();
        Mock::new(move |peer| peer.answer_all(&reply))
    }

    pub fn on(
        listener: TcpListener,
        serve: impl Fn(&mut Peer) -> io::Result<()> + Send + Sync + 'static,
    ) -> Mock {
        SockRef::from(&listener).listen(4096).unwrap();
        let address = listener.local_addr().unwrap();
        let mock = Mock {
            address,
            url: format!("http://{address}/"),
            listener: listener.try_clone().unwrap(),
            log: Log::default(),
        };
        let (log, serve) = (mock.log.clone(), Arc::new(serve));
        thread::spawn(move || {
            for (number, stream) in listener.incoming().map_while(Result::ok).enumerate() {
                let _ = stream.set_nodelay(true);
                let mut peer = Peer {
                    number,
                    stream: BufReader::new(stream),
                    log: log.clone(),
                };
                let serve = serve.clone();
                thread::spawn(move || serve(&mut peer));
            }
        });
        mock
    }

    pub fn requests(&self) -> Vec<String> {
        self.log
            .lock()
            .unwrap()
            .iter()
            .map(|(_, text)| text.clone())
            .collect()
    }

    pub fn arrivals(&self) -> Vec<Instant> {
        self.log
            .lock()
            .unwrap()
            .iter()
            .map(|&(time, _)| time)
            .collect()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        // Ends the blocked accept.
        let _ = SockRef::from(&self.listener).shutdown(Shutdown::Both);
    }
}

impl Peer {
    /// Reads one request, and gives its number among all that the mock has had, from 1.
    pub fn request(&mut self) -> io::Result<usize> {
        let mut text = String::new();
        let chunked = |text: &str| text.contains("chunked");
        while !text.ends_with(if chunked(&text) {
            "\n0\r\n\r\n"
        } else {
            "\r\n\r\n"
        }) {
            if self.stream.read_line(&mut text)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let length = text
            .lines()
            .find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        self.stream
            .by_ref()
            .take(length.unwrap_or(0))
            .read_to_string(&mut text)?;
        let mut log = self.log.lock().unwrap();
        log.push((Instant::now(), text));
        Ok(log.len())
    }

    /// Reads one request, and gives its head and body.
    pub fn request_text(&mut self) -> io::Result<String> {
        let number = self.request()?;
        Ok(self.log.lock().unwrap()[number - 1].1.clone())
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes.as_ref())
    }

    pub fn answer(&mut self, reply: &str) -> io::Result<()> {
        self.request()?;
        self.send(reply)
    }

    pub fn answer_all(&mut self, reply: &str) -> io::Result<()> {
        loop {
            self.answer(reply)?;
        }
    }

    /// Reads, and says nothing, until the client closes.
    pub fn ignore(&mut self) -> io::Result<()> {
        io::copy(&mut self.stream, &mut io::sink()).map(drop)
    }

    /// Makes the close a reset.
    pub fn reset(&mut self) -> io::Result<()> {
        SockRef::from(self.stream.get_ref()).set_linger(Some(Duration::ZERO))
    }
}

pub fn sleep(millis: u64) {
    thread::sleep(Duration::from_millis(millis));
}

/// A port that is ours for as long as the socket lives, and refuses connections.
pub fn refusing() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket
        .bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())
        .unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}
