//! What the state machine and its caller say to each other.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::handler::Handler;
use crate::memory::MemoryBudget;

/// The outcome of the last [`Step`].
#[derive(Debug)]
pub enum Event<'a> {
    /// Bytes from the peer.
    Data(&'a [u8]),
    /// The peer will send no more.
    Eof,
    /// The output has been sent, or the wait is over.
    Resume,
    /// The file's size.
    Opened(io::Result<u64>),
    /// The bytes that were read; none at the end of the file.
    FileData(io::Result<&'a [u8]>),
    /// In place of a file's first bytes: the caller will send all of it, after the output.
    FileBypassed,
}

/// What the caller does next, once it has sent the output.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// Read; report [`Event::Data`] or [`Event::Eof`].
    Read,
    /// Report [`Event::Resume`]: there is more to send.
    Resume,
    /// Wait, then report [`Event::Resume`].
    Sleep(Duration),
    /// Call [`Protocol::poll_handler`](super::Protocol::poll_handler) until it is ready, then
    /// report [`Event::Resume`].
    AwaitHandler,
    /// Send the events that are published from now on, and report nothing more.
    Subscribe {
        /// Whether the client takes them as chunks.
        chunked: bool,
    },
    /// Open this file under the root; report [`Event::Opened`]. The output may wait.
    Open(PathBuf),
    /// Read from the open file; report [`Event::FileData`]. The output may wait.
    ReadFile {
        /// Where to start.
        offset: u64,
        /// The most to read.
        length: usize,
    },
    /// End the connection, and report nothing more.
    End(Ending),
}

/// Why a connection ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The client marked a request as its last, and no byte has followed it.
    AsAsked,
    /// The last reply is complete, but the client may still be sending.
    Early,
    /// The client hung up between requests.
    HungUp,
    /// The client hung up in the middle of a request.
    CutShort,
    /// A request was malformed or past a limit, and the reply says so.
    Refused,
    /// A request's body did not fit into `--upload-memory`, and the reply says so.
    OutOfMemory,
    /// A file ended before the length that its reply promised.
    FileShrank,
    /// Reading a file failed after its reply had begun.
    FileUnreadable,
}

/// What a read is waiting for, and so which timeout applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Waiting {
    /// The first byte of a request.
    Request,
    /// The rest of a request's head.
    RestOfHead,
    /// The rest of a request's body.
    Body,
}

/// What the caller brings to each event.
pub struct Context<'a> {
    /// The application.
    pub handler: &'a dyn Handler,
    /// The time, as the `Date` header spells it.
    pub date: &'a [u8; 29],
    /// The memory that unfinished request bodies share.
    pub uploads: &'static MemoryBudget,
    /// The server is stopping: the next reply is the connection's last.
    pub draining: bool,
    /// Whether every subscriber can be reached.
    pub has_events: bool,
    /// Whether the connection has TLS.
    pub is_secure: bool,
}
