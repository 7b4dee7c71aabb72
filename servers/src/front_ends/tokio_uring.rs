//! `tokio-uring`: every operation goes through the ring, and owns its buffer meanwhile.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::rc::Rc;
use std::time::Duration;

use ioduel_servers_core::buffers::{self, Out};
use ioduel_servers_core::stream::{Stream, back_off, serve};
use ioduel_servers_core::{Settings, Tuning, Worker, tune};
use tokio_uring::buf::IoBuf;
use tokio_uring::fs::File;
use tokio_uring::net::{TcpListener, TcpStream};

pub(crate) fn start(worker: Worker) -> io::Result<()> {
    let tuning = Tuning::new(worker.server)?;
    let mut builder = tokio_uring::builder();
    builder.uring_builder(&tune!(tokio_uring::uring_builder(), tuning));
    if let Some((submissions, _)) = tuning.entries {
        builder.entries(submissions);
    }
    tokio_uring::Runtime::new(&builder)?.block_on(accept(worker, tuning.settings()))
}

async fn accept(worker: Worker, settings: Settings) -> io::Result<()> {
    let listener = TcpListener::from_std(worker.listener);
    worker.ready.report(settings);
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio_uring::spawn(serve(
                worker.server,
                Socket::new(stream),
            ))),
            Err(error) => back_off::<Socket>(error).await,
        }
    }
}

struct Socket {
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl Socket {
    fn new(stream: TcpStream) -> Self {
        let buffer = Vec::new();
        Self { stream, buffer }
    }
}

impl Stream for Socket {
    type File = File;

    fn socket(&self) -> BorrowedFd<'_> {
        // SAFETY: the stream keeps its socket open.
        unsafe { BorrowedFd::borrow_raw(self.stream.as_raw_fd()) }
    }

    async fn read(&mut self, most: usize, consume: impl FnOnce(&[u8])) -> io::Result<()> {
        let count;
        (count, self.buffer) = self
            .stream
            .read(buffers::lend(&mut self.buffer, most))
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

    fn adopt(file: std::fs::File) -> File {
        File::from_std(file)
    }

    async fn read_file(
        file: &File,
        offset: u64,
        length: usize,
        consume: impl FnOnce(&[u8]),
    ) -> io::Result<()> {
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
