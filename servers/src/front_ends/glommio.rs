//! `glommio`: the ring says when, then plain system calls.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, RawFd};
use std::pin::Pin;
use std::time::Duration;

use futures_lite::io::{ReadHalf, WriteHalf};
use futures_lite::{AsyncRead, AsyncWrite, AsyncWriteExt};
use glommio::io::BufferedFile;
use glommio::net::{TcpListener, TcpStream};
use glommio::{LocalExecutorBuilder, spawn_local};
use ioduel_servers_core::front_end::*;
use socket2::SockRef;

use super::glommio_nudge::nudged;

pub(crate) fn start(worker: Worker) -> io::Result<()> {
    let (mut builder, mut settings) = (LocalExecutorBuilder::default(), Settings::default());
    if let Some((depth, _)) = Tuning::new(worker.server)?.entries {
        builder = builder
            // The default 10 MiB cannot be locked by most users, and only direct I/O gains from it.
            .io_memory(64 * 1024)
            // While any task is runnable, I/O is polled only when this timer fires.
            .preempt_timer(Duration::from_millis(10))
            // Before each sleep it cancels its timers, and the kernel first looks for them among
            // the polls of all idle connections, in a hash table that is sized by the ring.
            .ring_depth(depth as usize);
        settings = settings
            .with("io_memory", "64KiB")
            .with("preempt_timer", "10ms")
            .with("ring_depth", depth);
    }
    builder.make()?.run(nudged(accept(worker, settings))?)
}

async fn accept(worker: Worker, settings: Settings) -> io::Result<()> {
    if worker.server.options.is(Accept::Exclusive) {
        // Each accept sets this flag and restores it, which races on a shared blocking listener.
        worker.listener.set_nonblocking(true)?;
    }
    // SAFETY: the descriptor is a listening socket, and its ownership passes to glommio.
    let listener = unsafe { TcpListener::from_raw_fd(worker.listener.into_raw_fd()) };
    // The first sleep takes up to 80 ms: take it before any client waits.
    Socket::sleep(Duration::from_millis(1)).await;
    let run = |errand: Errand| drop(spawn_local(errand.run::<Socket>()).detach());
    spawn_local(errands(worker.hub, run)).detach();
    spawn_local(keep_log::<Socket>(worker.hub)).detach();
    worker.ready.report(settings);
    loop {
        match listener.accept().await {
            Ok(stream) => drop(spawn_local(serve(worker.hub, Socket::new(stream))).detach()),
            Err(error) => back_off::<Socket>(error.into()).await,
        }
    }
}

/// The stream or a half of it, and its descriptor.
struct Socket<T = TcpStream>(T, RawFd);

impl Socket {
    fn new(stream: TcpStream) -> Self {
        let descriptor = stream.as_raw_fd();
        Self(stream, descriptor)
    }
}

impl<T> AsFd for Socket<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the stream keeps its socket open.
        unsafe { BorrowedFd::borrow_raw(self.1) }
    }
}

impl<T: AsyncRead + Unpin> Reader for Socket<T> {
    async fn read(&mut self, most: usize, consume: impl FnOnce(&[u8])) -> io::Result<()> {
        let mut consume = Some(consume);
        poll_fn(|context| {
            with_scratch(most, |scratch| {
                let poll = Pin::new(&mut self.0).poll_read(context, scratch);
                poll.map_ok(|count| {
                    consume.take().expect("a read completes once")(&scratch[..count])
                })
            })
        })
        .await
    }
}

impl<T: AsyncWrite + Unpin> Writer for Socket<T> {
    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out) {
        let slices = out.slices();
        // glommio has no vectored write, and would send a head and its body as two packets.
        // Its own writes try the socket first too, and wait on the ring only when that is full.
        if !slices[1].is_empty() {
            match SockRef::from(&*self)
                .send_vectored_with_flags(&slices.map(IoSlice::new), libc::MSG_DONTWAIT)
            {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                count => return (count, out),
            }
        }
        (self.0.write(slices[0]).await, out)
    }
}

impl Stream for Socket {
    type File = Disk;

    fn socket(&self) -> BorrowedFd<'_> {
        self.as_fd()
    }

    async fn sleep(duration: Duration) {
        glommio::timer::sleep(duration).await;
    }

    async fn yield_now() {
        glommio::executor().yield_task_queue_now().await;
    }
}

impl Connect for Socket {
    type Reader = Socket<ReadHalf<TcpStream>>;
    type Writer = Socket<WriteHalf<TcpStream>>;

    async fn connect(address: SocketAddr) -> io::Result<Self> {
        Ok(Self::new(TcpStream::connect(address).await?))
    }

    fn split(self) -> (Self::Reader, Self::Writer) {
        let (reader, writer) = futures_lite::io::split(self.0);
        (Socket(reader, self.1), Socket(writer, self.1))
    }
}

struct Disk(BufferedFile);

impl File for Disk {
    fn adopt(file: std::fs::File) -> Self {
        // SAFETY: the descriptor is an open file, and its ownership passes to glommio.
        Self(unsafe { BufferedFile::from_raw_fd(file.into_raw_fd()) })
    }

    async fn read(
        &self,
        offset: u64,
        length: usize,
        consume: impl FnOnce(&[u8]),
    ) -> io::Result<()> {
        consume(&self.0.read_at(offset, length).await?);
        Ok(())
    }

    async fn write(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        let count = self.0.write_at(bytes.into(), offset).await?;
        if sync {
            self.0.fdatasync().await?;
        }
        Ok(count)
    }
}
