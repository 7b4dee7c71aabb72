//! What a front-end implements.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Deref;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use bytes::Bytes;

use super::Runnable;
use crate::buffers::{Received, SendBuffer};
use crate::files::{FileBuffer, Transfer};
use crate::server::Server;

/// An async runtime, as shared code needs it: its tasks, sockets, timer and files.
///
/// A function that has a default may be left out. A request that needs it is then answered with
/// 501, as unavailable.
///
/// The futures of `connect` and `sleep` may be dropped at any time, and those of reads and writes
/// when their connection closes. Their socket is then shut down, which ends an operation that the
/// runtime does not cancel.
pub trait Runtime: Sized + 'static {
    /// The runtime's listening socket.
    type Listener;
    /// The runtime's connected socket. Dropping it closes the socket.
    type Stream;
    /// The half of a stream that reads.
    type Reader<'a>: Reader;
    /// The half of a stream that writes.
    type Writer<'a>: Writer;
    /// The runtime's handle to an open file, or [`NoFile`].
    type File: File;

    /// Runs `task.run()` to its end in the background. If dropping a task's handle would cancel
    /// it, detach it.
    fn spawn(task: Runnable<Self>);

    /// Takes over a worker's listener, which is nonblocking if the model's family is `Readiness`.
    fn listen(listener: TcpListener, server: &Server) -> io::Result<Self::Listener>;

    /// Accepts one connection.
    async fn accept(listener: &mut Self::Listener) -> io::Result<Self::Stream>;

    /// Opens a connection, for `Ability::Calls`.
    async fn connect(_address: SocketAddr) -> io::Result<Self::Stream> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The stream's two halves, so that a read and a write can be in flight together.
    fn split(stream: &mut Self::Stream) -> (Self::Reader<'_>, Self::Writer<'_>);

    /// Waits on the runtime's timer.
    async fn sleep(duration: Duration);

    /// Lets other tasks' I/O and timers run. It is called when one connection has made 16 reads or
    /// writes without waiting, after a piece of a large file, and before a group commit.
    async fn yield_now() {
        futures_lite::future::yield_now().await;
    }

    /// For a runtime whose wakers work only on their own thread: takes over `socket` as it would a
    /// connection. Other threads then write to that socket in place of waking a task.
    fn adopt_wake_socket(_socket: TcpStream) -> io::Result<Option<Self::Stream>> {
        Ok(None)
    }
}

/// The half of a stream that reads.
pub trait Reader {
    /// One read of up to `most` bytes, made with [`read_when_ready`](crate::front_end::read_when_ready)
    /// or into a [`read_buffer`](crate::front_end::read_buffer). No bytes mean the end of the stream.
    async fn read(&mut self, most: usize) -> io::Result<Received>;
}

/// The half of a stream that writes.
pub trait Writer {
    /// The stream's descriptor, for the calls that every model makes directly, such as `shutdown`.
    fn socket(&self) -> BorrowedFd<'_>;

    /// One write, of as much of the two `out.slices()` as the socket takes. Where the second is not
    /// empty, a vectored write sends a head and its body together.
    async fn write(&mut self, out: SendBuffer) -> (io::Result<usize>, SendBuffer);

    /// For a model that offers `files=sendfile` or `files=splice`: calls [`Transfer::attempt`]
    /// when the socket has room.
    async fn send_file(&mut self, _transfer: &mut Transfer) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// A file, as a runtime reads and writes it.
pub trait File: Sized {
    /// Takes over a file that shared code has opened.
    fn adopt(file: std::fs::File) -> Self;

    /// As [`File::adopt`], for a file that is open with `O_DIRECT`.
    async fn adopt_direct(file: std::fs::File) -> io::Result<Self> {
        Ok(Self::adopt(file))
    }

    /// One read, for `Ability::Files` and `Ability::Blocks`. It returns `buffer`, or one of the
    /// runtime's own. Several reads of one file can be in flight at once.
    async fn read_at(
        &self,
        _offset: u64,
        _buffer: FileBuffer,
    ) -> io::Result<impl Deref<Target = [u8]>> {
        Err::<Vec<u8>, _>(io::ErrorKind::Unsupported.into())
    }

    /// One write, and after it an `fdatasync` if `sync` is set, for `Ability::Log`. Returns the
    /// count of the write.
    async fn write_at(&self, _bytes: Bytes, _offset: u64, _sync: bool) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// The [`Runtime::File`] of a model that has no file I/O of its own.
pub struct NoFile;

impl File for NoFile {
    fn adopt(_: std::fs::File) -> Self {
        Self
    }
}
