//! `tokio` and `tokio-local`: epoll says when, then plain system calls.

use std::fs::File;
use std::future::{pending, poll_fn};
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use ioduel_servers_core::buffers::{self, Out};
use ioduel_servers_core::stream::{Stream, back_off, serve};
use ioduel_servers_core::{Server, Settings, Worker, read_at};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, LocalOptions};

// No setting that was tried beats the defaults, so both tunings are those.
pub(crate) fn start_pool(workers: Vec<Worker>) -> io::Result<()> {
    Builder::new_multi_thread()
        .worker_threads(workers.len())
        .enable_io()
        .enable_time()
        .build()?
        .block_on(async {
            for worker in workers {
                let (server, listener) = listen(worker)?;
                tokio::spawn(accept(listener, move |socket| {
                    drop(tokio::spawn(serve(server, socket)))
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
            let (server, listener) = listen(worker)?;
            accept(listener, |socket| {
                drop(tokio::task::spawn_local(serve(server, socket)))
            })
            .await
        })
}

fn listen(worker: Worker) -> io::Result<(&'static Server, TcpListener)> {
    worker.listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(worker.listener)?;
    worker.ready.report(Settings::default());
    Ok((worker.server, listener))
}

async fn accept(listener: TcpListener, spawn: impl Fn(Socket)) -> io::Result<()> {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => spawn(Socket(stream)),
            Err(error) => back_off::<Socket>(error).await,
        }
    }
}

struct Socket(TcpStream);

impl Stream for Socket {
    type File = Arc<File>;

    fn socket(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    async fn read(&mut self, most: usize, consume: impl FnOnce(&[u8])) -> io::Result<()> {
        let mut consume = Some(consume);
        // Unlike `try_read`, `poll_read` takes a short read as drained, which saves a system call.
        poll_fn(|context| {
            buffers::with_scratch(most, |scratch| {
                let mut buffer = ReadBuf::new(scratch);
                let poll = Pin::new(&mut self.0).poll_read(context, &mut buffer);
                poll.map_ok(|()| consume.take().expect("a read completes once")(buffer.filled()))
            })
        })
        .await
    }

    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out) {
        let count = match out.slices() {
            [only, []] => self.0.write(only).await,
            both => self.0.write_vectored(&both.map(IoSlice::new)).await,
        };
        (count, out)
    }

    fn adopt(file: File) -> Arc<File> {
        Arc::new(file)
    }

    /// What `tokio::fs` does, less its seek and its second copy.
    async fn read_file(
        file: &Arc<File>,
        offset: u64,
        length: usize,
        consume: impl FnOnce(&[u8]),
    ) -> io::Result<()> {
        let file = Arc::clone(file);
        let chunk = tokio::task::spawn_blocking(move || read_at(&file, offset, length)).await??;
        consume(&chunk);
        Ok(())
    }

    async fn sleep(duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn yield_now() {
        tokio::task::yield_now().await;
    }
}
