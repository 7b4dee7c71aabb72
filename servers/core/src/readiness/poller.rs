//! The interface that epoll, poll and select each implement for the readiness loop.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

// The tokens that name what is watched.
pub(super) const LISTENER: usize = 0;
pub(super) const WAKE_SOCKET: usize = 1;
pub(super) const AIO_EVENTS: usize = 2;
/// A connection's token is its key plus this.
pub(super) const FIRST_CONNECTION: usize = 3;

/// What a descriptor is watched for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Interest {
    Nothing,
    Read,
    Write,
    Both,
}

/// One event from a wait. Any event may also mean that there is room to write.
pub(super) struct Readiness {
    pub token: usize,
    /// Errors and hangups count as readable.
    pub readable: bool,
    /// The end of the stream is queued, and no further event will say so.
    pub hung_up: bool,
}

/// One of the kernel's ways to wait until any of many descriptors is ready.
pub(super) trait Poller {
    /// Changes what is waited for on `fd`.
    fn watch(
        &mut self,
        fd: BorrowedFd<'_>,
        token: usize,
        old: Interest,
        new: Interest,
    ) -> io::Result<()>;
    /// Says that a watched descriptor is about to be closed.
    fn forget(&mut self, token: usize);
    /// Waits with a timeout as fine as the kernel takes. It may report a token that is forgotten.
    fn wait(&mut self, timeout: Option<Duration>, ready: &mut Vec<Readiness>) -> io::Result<()>;
}

pub(super) fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: duration.as_secs().try_into().unwrap_or(libc::time_t::MAX),
        tv_nsec: duration.subsec_nanos() as _,
    }
}
