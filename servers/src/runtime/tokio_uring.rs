//! `tokio-uring`: every operation goes through the ring, and owns its buffer meanwhile.

use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::time::Duration;
use std::{io, mem};

use tokio_uring::buf::IoBuf;
use tokio_uring::fs::File;
use tokio_uring::net::{TcpListener, TcpStream};

use super::{Stream, back_off, serve};
use crate::buffers::{self, Out};
use crate::ring_setup::{Tuning, tune};
use crate::server::Worker;

pub(crate) fn start(worker: Worker) -> io::Result<()> {
    let tuning = Tuning::new(worker.server)?;
    let mut builder = tokio_uring::builder();
    builder.uring_builder(&tune!(tokio_uring::uring_builder(), tuning));
    if let Some((submissions, _)) = tuning.entries {
        builder.entries(submissions);
    }
    tokio_uring::Runtime::new(&builder)?.block_on(accept(worker, tuning))
}

async fn accept(worker: Worker, settings: Tuning) -> io::Result<()> {
    let listener = TcpListener::from_std(worker.listener);
    worker.ready.report(settings);
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio_uring::spawn(serve(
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
            let (count, Slice(out, _)) = self.stream.write(Slice(out, 0)).submit().await;
            return (count, out);
        }
        let out = Rc::new(out);
        let (count, _) = self
            .stream
            .writev(vec![Slice(Rc::clone(&out), 0), Slice(Rc::clone(&out), 1)])
            .await;
        (
            count,
            Rc::into_inner(out).expect("the write has given both slices back"),
        )
    }

    fn adopt(file: std::fs::File) -> io::Result<File> {
        Ok(File::from_std(file))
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
        tokio::time::sleep(duration).await;
    }

    /// Every operation waits for the ring, so the others have had their turn.
    async fn yield_now() {}
}

/// One of an output's two slices.
struct Slice<T>(T, usize);

// SAFETY: the bytes are on the heap, and nothing can change the output while this holds it.
unsafe impl<T: std::borrow::Borrow<Out> + Unpin + 'static> IoBuf for Slice<T> {
    fn stable_ptr(&self) -> *const u8 {
        self.0.borrow().slices()[self.1].as_ptr()
    }

    fn bytes_init(&self) -> usize {
        self.0.borrow().slices()[self.1].len()
    }

    fn bytes_total(&self) -> usize {
        self.bytes_init()
    }
}
