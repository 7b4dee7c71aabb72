//! `glommio`: the ring says when, then plain system calls.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::ops::Deref;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd};
use std::pin::Pin;
use std::time::Duration;

use futures_lite::{AsyncRead, AsyncWrite};
use glommio::LocalExecutorBuilder;
use glommio::io::{BufferedFile, DmaFile};
use glommio::net::{TcpListener, TcpStream};
use ioduel_servers_core::front_end::{
    Bytes, File, FileBuffer, Reader, Received, Runnable, Runtime, SendBuffer, Server, Settings,
    Tuning, Worker, Writer, read_when_ready, run_worker,
};
use socket2::SockRef;

use super::glommio_nudge::nudged;

pub(crate) fn start(worker: Worker) -> io::Result<()> {
    let (mut builder, mut settings) = (LocalExecutorBuilder::default(), Settings::default());
    if let Some((_, completions)) = Tuning::new(worker.server)?.entries {
        // glommio cannot size its completion queues, so each is twice as long as its ring is deep.
        let depth = completions / 2;
        // The default 10 MiB cannot be locked by most users, and only direct I/O gains from it.
        let io_kib = if worker.server.bypasses_page_cache() {
            2048
        } else {
            64
        };
        builder = builder
            .io_memory(io_kib * 1024)
            // While any task is runnable, I/O is polled only when this timer fires.
            .preempt_timer(Duration::from_millis(10))
            // Before each sleep it cancels its timers, and the kernel first looks for them among
            // the polls of all idle connections, in a hash table that is sized by the ring.
            .ring_depth(depth as usize);
        settings = settings
            .with("io_memory", format!("{io_kib}KiB"))
            .with("preempt_timer", "10ms")
            .with("ring_depth", depth)
            .with("cq", completions);
    }
    builder.make()?.run(nudged(async {
        // The first sleep takes up to 80 ms, so it is taken before any client waits.
        Glommio::sleep(Duration::from_millis(1)).await;
        run_worker::<Glommio>(worker, settings).await
    })?)
}

/// glommio as a [`Runtime`].
struct Glommio;

impl Runtime for Glommio {
    type Listener = TcpListener;
    /// Reads and writes each borrow it for one poll.
    type Stream = RefCell<TcpStream>;
    type Reader<'a> = Half<'a>;
    type Writer<'a> = Half<'a>;
    type File = GlommioFile;

    fn spawn(task: Runnable<Self>) {
        glommio::spawn_local(task.run()).detach();
    }

    fn listen(listener: std::net::TcpListener, server: &Server) -> io::Result<TcpListener> {
        // Each accept sets this flag and restores it, which races on a shared blocking listener.
        listener.set_nonblocking(server.shares_listener())?;
        // SAFETY: the descriptor is a listening socket, and its ownership passes to glommio.
        Ok(unsafe { TcpListener::from_raw_fd(listener.into_raw_fd()) })
    }

    async fn accept(listener: &mut TcpListener) -> io::Result<Self::Stream> {
        Ok(listener.accept().await?.into())
    }

    async fn connect(address: SocketAddr) -> io::Result<Self::Stream> {
        Ok(TcpStream::connect(address).await?.into())
    }

    fn split(stream: &mut Self::Stream) -> (Self::Reader<'_>, Self::Writer<'_>) {
        (Half(stream), Half(stream))
    }

    async fn sleep(duration: Duration) {
        glommio::timer::sleep(duration).await;
    }

    async fn yield_now() {
        glommio::executor().yield_task_queue_now().await;
    }
}

/// The half of a stream that reads, or the half that writes.
struct Half<'a>(&'a RefCell<TcpStream>);

impl Reader for Half<'_> {
    async fn read(&mut self, most: usize) -> io::Result<Received> {
        read_when_ready(most, |context, buffer| {
            Pin::new(&mut *self.0.borrow_mut()).poll_read(context, buffer)
        })
        .await
    }
}

impl Writer for Half<'_> {
    fn socket(&self) -> BorrowedFd<'_> {
        // SAFETY: the stream keeps its socket open.
        unsafe { BorrowedFd::borrow_raw(self.0.borrow().as_raw_fd()) }
    }

    async fn write(&mut self, out: SendBuffer) -> (io::Result<usize>, SendBuffer) {
        let slices = out.slices();
        // glommio has no vectored write, and would send a head and its body as two packets.
        // Its own writes try the socket first too, and wait on the ring only when that is full.
        if !slices[1].is_empty() {
            let (socket, both) = (self.socket(), slices.map(IoSlice::new));
            match SockRef::from(&socket).send_vectored_with_flags(&both, libc::MSG_DONTWAIT) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                count => return (count, out),
            }
        }
        let count =
            poll_fn(|context| Pin::new(&mut *self.0.borrow_mut()).poll_write(context, slices[0]));
        (count.await, out)
    }
}

/// A file that glommio reads and writes through its ring, and into buffers of its own.
enum GlommioFile {
    Buffered(BufferedFile),
    Direct(DmaFile),
}

impl File for GlommioFile {
    fn adopt(file: std::fs::File) -> Self {
        // SAFETY: the descriptor is an open file, and its ownership passes to glommio.
        Self::Buffered(unsafe { BufferedFile::from_raw_fd(file.into_raw_fd()) })
    }

    /// glommio makes a `DmaFile` only from a path, so the file is opened once more.
    async fn adopt_direct(file: std::fs::File) -> io::Result<Self> {
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(Self::Direct(DmaFile::open(path).await?))
    }

    async fn read_at(
        &self,
        offset: u64,
        buffer: FileBuffer,
    ) -> io::Result<impl Deref<Target = [u8]>> {
        let length = buffer.length();
        // Holding this buffer beside glommio's own would double the memory of a read.
        drop(buffer);
        Ok(match self {
            Self::Buffered(file) => file.read_at(offset, length).await?,
            Self::Direct(file) => file.read_at_aligned(offset, length).await?,
        })
    }

    /// glommio cannot link two operations, so the sync is submitted once the write has completed.
    async fn write_at(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        let Self::Buffered(file) = self else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        let count = file.write_at(bytes.into(), offset).await?;
        if sync {
            file.fdatasync().await?;
        }
        Ok(count)
    }
}
