//! `tokio` and `tokio-local`: epoll says when, then plain system calls.

use std::future::{pending, poll_fn};
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use ioduel_servers_core::front_end::*;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest, ReadBuf};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, LocalOptions};
use tokio::task::{spawn_blocking, spawn_local};

// No setting that was tried beats the defaults, so both tunings are those.
pub(crate) fn start_pool(workers: Vec<Worker>) -> io::Result<()> {
    Builder::new_multi_thread()
        .worker_threads(workers.len())
        .enable_io()
        .enable_time()
        .build()?
        .block_on(async {
            for worker in workers {
                let (hub, listener) = listen(worker)?;
                tokio::spawn(errands(hub, |errand| {
                    drop(tokio::spawn(errand.run::<Socket>()))
                }));
                tokio::spawn(keep_log::<Socket>(hub));
                tokio::spawn(accept(listener, move |socket| {
                    drop(tokio::spawn(serve(hub, socket)))
                }));
            }
            pending().await
        })
}

pub(crate) fn start(worker: Worker) -> io::Result<()> {
    Builder::new_current_thread()
        .enable_io()
        .enable_time()
        .build_local(LocalOptions::default())?
        .block_on(async {
            let (hub, listener) = listen(worker)?;
            spawn_local(errands(hub, |errand| {
                drop(spawn_local(errand.run::<Socket>()))
            }));
            spawn_local(keep_log::<Socket>(hub));
            accept(listener, |socket| drop(spawn_local(serve(hub, socket)))).await
        })
}

fn listen(worker: Worker) -> io::Result<(&'static Hub, TcpListener)> {
    worker.listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(worker.listener)?;
    worker.ready.report(Settings::default());
    Ok((worker.hub, listener))
}

async fn accept(listener: TcpListener, spawn: impl Fn(Socket)) -> io::Result<()> {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => spawn(Socket(stream)),
            Err(error) => back_off::<Socket>(error).await,
        }
    }
}

struct Socket<T = TcpStream>(T);

impl<T: AsyncRead + Unpin> Reader for Socket<T> {
    async fn read(&mut self, most: usize, consume: impl FnOnce(&[u8])) -> io::Result<()> {
        let mut consume = Some(consume);
        // Unlike `try_read`, `poll_read` takes a short read as drained, which saves a system call.
        poll_fn(|context| {
            with_scratch(most, |scratch| {
                let mut buffer = ReadBuf::new(scratch);
                let poll = Pin::new(&mut self.0).poll_read(context, &mut buffer);
                poll.map_ok(|()| consume.take().expect("a read completes once")(buffer.filled()))
            })
        })
        .await
    }
}

impl<T: AsyncWrite + Unpin> Writer for Socket<T> {
    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out) {
        let count = match out.slices() {
            [only, []] => self.0.write(only).await,
            both => self.0.write_vectored(&both.map(IoSlice::new)).await,
        };
        (count, out)
    }
}

impl Stream for Socket {
    type File = Disk;

    fn socket(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    async fn sleep(duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn yield_now() {
        tokio::task::yield_now().await;
    }

    async fn send_file(&mut self, transfer: &mut Transfer) -> io::Result<()> {
        let attempt = || transfer.attempt(self.0.as_fd());
        self.0.async_io(Interest::WRITABLE, attempt).await
    }
}

impl Connect for Socket {
    type Reader = Socket<OwnedReadHalf>;
    type Writer = Socket<OwnedWriteHalf>;

    async fn connect(address: SocketAddr) -> io::Result<Self> {
        TcpStream::connect(address).await.map(Self)
    }

    fn split(self) -> (Self::Reader, Self::Writer) {
        let (reader, writer) = self.0.into_split();
        (Socket(reader), Socket(writer))
    }
}

/// What `tokio::fs` does, less its seek and its second copy, and with one trip to the pool for a
/// write and its sync.
struct Disk(Arc<std::fs::File>);

impl File for Disk {
    fn adopt(file: std::fs::File) -> Self {
        Self(Arc::new(file))
    }

    async fn read(
        &self,
        offset: u64,
        length: usize,
        consume: impl FnOnce(&[u8]),
    ) -> io::Result<()> {
        let file = Arc::clone(&self.0);
        consume(&spawn_blocking(move || read_at(&file, offset, length)).await??);
        Ok(())
    }

    async fn write(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        let file = Arc::clone(&self.0);
        spawn_blocking(move || write_at(&file, &bytes, offset, sync)).await?
    }
}
