//! `tokio` and `tokio-local`: epoll says when, then plain system calls.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use ioduel_servers_core::front_end::{
    Bytes, File, FileBuffer, Preset, Reader, Received, Runnable, Runtime, SendBuffer, Server,
    Settings, Transfer, Worker, Writer, read_when_ready, run_worker, run_workers, write_at,
};
use tokio::io::{AsyncRead, AsyncWriteExt, Interest, ReadBuf};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, LocalOptions};
use tokio::task::{spawn_blocking, spawn_local};

/// No setting that was tried beats the defaults, so those are in effect whichever tuning is asked for.
fn settings() -> Settings {
    Settings::default().with_option(Preset::Stock)
}

pub(crate) fn start_pool(workers: Vec<Worker>) -> io::Result<()> {
    Builder::new_multi_thread()
        .worker_threads(workers.len())
        .max_blocking_threads(workers.len() * workers[0].server.helper_threads)
        .enable_io()
        .enable_time()
        .build()?
        .block_on(run_workers::<Tokio<true>>(workers, settings()))
}

pub(crate) fn start(worker: Worker) -> io::Result<()> {
    Builder::new_current_thread()
        .max_blocking_threads(worker.server.helper_threads)
        .enable_io()
        .enable_time()
        .build_local(LocalOptions::default())?
        .block_on(run_worker::<Tokio<false>>(worker, settings()))
}

/// tokio as a [`Runtime`]: one work-stealing pool if `STEALS_WORK`, and else a thread per worker.
struct Tokio<const STEALS_WORK: bool>;

impl<const STEALS_WORK: bool> Runtime for Tokio<STEALS_WORK> {
    type Listener = TcpListener;
    type Stream = TcpStream;
    type Reader<'a> = Half<ReadHalf<'a>>;
    type Writer<'a> = Half<WriteHalf<'a>>;
    type File = TokioFile;

    fn spawn(task: Runnable<Self>) {
        if STEALS_WORK {
            tokio::spawn(task.run())
        } else {
            spawn_local(task.run())
        };
    }

    fn listen(listener: std::net::TcpListener, _: &Server) -> io::Result<TcpListener> {
        TcpListener::from_std(listener)
    }

    async fn accept(listener: &mut TcpListener) -> io::Result<TcpStream> {
        Ok(listener.accept().await?.0)
    }

    async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
        TcpStream::connect(address).await
    }

    fn split(stream: &mut TcpStream) -> (Self::Reader<'_>, Self::Writer<'_>) {
        let (reader, writer) = stream.split();
        (Half(reader), Half(writer))
    }

    async fn sleep(duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn yield_now() {
        tokio::task::yield_now().await;
    }
}

/// The half of a stream that reads, or the half that writes.
struct Half<T>(T);

impl Reader for Half<ReadHalf<'_>> {
    async fn read(&mut self, most: usize) -> io::Result<Received> {
        // Unlike `try_read`, `poll_read` takes a short read as drained, which saves a system call.
        read_when_ready(most, |context, buffer| {
            let mut buffer = ReadBuf::new(buffer);
            let poll = Pin::new(&mut self.0).poll_read(context, &mut buffer);
            poll.map_ok(|()| buffer.filled().len())
        })
        .await
    }
}

impl Writer for Half<WriteHalf<'_>> {
    fn socket(&self) -> BorrowedFd<'_> {
        self.0.as_ref().as_fd()
    }

    async fn write(&mut self, out: SendBuffer) -> (io::Result<usize>, SendBuffer) {
        let count = match out.slices() {
            [only, []] => self.0.write(only).await,
            both => self.0.write_vectored(&both.map(IoSlice::new)).await,
        };
        (count, out)
    }

    async fn send_file(&mut self, transfer: &mut Transfer) -> io::Result<()> {
        let stream = self.0.as_ref();
        let attempt = || transfer.attempt(stream.as_fd());
        stream.async_io(Interest::WRITABLE, attempt).await
    }
}

/// Does what `tokio::fs` does, less its seek and its second copy, and with one trip to the pool for
/// a write and its sync.
struct TokioFile(Arc<std::fs::File>);

impl File for TokioFile {
    fn adopt(file: std::fs::File) -> Self {
        Self(Arc::new(file))
    }

    async fn read_at(
        &self,
        offset: u64,
        buffer: FileBuffer,
    ) -> io::Result<impl Deref<Target = [u8]>> {
        let file = Arc::clone(&self.0);
        spawn_blocking(move || buffer.read(&file, offset)).await?
    }

    async fn write_at(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        let file = Arc::clone(&self.0);
        spawn_blocking(move || write_at(&file, &bytes, offset, sync)).await?
    }
}
