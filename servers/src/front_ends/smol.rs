//! `smol`: epoll says when, then plain system calls. Each wait arms its socket anew.

use std::future::{pending, poll_fn};
use std::io::{self, IoSlice};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use ioduel_servers_core::front_end::*;
use smol::io::{AsyncRead, AsyncWriteExt};
use smol::{Async, Executor, Timer, block_on, unblock};

static EXECUTOR: Executor<'_> = Executor::new();

/// One executor that several threads run, as smol's own `main!` lays it out.
pub(crate) fn start_pool(workers: Vec<Worker>) -> io::Result<()> {
    for _ in 1..workers.len() {
        let run = || block_on(EXECUTOR.run(pending::<()>()));
        thread::Builder::new()
            .name("worker".to_owned())
            .spawn(run)?;
    }
    for worker in workers {
        let (hub, listener) = (worker.hub, Async::new(worker.listener)?);
        let run = |errand: Errand| EXECUTOR.spawn(errand.run::<Socket>()).detach();
        EXECUTOR.spawn(errands(hub, run)).detach();
        EXECUTOR.spawn(keep_log::<Socket>(hub)).detach();
        EXECUTOR.spawn(accept(hub, listener)).detach();
        worker.ready.report(Settings::default());
    }
    block_on(EXECUTOR.run(pending()))
}

async fn accept(hub: &'static Hub, listener: Async<TcpListener>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => EXECUTOR.spawn(serve(hub, Socket(stream.into()))).detach(),
            Err(error) => back_off::<Socket>(error).await,
        }
    }
}

/// Shared, as in `smol::net::TcpStream`.
struct Socket(Arc<Async<TcpStream>>);

impl Reader for Socket {
    async fn read(&mut self, most: usize, consume: impl FnOnce(&[u8])) -> io::Result<()> {
        let mut consume = Some(consume);
        poll_fn(|context| {
            with_scratch(most, |scratch| {
                let poll = Pin::new(&mut &*self.0).poll_read(context, scratch);
                poll.map_ok(|count| {
                    consume.take().expect("a read completes once")(&scratch[..count])
                })
            })
        })
        .await
    }
}

impl Writer for Socket {
    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out) {
        let count = match out.slices() {
            [only, []] => (&*self.0).write(only).await,
            both => (&*self.0).write_vectored(&both.map(IoSlice::new)).await,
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
        Timer::after(duration).await;
    }

    async fn send_file(&mut self, transfer: &mut Transfer) -> io::Result<()> {
        self.0
            .write_with(|socket| transfer.attempt(socket.as_fd()))
            .await
    }
}

impl Connect for Socket {
    type Reader = Self;
    type Writer = Self;

    async fn connect(address: SocketAddr) -> io::Result<Self> {
        Ok(Self(Async::<TcpStream>::connect(address).await?.into()))
    }

    fn split(self) -> (Self, Self) {
        (Self(Arc::clone(&self.0)), self)
    }
}

/// What `smol::fs` does, less its seek and its pipe.
struct Disk(Arc<fs::File>);

impl File for Disk {
    fn adopt(file: fs::File) -> Self {
        Self(Arc::new(file))
    }

    async fn read(
        &self,
        offset: u64,
        length: usize,
        consume: impl FnOnce(&[u8]),
    ) -> io::Result<()> {
        let file = Arc::clone(&self.0);
        consume(&unblock(move || read_at(&file, offset, length)).await?);
        Ok(())
    }

    async fn write(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        let file = Arc::clone(&self.0);
        unblock(move || write_at(&file, &bytes, offset, sync)).await
    }
}
