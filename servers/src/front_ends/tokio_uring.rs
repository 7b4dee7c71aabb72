//! `tokio-uring`: every operation goes through the ring, and owns its buffer meanwhile.

use std::borrow::Borrow;
use std::io;
use std::net::SocketAddr;
use std::ops::Deref;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::rc::Rc;
use std::time::Duration;

use ioduel_servers_core::front_end::{
    Bytes, File, FileBuffer, Reader, Received, Runnable, Runtime, SendBuffer, Server, Tuning,
    Worker, Writer, read_buffer, run_worker, tune,
};
use tokio_uring::buf::{BoundedBuf, IoBuf};
use tokio_uring::fs;
use tokio_uring::net::{TcpListener, TcpStream};

pub(crate) fn start(worker: Worker) -> io::Result<()> {
    let tuning = Tuning::new(worker.server)?;
    let mut builder = tokio_uring::builder();
    builder.uring_builder(&tune!(tokio_uring::uring_builder(), tuning));
    if let Some((submissions, _)) = tuning.entries {
        builder.entries(submissions);
    }
    tokio_uring::Runtime::new(&builder)?
        .block_on(run_worker::<TokioUring>(worker, tuning.settings()))
}

/// tokio-uring as a [`Runtime`].
struct TokioUring;

impl Runtime for TokioUring {
    type Listener = TcpListener;
    type Stream = TcpStream;
    type Reader<'a> = Half<'a>;
    type Writer<'a> = Half<'a>;
    type File = TokioUringFile;

    fn spawn(task: Runnable<Self>) {
        tokio_uring::spawn(task.run());
    }

    fn listen(listener: std::net::TcpListener, _: &Server) -> io::Result<TcpListener> {
        Ok(TcpListener::from_std(listener))
    }

    async fn accept(listener: &mut TcpListener) -> io::Result<TcpStream> {
        Ok(listener.accept().await?.0)
    }

    async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
        TcpStream::connect(address).await
    }

    fn split(stream: &mut TcpStream) -> (Self::Reader<'_>, Self::Writer<'_>) {
        (Half(stream), Half(stream))
    }

    async fn sleep(duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    /// Every operation waits for the ring, so the others have had their turn.
    async fn yield_now() {}
}

/// The half of a stream that reads, or the half that writes.
struct Half<'a>(&'a TcpStream);

impl Reader for Half<'_> {
    async fn read(&mut self, most: usize) -> io::Result<Received> {
        let (count, buffer) = self.0.read(read_buffer(most)).await;
        count.map(|_| buffer.into())
    }
}

impl Writer for Half<'_> {
    fn socket(&self) -> BorrowedFd<'_> {
        // SAFETY: the stream keeps its socket open.
        unsafe { BorrowedFd::borrow_raw(self.0.as_raw_fd()) }
    }

    async fn write(&mut self, out: SendBuffer) -> (io::Result<usize>, SendBuffer) {
        if out.slices()[1].is_empty() {
            let (count, Slice(out, _)) = self.0.write(Slice(out, 0)).submit().await;
            return (count, out);
        }
        let out = Rc::new(out);
        let both = vec![Slice(Rc::clone(&out), 0), Slice(Rc::clone(&out), 1)];
        let count = self.0.writev(both).await.0;
        (
            count,
            Rc::into_inner(out).expect("the write has given both slices back"),
        )
    }
}

/// A file that tokio-uring reads and writes through its ring.
struct TokioUringFile(fs::File);

impl File for TokioUringFile {
    fn adopt(file: std::fs::File) -> Self {
        Self(fs::File::from_std(file))
    }

    async fn read_at(
        &self,
        offset: u64,
        buffer: FileBuffer,
    ) -> io::Result<impl Deref<Target = [u8]>> {
        let (bytes, room) = buffer.into_vec();
        let (count, filled) = self.0.read_at(bytes.slice(room), offset).await;
        count.map(|_| FileBuffer::from(filled.into_inner()))
    }

    /// tokio-uring cannot link two operations, so the sync is submitted once the write has completed.
    async fn write_at(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        let count = self.0.write_at(bytes, offset).submit().await.0?;
        if sync {
            self.0.sync_data().await?;
        }
        Ok(count)
    }
}

/// One of an output's two slices.
struct Slice<T>(T, usize);

// SAFETY: the bytes are on the heap, and nothing can change the output while this holds it.
unsafe impl<T: Borrow<SendBuffer> + Unpin + 'static> IoBuf for Slice<T> {
    fn stable_ptr(&self) -> *const u8 {
        self.0.borrow().slices()[self.1].as_ptr()
    }

    fn bytes_init(&self) -> usize {
        self.0.borrow().slices()[self.1].len()
    }

    fn bytes_total(&self) -> usize {
        IoBuf::bytes_init(self)
    }
}
