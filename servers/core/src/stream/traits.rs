//! What a front-end implements.

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use bytes::Bytes;

use crate::buffers::Out;
use crate::files::Transfer;

/// The reading side of a socket.
pub trait Reader {
    /// One read of up to `most` bytes. If it succeeds, it lends them to `consume`, so that the
    /// runtime may choose where they lie. No bytes are the end of the stream.
    async fn read(&mut self, most: usize, consume: impl FnOnce(&[u8])) -> io::Result<()>;
}

/// The writing side of a socket.
pub trait Writer {
    /// One write, of as much of the two `out.slices()` as the socket takes. Where the second is not
    /// empty, a vectored write sends a head and its body together.
    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out);
}

/// A connected socket, and the timer of its runtime. Dropping it closes the socket.
///
/// Every read and write is awaited to its end: a timeout shuts the socket down, and so fails it.
pub trait Stream: Reader + Writer {
    /// The runtime's handle to an open file, or [`NoFile`].
    type File: File;

    /// The socket. It must stay open, and the same, for as long as the stream lives.
    fn socket(&self) -> BorrowedFd<'_>;

    /// Waits on the runtime's timer. The future may be dropped before its end.
    async fn sleep(duration: Duration);

    /// Lets other connections' I/O and timers run. It is called when one connection has made 16
    /// reads or writes without waiting, or has sent a piece of a large file.
    async fn yield_now() {
        futures_lite::future::yield_now().await;
    }

    /// For a model that offers `files=sendfile` or `files=splice`: calls [`Transfer::attempt`]
    /// when the socket has room.
    async fn send_file(&mut self, _transfer: &mut Transfer) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// A stream that can call other servers.
pub trait Connect: Stream + Sized {
    /// The half that reads.
    type Reader: Reader;
    /// The half that writes.
    type Writer: Writer;

    /// Opens a connection. The future is dropped if that takes too long.
    async fn connect(address: SocketAddr) -> io::Result<Self>;

    /// Lets a read and a write be in flight together. The socket stays open until both halves drop.
    fn split(self) -> (Self::Reader, Self::Writer);
}

/// A file, as a runtime reads and writes it.
pub trait File {
    /// Hands a file that shared code has opened to the runtime.
    fn adopt(file: std::fs::File) -> Self;

    /// As [`Reader::read`], of up to `length` bytes.
    async fn read(&self, offset: u64, length: usize, consume: impl FnOnce(&[u8]))
    -> io::Result<()>;

    /// One write, and after it an `fdatasync` if `sync` is set. Returns the count of the write.
    async fn write(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize>;
}

/// The [`Stream::File`] of a model that has no file I/O of its own.
pub struct NoFile;

impl File for NoFile {
    fn adopt(_: std::fs::File) -> Self {
        Self
    }

    async fn read(&self, _: u64, _: usize, _: impl FnOnce(&[u8])) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    async fn write(&self, _: Bytes, _: u64, _: bool) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
