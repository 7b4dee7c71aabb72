//! `monoio` and `monoio-epoll`: the same code, and only the driver differs.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use ioduel_servers_core::front_end::*;
use monoio::buf::{IoBuf, IoVecBuf};
use monoio::io::{AsyncReadRent, AsyncWriteRent, OwnedReadHalf, OwnedWriteHalf, Splitable};
use monoio::net::{TcpListener, TcpStream, UnixStream};
use monoio::{IoUringDriver, LegacyDriver, RuntimeBuilder, fs, spawn};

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
        .block_on(accept(worker, tuning.settings(), false))
}

/// This driver has nothing to tune.
pub(crate) fn start_epoll(worker: Worker) -> io::Result<()> {
    worker.listener.set_nonblocking(true)?;
    RuntimeBuilder::<LegacyDriver>::new()
        .enable_timer()
        .build()?
        .block_on(accept(worker, Settings::default(), true))
}

async fn accept(worker: Worker, settings: Settings, on_epoll: bool) -> io::Result<()> {
    assert_eq!(
        monoio::utils::is_legacy(),
        on_epoll,
        "monoio chose the other driver"
    );
    let listener = TcpListener::from_std(worker.listener)?;
    // Wakes from other threads would need the feature `sync`, which taxes every sleep.
    spawn(relay_wakes(worker.hub, move |socket| {
        socket.set_nonblocking(on_epoll)?;
        TcpStream::from_std(socket).map(Socket::new)
    })?);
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

impl<T: AsyncReadRent> Reader for Socket<T> {
    async fn read(&mut self, most: usize, consume: impl FnOnce(&[u8])) -> io::Result<()> {
        let count;
        (count, self.buffer) = self.stream.read(lend(&mut self.buffer, most)).await;
        count.map(|_| consume(&self.buffer))
    }
}

impl<T: AsyncWriteRent> Writer for Socket<T> {
    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out) {
        if out.slices()[1].is_empty() {
            let (count, First(out)) = self.stream.write(First(out)).await;
            return (count, out);
        }
        let (count, Both(_, out)) = self
            .stream
            .writev(Both(Box::new(out.slices().map(iovec)), out))
            .await;
        (count, out)
    }
}

impl Stream for Socket {
    type File = Disk;

    fn socket(&self) -> BorrowedFd<'_> {
        // SAFETY: the stream keeps its socket open.
        unsafe { BorrowedFd::borrow_raw(self.stream.as_raw_fd()) }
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

    /// Offered on epoll only, where the socket does not block.
    async fn send_file(&mut self, transfer: &mut Transfer) -> io::Result<()> {
        loop {
            match transfer.attempt(self.socket()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.stream.writable(false).await?
                }
                result => return result,
            }
        }
    }
}

impl Connect for Socket {
    type Reader = Socket<OwnedReadHalf<TcpStream>>;
    type Writer = Socket<OwnedWriteHalf<TcpStream>>;

    async fn connect(address: SocketAddr) -> io::Result<Self> {
        TcpStream::connect_addr(address).await.map(Self::new)
    }

    fn split(self) -> (Self::Reader, Self::Writer) {
        let (reader, writer) = self.stream.into_split();
        (Socket::new(reader), Socket::new(writer))
    }
}

struct Disk(fs::File);

impl File for Disk {
    fn adopt(file: std::fs::File) -> Self {
        Self(fs::File::from_std(file).expect("it only wraps the descriptor"))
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
        let count = self.0.write_at(bytes, offset).await.0?;
        if sync {
            self.0.sync_data().await?;
        }
        Ok(count)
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
