//! `monoio` and `monoio-epoll`: the same code, and only the driver differs.

use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;
use std::{io, mem};

use monoio::buf::{IoBuf, IoVecBuf};
use monoio::fs::File;
use monoio::io::{AsyncReadRent, AsyncWriteRent};
use monoio::net::{TcpListener, TcpStream, UnixStream};
use monoio::{IoUringDriver, LegacyDriver, RuntimeBuilder};

use super::{Stream, back_off, serve};
use crate::buffers::{self, Out};
use crate::ring_setup::{Tuning, tune};
use crate::server::Worker;

// Each names its driver: the default one falls back to epoll without a word.
pub(crate) fn start(worker: Worker) -> io::Result<()> {
    let tuning = Tuning::new(worker.server)?;
    let mut builder = RuntimeBuilder::<IoUringDriver>::new()
        .uring_builder(tune!(io_uring_06::IoUring::builder(), tuning));
    if let Some((submissions, _)) = tuning.entries {
        builder = builder.with_entries(submissions);
    }
    builder
        .enable_timer()
        .build()?
        .block_on(accept(worker, tuning.to_string()))
}

/// This driver has nothing to tune.
pub(crate) fn start_epoll(worker: Worker) -> io::Result<()> {
    worker.listener.set_nonblocking(true)?;
    RuntimeBuilder::<LegacyDriver>::new()
        .enable_timer()
        .build()?
        .block_on(accept(worker, String::new()))
}

async fn accept(worker: Worker, settings: String) -> io::Result<()> {
    assert_eq!(
        monoio::utils::is_legacy(),
        !worker.server.model.uses_ring(),
        "monoio chose the other driver"
    );
    let listener = TcpListener::from_std(worker.listener)?;
    worker.ready.report(settings);
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(monoio::spawn(serve(
                worker.server,
                Connection {
                    stream,
                    buffer: Vec::new(),
                },
            ))),
            Err(error) => back_off::<Connection>(error).await,
        }
    }
}

struct Connection {
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl Stream for Connection {
    type File = File;

    fn socket(&self) -> RawFd {
        self.stream.as_raw_fd()
    }

    async fn read<R>(&mut self, consume: impl FnOnce(&[u8]) -> R) -> io::Result<R> {
        let count;
        (count, self.buffer) = self
            .stream
            .read(buffers::for_next_read(mem::take(&mut self.buffer)))
            .await;
        count.map(|_| consume(&self.buffer))
    }

    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out) {
        if out.slices()[1].is_empty() {
            let (count, First(out)) = self.stream.write(First(out)).await;
            return (count, out);
        }
        let (count, Both(_, out)) = self
            .stream
            .writev(Both(Box::new(out.slices().map(buffers::iovec)), out))
            .await;
        (count, out)
    }

    fn adopt(file: std::fs::File) -> io::Result<File> {
        File::from_std(file)
    }

    async fn read_file<R>(
        file: &File,
        offset: u64,
        length: usize,
        consume: impl FnOnce(&[u8]) -> R,
    ) -> io::Result<R> {
        let (count, chunk) = file.read_at(Vec::with_capacity(length), offset).await;
        count.map(|_| consume(&chunk))
    }

    async fn sleep(duration: Duration) {
        monoio::time::sleep(duration).await;
    }

    /// On the ring, every operation has waited already. On epoll, a task that wakes itself runs
    /// again at once, and timers fire only when no task is queued: so wait for a real event.
    async fn yield_now() {
        if monoio::utils::is_legacy() {
            match UnixStream::pair() {
                Ok((fresh, _peer)) => drop(fresh.writable(true).await),
                Err(_) => Self::sleep(Duration::from_millis(1)).await,
            }
        }
    }
}

struct First(Out);

// SAFETY: the bytes are on the heap, and nothing can change the output while this holds it.
unsafe impl IoBuf for First {
    fn read_ptr(&self) -> *const u8 {
        self.0.slices()[0].as_ptr()
    }

    fn bytes_init(&self) -> usize {
        self.0.slices()[0].len()
    }
}

struct Both(Box<[libc::iovec; 2]>, Out);

// SAFETY: the list is on the heap, and points into the output that this holds.
unsafe impl IoVecBuf for Both {
    fn read_iovec_ptr(&self) -> *const libc::iovec {
        self.0.as_ptr()
    }

    fn read_iovec_len(&self) -> usize {
        self.0.len()
    }
}
