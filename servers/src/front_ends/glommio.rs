//! `glommio`: the ring says when, then plain system calls.

use std::cell::{Cell, OnceCell, RefCell};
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
use rustix::fs::{OFlags, fcntl_getfl};
use socket2::SockRef;

use super::glommio_nudge::nudged;

thread_local! {
    /// Whether the server has a file with `O_DIRECT`. If not, no file need be asked for its flags.
    static IS_ANY_DIRECT: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn start(worker: Worker) -> io::Result<()> {
    IS_ANY_DIRECT.set(worker.server.bypasses_page_cache());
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
struct GlommioFile {
    buffered: BufferedFile,
    /// Whether the file is open with `O_DIRECT`, and so is read through `direct`.
    is_direct: bool,
    /// glommio makes a `DmaFile` only from a path, so the first read opens the file once more.
    direct: OnceCell<DmaFile>,
}

impl File for GlommioFile {
    fn adopt(file: std::fs::File) -> Self {
        Self {
            is_direct: IS_ANY_DIRECT.get()
                && fcntl_getfl(&file).is_ok_and(|flags| flags.contains(OFlags::DIRECT)),
            // SAFETY: the descriptor is an open file, and its ownership passes to glommio.
            buffered: unsafe { BufferedFile::from_raw_fd(file.into_raw_fd()) },
            direct: OnceCell::new(),
        }
    }

    async fn read_at(
        &self,
        offset: u64,
        buffer: FileBuffer,
    ) -> io::Result<impl Deref<Target = [u8]>> {
        if self.is_direct && self.direct.get().is_none() {
            let path = format!("/proc/self/fd/{}", self.buffered.as_raw_fd());
            let _ = self.direct.set(Box::pin(DmaFile::open(path)).await?);
        }
        Ok(match self.direct.get() {
            Some(direct) => direct.read_at_aligned(offset, buffer.length()).await?,
            None => self.buffered.read_at(offset, buffer.length()).await?,
        })
    }

    /// glommio cannot link two operations, so the sync is submitted once the write has completed.
    async fn write_at(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        let count = self.buffered.write_at(bytes.into(), offset).await?;
        if sync {
            self.buffered.fdatasync().await?;
        }
        Ok(count)
    }
}
