//! The two ways in which a client's commands reach the kernel.

mod epoll;
mod uring;

use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Instant;

use socket2::Socket;

use super::client::Client;
use super::dial::Dialer;
use super::script::Script;
use super::{Engine, Nanos, nanos};

/// From this much remaining content, the kernel discards it (`MSG_TRUNC`) instead of
/// copying it out. Otherwise the generator would be the limit on large replies.
const BULK: u64 = 16 << 10;
/// The most that one call discards.
const MAX_DISCARD: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Clock {
        Clock(Instant::now())
    }

    #[inline]
    pub fn now(self) -> Nanos {
        nanos(self.0.elapsed())
    }
}

pub trait Wire {
    /// Takes over a connected socket.
    fn adopt(&mut self, id: usize, socket: Socket) -> io::Result<()>;

    /// Carries out the client's commands, waits up to `timeout` for events, and reports
    /// them. Returns whether there was anything to do.
    fn poll(&mut self, client: &mut Client, timeout: Nanos) -> io::Result<bool>;
}

/// Call it on the thread that will poll.
pub fn start(
    engine: Engine,
    connections: usize,
    dialer: Dialer,
    script: Arc<Script>,
    clock: Clock,
) -> io::Result<Box<dyn Wire>> {
    Ok(match engine {
        Engine::Uring => Box::new(uring::Uring::new(connections, dialer, script, clock)?),
        Engine::Epoll => Box::new(epoll::Epoll::new(connections, dialer, script, clock)?),
    })
}

/// Drops up to `count` bytes that have arrived, without copying them.
fn discard(socket: &Socket, count: usize) -> io::Result<usize> {
    // SAFETY: with MSG_TRUNC, TCP writes nothing to the buffer.
    let result = unsafe {
        libc::recv(
            socket.as_raw_fd(),
            std::ptr::null_mut(),
            count,
            libc::MSG_TRUNC,
        )
    };
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
