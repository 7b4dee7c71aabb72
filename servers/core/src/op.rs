//! What a task asks of its loop, and what the loop answers.
//!
//! A loop calls a task's `poll_op` until that gives `None`, starts each operation, and reports each
//! outcome to `complete`. It polls again after an outcome, and whenever the task's waker is woken.
//! A task has at most one receive, one timer and one other operation in flight, and they may
//! complete in any order.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::ops::Deref;
use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;

use crate::buffers::SendBuffer;
use crate::deadline::Deadline;
use crate::files::Transfer;

/// An operation, for a loop to execute by its own mechanism.
pub(crate) enum Op {
    /// Open the task's socket. Answered by [`Done::Connected`].
    Connect(&'static SocketAddr),
    /// One read of up to `most` bytes. Answered by [`Done::Received`].
    Receive { most: usize },
    /// One write, of as much as the socket takes. Answered by [`Done::Sent`].
    Send(SendBuffer),
    /// The next step of the transfer. Answered by [`Done::FileSent`].
    SendFile(Box<Transfer>),
    /// Shut down writing. Answered by [`Done::ShutDown`].
    Shutdown,
    /// Close the task's file, if it has one, and give it this one. Not answered.
    HoldFile(Option<HeldFile>),
    /// One read from the task's file, which `is_direct` if it is open with `O_DIRECT`. Answered by
    /// [`Done::Read`].
    ReadAt {
        offset: u64,
        length: usize,
        is_direct: bool,
    },
    /// One write to the task's file. Answered by [`Done::Written`].
    WriteAt(Box<FileWrite>),
    /// Start the task's timer, in place of any that is running. Answered by [`Done::Slept`].
    Sleep(Duration),
    /// Stop the task's timer, which is then not answered either.
    CancelSleep,
    /// Let the other tasks run before polling this one again. Not answered.
    Yield,
    /// End the task, and cancel what it has in flight. A task first waits for the outcome of a
    /// shutdown or of an operation on its file, since not every loop can cancel those.
    Close,
}

/// The file that a task's reads and writes go to.
pub(crate) enum HeldFile {
    Own(File),
    /// The data file, which all readers share. A descriptor for each would run out in a burst.
    Data(&'static File),
}

impl Deref for HeldFile {
    type Target = File;

    fn deref(&self) -> &File {
        match self {
            Self::Own(file) => file,
            Self::Data(file) => file,
        }
    }
}

/// One write, followed by an `fdatasync` if `sync` is set.
#[derive(Clone)]
pub(crate) struct FileWrite {
    pub bytes: Bytes,
    pub offset: u64,
    pub sync: bool,
}

/// The outcome of an [`Op`].
pub(crate) enum Done<'a> {
    Connected(io::Result<()>),
    /// No bytes mean the end of the stream. A loop with a multishot receive also reports bytes that
    /// were not asked for, until the task says that it is backlogged.
    Received(io::Result<&'a [u8]>),
    Sent(SendBuffer, io::Result<usize>),
    FileSent(Box<Transfer>, io::Result<()>),
    ShutDown(io::Result<()>),
    /// No bytes mean the end of the file.
    Read(io::Result<&'a [u8]>),
    Written(io::Result<usize>),
    Slept,
}

/// Why a task has a receive in flight.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Expecting {
    /// The task waits for something else, and the receive only shows if the peer leaves meanwhile.
    Nothing,
    /// The task waits for the first byte of a request.
    NewRequest,
    /// The task waits for bytes that the peer owes: the rest of a request, a reply, or a close.
    MoreInput,
}

/// A task that serves no client itself, such as a connection to an upstream or a writer of the log.
pub(crate) trait BackgroundTask: Send {
    /// The next operation to start; `None` until one has completed, or `waker` has been woken.
    fn poll_op(&mut self, waker: &Waker) -> Option<Op>;

    /// Takes the outcome of an operation.
    fn complete(&mut self, _done: Done<'_>) {}

    fn expecting(&self) -> Expecting {
        Expecting::Nothing
    }

    /// Whether the loop should stop reporting bytes that were not asked for.
    fn is_backlogged(&self) -> bool {
        false
    }

    /// Whether, once the send in flight has succeeded in full, the task will do nothing until it
    /// receives something or is woken. A loop may then put off telling it of that success.
    fn only_receives_after_send(&self) -> bool {
        false
    }

    fn deadline(&self) -> Option<&Deadline> {
        None
    }
}

/// Whether an operation failed because the front-end does not implement it.
pub(crate) fn is_unimplemented(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::Unsupported && error.raw_os_error().is_none()
}

/// Counts what a task has done without waiting, so that no task keeps its worker to itself.
#[derive(Default)]
pub(crate) struct TurnBudget {
    receives: u8,
    others: u8,
}

impl TurnBudget {
    const LIMIT: u8 = 16;

    #[inline]
    pub fn spend(&mut self, op: &Op) {
        match op {
            Op::Receive { .. } => self.receives = self.receives.saturating_add(1),
            // Yield after each large piece: otherwise the sender and the reader contend for the
            // socket's lock.
            Op::SendFile(transfer) if transfer.sends_large_pieces() => self.others = Self::LIMIT,
            _ => self.others = self.others.saturating_add(1),
        }
    }

    /// Whether the other tasks should get a turn. Counting receives apart allows as many whole
    /// requests as pieces of one long body or reply.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.receives.max(self.others) >= Self::LIMIT
    }
}
