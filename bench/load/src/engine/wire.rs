//! What both engines offer, and what they share.

use std::io;
use std::os::fd::AsRawFd;
use std::time::Instant;

use socket2::Socket;

use crate::client::Client;
use crate::time::{Nanos, nanos};

/// From this much remaining content, the kernel discards it (`MSG_TRUNC`) instead of
/// copying it out. Otherwise the generator would be the limit on large replies.
pub(super) const BULK: u64 = 16 << 10;
/// The most that one call discards.
pub(super) const MAX_DISCARD: u64 = 1 << 30;

/// A monotonic clock that counts nanoseconds from a generator's start.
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

/// The I/O side of a load thread, on epoll or on io_uring. It owns the sockets.
pub trait IoEngine {
    /// Takes over a connected socket.
    fn adopt(&mut self, id: usize, socket: Socket) -> io::Result<()>;

    /// Carries out the client's commands, waits up to `timeout` for events, and reports
    /// them. Returns whether there was anything to do.
    fn poll(&mut self, client: &mut Client, timeout: Nanos) -> io::Result<bool>;
}

/// Drops up to `count` bytes that have arrived, without copying them.
pub(super) fn discard(socket: &Socket, count: usize) -> io::Result<usize> {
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
