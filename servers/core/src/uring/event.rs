//! What the ring's completions mean to the loop.

use std::io;
use std::os::fd::OwnedFd;

use crate::files::FileBuffer;
use crate::op::Done;

/// A connected socket: a descriptor, or an index of the direct table. It stays open until the ring
/// is asked to close it.
pub(super) struct Socket(pub i32);

/// A buffer of a task's own that the kernel fills, as opposed to one of the ring's provided buffers.
pub(super) type OwnBuffer = Box<Vec<u8>>;

/// One completion. `more` says that its multishot request goes on.
pub(super) enum Event<'a> {
    Accepted {
        socket: io::Result<Socket>,
        more: bool,
    },
    /// The socket through which other threads wake the loop is readable.
    Readable,
    Connected(io::Result<Socket>),
    /// A socket has connected, and must still be made a direct descriptor.
    ConnectedUnregistered(OwnedFd),
    Received {
        bytes: io::Result<&'a [u8]>,
        more: bool,
    },
    ReceivedInto(OwnBuffer),
    Read(io::Result<Box<FileBuffer>>),
    Written(io::Result<usize>),
    Synced(io::Result<()>),
    /// A send or a shutdown has ended, and its outcome goes to the task as it is.
    Done(Done<'a>),
    /// A cancel did not find its request: that had ended, or the kernel was just retrying it.
    CancelMissed,
}
