//! What a session asks of its loop, and what the loop answers.

use std::fs::File;
use std::io;
use std::time::Duration;

use crate::buffers::Out;
use crate::files::Transfer;

const LONG_STREAK: u8 = 16;

/// An operation, for a loop to execute by its own mechanism.
pub(crate) enum Op {
    /// Answered by [`Done::Received`].
    Receive { most: usize },
    /// One write, of as much as the socket takes. Answered by [`Done::Sent`].
    Send(Out),
    /// Answered by [`Done::Slept`].
    Sleep(Duration),
    /// Poll again when what [`Session::awaited`](super::Session::awaited) says has come. Not answered.
    Wait,
    /// Close the file that is held, if any, and hold this one. Not answered.
    HoldFile(Option<File>),
    /// Read from the file that is held. Answered by [`Done::FileRead`].
    ReadFile { offset: u64, length: usize },
    /// One step of it. Answered by [`Done::FileSent`].
    SendFile(Box<Transfer>),
    /// Shut down writing. Answered by [`Done::ShutDown`].
    Shutdown,
    /// Drop the session, then close the socket. Only a receive can still be in flight.
    Close,
}

/// The outcome of an [`Op`].
pub(crate) enum Done<'a> {
    /// No bytes are the end of the stream.
    Received(io::Result<&'a [u8]>),
    Sent(Out, io::Result<usize>),
    Slept,
    /// No bytes are the end of the file.
    FileRead(io::Result<&'a [u8]>),
    FileSent(Box<Transfer>, io::Result<()>),
    ShutDown(io::Result<()>),
}

/// What a loop has executed for one session without waiting.
#[derive(Default)]
pub(crate) struct Streak {
    receives: u8,
    others: u8,
}

impl Streak {
    #[inline]
    pub fn count(&mut self, op: &Op) {
        match op {
            Op::Receive { .. } => self.receives += 1,
            // Or this core and the reader's would fight over one socket's lock.
            Op::SendFile(transfer) if transfer.is_large() => self.others = LONG_STREAK,
            _ => self.others += 1,
        }
    }

    /// Whether the other connections should get a turn. Counting receives apart allows as many
    /// whole requests as pieces of one long body or reply.
    #[inline]
    pub fn is_long(&self) -> bool {
        self.receives.max(self.others) >= LONG_STREAK
    }
}
