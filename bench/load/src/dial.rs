//! Making sockets, and connecting many of them before the clock starts.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::{SockAddr, Socket, Type};

use super::{Nanos, SECOND, Spec, nanos};

/// How many loopback source addresses to rotate through. Each has its own range of ports.
const SOURCES: u32 = 1016;
/// Connections opened at once, and the pause before the next lot: the kernel completes a
/// handshake without the server, so nothing else keeps its listen queue from overflowing.
pub const BATCH: usize = 64;
const PAUSE: Duration = Duration::from_millis(1);
/// How long to wait for a connection: enough for a dropped SYN to be sent again after one second.
pub const PATIENCE: Duration = Duration::from_millis(1300);

/// Makes and connects sockets to the server, from several source addresses if asked to.
pub struct Dialer {
    pub address: SockAddr,
    source_block: Option<u8>,
    made: u32,
    /// Whether to set `TCP_NODELAY`. Nagle's algorithm never holds back a lone small write, so a
    /// connection for one request without a body saves that system call.
    no_delay: bool,
}

impl Dialer {
    pub fn new(spec: &Spec) -> Dialer {
        let loopback = spec.address.is_ipv4() && spec.address.ip().is_loopback();
        Dialer {
            address: spec.address.into(),
            source_block: spec.source_block.filter(|_| loopback),
            made: 0,
            no_delay: !spec.connects_per_request()
                || spec
                    .mixes()
                    .flatten()
                    .any(|request| !request.body.is_empty()),
        }
    }

    /// A non-blocking socket, ready to connect.
    pub fn socket(&mut self) -> io::Result<Socket> {
        let socket = Socket::new(self.address.domain(), Type::STREAM.nonblocking(), None)?;
        if self.no_delay {
            socket.set_tcp_nodelay(true)?;
        }
        if let Some(block) = self.source_block {
            self.made = (self.made + 1) % SOURCES;
            let (high, low) = (self.made / 254, self.made % 254 + 1);
            let source = Ipv4Addr::new(127, block, high as u8, low as u8);
            leave_port_to_connect(&socket)?;
            socket.bind(&SocketAddr::from((source, 0)).into())?;
        }
        Ok(socket)
    }

    /// A socket whose handshake has begun.
    pub fn dial(&mut self) -> io::Result<Socket> {
        let socket = self.socket()?;
        self.begin(&socket)?;
        Ok(socket)
    }

    fn begin(&self, socket: &Socket) -> io::Result<()> {
        match socket.connect(&self.address) {
            Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => Ok(()),
            result => result,
        }
    }

    /// Connects up to [`BATCH`] sockets, and returns those that made it in time.
    pub fn connect(&self, mut waiting: Vec<Socket>) -> io::Result<Vec<Socket>> {
        waiting.iter().try_for_each(|socket| self.begin(socket))?;
        thread::sleep(PAUSE);
        let mut connected = Vec::new();
        let mut deadline = Instant::now() + PATIENCE;
        while !waiting.is_empty() && Instant::now() < deadline {
            let timeout = deadline.saturating_duration_since(Instant::now());
            let mut ready = ready(&waiting, PollFlags::OUT, timeout)?.into_iter();
            for socket in waiting.extract_if(.., |_| ready.next() == Some(true)) {
                match socket.take_error()? {
                    // The server was there and hung up. That is for the run to count.
                    Some(error)
                        if ![ErrorKind::ConnectionReset, ErrorKind::BrokenPipe]
                            .contains(&error.kind()) =>
                    {
                        return Err(error);
                    }
                    _ => connected.push(socket),
                }
                deadline = Instant::now() + PATIENCE;
            }
        }
        Ok(connected)
    }
}

/// For each socket, whether it has one of `events` or has failed.
pub fn ready(sockets: &[Socket], events: PollFlags, timeout: Duration) -> io::Result<Vec<bool>> {
    let mut fds: Vec<_> = sockets
        .iter()
        .map(|socket| PollFd::new(socket, events))
        .collect();
    rustix::io::retry_on_intr(|| poll(&mut fds, Some(&timespec(nanos(timeout)))))?;
    Ok(fds.iter().map(|fd| !fd.revents().is_empty()).collect())
}

pub fn timespec(time: Nanos) -> Timespec {
    Timespec {
        tv_sec: (time / SECOND) as _,
        tv_nsec: (time % SECOND) as _,
    }
}

/// Sets `IP_BIND_ADDRESS_NO_PORT`. Without it, `bind` searches for a port that is free towards
/// every destination.
fn leave_port_to_connect(socket: &Socket) -> io::Result<()> {
    let (fd, option, on) = (socket.as_raw_fd(), libc::IP_BIND_ADDRESS_NO_PORT, &1i32);
    // SAFETY: the option's value is one int, which outlives the call.
    match unsafe {
        libc::setsockopt(
            fd,
            libc::IPPROTO_IP,
            option,
            std::ptr::from_ref(on).cast(),
            4,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
