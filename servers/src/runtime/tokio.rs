//! `tokio` and `tokio-local`: epoll says when, then plain system calls.

use std::fs::File;
use std::future::{pending, poll_fn};
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, RawFd};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, LocalOptions};

use super::{Stream, back_off, scratch, serve};
use crate::buffers::Out;
use crate::files;
use crate::server::{Server, Worker};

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
                tokio::spawn(accept(listener, move |stream| {
                    drop(tokio::spawn(serve(server, stream)))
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
            accept(listener, |stream| {
                drop(tokio::task::spawn_local(serve(server, stream)))
            })
            .await
        })
}

fn listen(worker: Worker) -> io::Result<(&'static Server, TcpListener)> {
    worker.listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(worker.listener)?;
    worker.ready.report("");
    Ok((worker.server, listener))
}

async fn accept(listener: TcpListener, spawn: impl Fn(TcpStream)) -> io::Result<()> {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => spawn(stream),
            Err(error) => back_off::<TcpStream>(error).await,
        }
    }
}

impl Stream for TcpStream {
    type File = Arc<File>;

    fn socket(&self) -> RawFd {
        self.as_raw_fd()
    }

    async fn read<R>(&mut self, consume: impl FnOnce(&[u8]) -> R) -> io::Result<R> {
        let mut consume = Some(consume);
        // Unlike `try_read`, `poll_read` takes a short read as drained, which saves a system call.
        poll_fn(|context| {
            scratch::with(|scratch| {
                let mut buffer = ReadBuf::new(scratch);
                let poll = Pin::new(&mut *self).poll_read(context, &mut buffer);
                poll.map_ok(|()| consume.take().expect("a read completes once")(buffer.filled()))
            })
        })
        .await
    }

    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out) {
        let count = match out.slices() {
            [only, []] => AsyncWriteExt::write(self, only).await,
            both => self.write_vectored(&both.map(IoSlice::new)).await,
        };
        (count, out)
    }

    fn adopt(file: File) -> io::Result<Arc<File>> {
        Ok(Arc::new(file))
    }

    /// What `tokio::fs` does, less its seek and its second copy.
    async fn read_file<R>(
        file: &Arc<File>,
        offset: u64,
        length: usize,
        consume: impl FnOnce(&[u8]) -> R,
    ) -> io::Result<R> {
        let file = Arc::clone(file);
        let chunk =
            tokio::task::spawn_blocking(move || files::read_at(&file, offset, length)).await??;
        Ok(consume(&chunk))
    }

    async fn sleep(duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn yield_now() {
        tokio::task::yield_now().await;
    }
}
