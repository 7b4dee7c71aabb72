//! `tokio-uring`: every operation goes through the ring, and owns its buffer meanwhile.

use std::borrow::Borrow;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::rc::Rc;
use std::time::Duration;

use ioduel_servers_core::front_end::*;
use tokio_uring::buf::IoBuf;
use tokio_uring::net::{TcpListener, TcpStream};
use tokio_uring::{fs, spawn};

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
    spawn(errands(worker.hub, |errand| {
        drop(spawn(errand.run::<Socket>()))
    }));
    spawn(keep_log::<Socket>(worker.hub));
    worker.ready.report(settings);
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(spawn(serve(worker.hub, Socket::new(stream)))),
            Err(error) => back_off::<Socket>(error).await,
        }
    }
}

struct Socket<T = TcpStream> {
    stream: T,
    buffer: Vec<u8>,
}

impl<T> Socket<T> {
    fn new(stream: T) -> Self {
        let buffer = Vec::new();
        Self { stream, buffer }
    }
}

impl<T: Borrow<TcpStream>> Reader for Socket<T> {
    async fn read(&mut self, most: usize, consume: impl FnOnce(&[u8])) -> io::Result<()> {
        let count;
        (count, self.buffer) = self
            .stream
            .borrow()
            .read(lend(&mut self.buffer, most))
            .await;
        count.map(|_| consume(&self.buffer))
    }
}

impl<T: Borrow<TcpStream>> Writer for Socket<T> {
    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out) {
        if out.slices()[1].is_empty() {
            let (count, Slice(out, _)) = self.stream.borrow().write(Slice(out, 0)).submit().await;
            return (count, out);
        }
        let out = Rc::new(out);
        let (count, _) = self
            .stream
            .borrow()
            .writev(vec![Slice(Rc::clone(&out), 0), Slice(Rc::clone(&out), 1)])
            .await;
        (
            count,
            Rc::into_inner(out).expect("the write has given both slices back"),
        )
    }
}

impl Stream for Socket {
    type File = Disk;

    fn socket(&self) -> BorrowedFd<'_> {
        // SAFETY: the stream keeps its socket open.
        unsafe { BorrowedFd::borrow_raw(self.stream.as_raw_fd()) }
    }

    async fn sleep(duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    /// Every operation waits for the ring, so the others have had their turn.
    async fn yield_now() {}
}

impl Connect for Socket {
    type Reader = Socket<Rc<TcpStream>>;
    type Writer = Socket<Rc<TcpStream>>;

    async fn connect(address: SocketAddr) -> io::Result<Self> {
        TcpStream::connect(address).await.map(Self::new)
    }

    fn split(self) -> (Self::Reader, Self::Writer) {
        let stream = Rc::new(self.stream);
        (Socket::new(Rc::clone(&stream)), Socket::new(stream))
    }
}

struct Disk(fs::File);

impl File for Disk {
    fn adopt(file: std::fs::File) -> Self {
        Self(fs::File::from_std(file))
    }

    async fn read(
        &self,
        offset: u64,
        length: usize,
        consume: impl FnOnce(&[u8]),
    ) -> io::Result<()> {
        let (count, chunk) = self.0.read_at(Vec::with_capacity(length), offset).await;
        count.map(|_| consume(&chunk))
    }

    async fn write(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        let count = self.0.write_at(bytes, offset).submit().await.0?;
        if sync {
            self.0.sync_data().await?;
        }
        Ok(count)
    }
}

/// One of an output's two slices.
struct Slice<T>(T, usize);

// SAFETY: the bytes are on the heap, and nothing can change the output while this holds it.
unsafe impl<T: Borrow<Out> + Unpin + 'static> IoBuf for Slice<T> {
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
