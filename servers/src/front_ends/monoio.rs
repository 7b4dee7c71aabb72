//! `monoio` and `monoio-epoll`: the same code, and only the driver differs.

use std::cell::UnsafeCell;
use std::io;
use std::net::SocketAddr;
use std::ops::Deref;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use ioduel_servers_core::front_end::{
    Bytes, File, FileBuffer, Preset, Reader, Received, Runnable, Runtime, SendBuffer, Server,
    Settings, Transfer, Tuning, Worker, Writer, iovec, read_buffer, run_worker, tune,
    yield_through_wake_socket,
};
use monoio::buf::{IoBuf, IoBufMut, IoVecBuf};
use monoio::io::{AsyncReadRent, AsyncWriteRent};
use monoio::net::{TcpListener, TcpStream};
use monoio::{IoUringDriver, LegacyDriver, RuntimeBuilder, fs};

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
        .block_on(run_worker::<Monoio>(worker, tuning.settings()))
}

/// This driver has nothing to tune, so it reports `tuning=stock` whichever was asked for.
pub(crate) fn start_epoll(worker: Worker) -> io::Result<()> {
    RuntimeBuilder::<LegacyDriver>::new()
        .enable_timer()
        .build()?
        .block_on(run_worker::<Monoio>(
            worker,
            Settings::default().with_option(Preset::Stock),
        ))
}

/// monoio as a [`Runtime`], on io_uring or on epoll.
struct Monoio;

impl Runtime for Monoio {
    type Listener = TcpListener;
    type Stream = TcpStream;
    type Reader<'a> = Half<'a>;
    type Writer<'a> = Half<'a>;
    type File = MonoioFile;

    fn spawn(task: Runnable<Self>) {
        monoio::spawn(task.run());
    }

    fn listen(listener: std::net::TcpListener, _: &Server) -> io::Result<TcpListener> {
        TcpListener::from_std(listener)
    }

    async fn accept(listener: &mut TcpListener) -> io::Result<TcpStream> {
        Ok(listener.accept().await?.0)
    }

    async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
        TcpStream::connect_addr(address).await
    }

    fn split(stream: &mut TcpStream) -> (Self::Reader<'_>, Self::Writer<'_>) {
        let stream = UnsafeCell::from_mut(stream);
        (Half(stream), Half(stream))
    }

    async fn sleep(duration: Duration) {
        monoio::time::sleep(duration).await;
    }

    /// On the ring, every operation has waited already. On epoll, a task that wakes itself runs
    /// again at once, and timers fire only when no task is queued, so it waits for a real event.
    async fn yield_now() {
        if monoio::utils::is_legacy() {
            yield_through_wake_socket().await;
        }
    }

    /// Wakes from other threads would need the feature `sync`, which taxes every sleep.
    fn adopt_wake_socket(socket: std::net::TcpStream) -> io::Result<Option<TcpStream>> {
        TcpStream::from_std(socket).map(Some)
    }
}

/// The half of a stream that reads, or the half that writes. monoio's `into_split` shares a stream
/// in the same way, but allocates, and adds a `shutdown` to every close.
struct Half<'a>(&'a UnsafeCell<TcpStream>);

impl Half<'_> {
    fn get(&mut self) -> &mut TcpStream {
        // SAFETY: monoio implements its unsafe trait `Split` for `TcpStream`, which promises that a
        // reader and a writer may each hold one of these. The stream never leaves its thread.
        unsafe { &mut *self.0.get() }
    }
}

impl Reader for Half<'_> {
    async fn read(&mut self, most: usize) -> io::Result<Received> {
        let (count, buffer) = self.get().read(read_buffer(most)).await;
        count.map(|_| buffer.into())
    }
}

impl Writer for Half<'_> {
    fn socket(&self) -> BorrowedFd<'_> {
        // SAFETY: neither half changes the stream, which keeps its socket open.
        unsafe { BorrowedFd::borrow_raw((*self.0.get()).as_raw_fd()) }
    }

    async fn write(&mut self, out: SendBuffer) -> (io::Result<usize>, SendBuffer) {
        if out.slices()[1].is_empty() {
            let (count, FirstSlice(out)) = self.get().write(FirstSlice(out)).await;
            return (count, out);
        }
        let both = BothSlices(Box::new(out.slices().map(iovec)), out);
        let (count, BothSlices(_, out)) = self.get().writev(both).await;
        (count, out)
    }

    /// It is offered on epoll only, where the socket does not block.
    async fn send_file(&mut self, transfer: &mut Transfer) -> io::Result<()> {
        loop {
            match transfer.attempt(self.socket()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.get().writable(false).await?;
                }
                result => return result,
            }
        }
    }
}

/// A file that is read and written with monoio's own file I/O.
struct MonoioFile(fs::File);

impl File for MonoioFile {
    fn adopt(file: std::fs::File) -> Self {
        Self(fs::File::from_std(file).expect("it only wraps the descriptor"))
    }

    async fn read_at(
        &self,
        offset: u64,
        buffer: FileBuffer,
    ) -> io::Result<impl Deref<Target = [u8]>> {
        let (bytes, room) = buffer.into_vec();
        let (count, filled) = self.0.read_at(bytes.slice_mut(room), offset).await;
        count.map(|_| FileBuffer::from(filled.into_inner()))
    }

    /// monoio cannot link two operations, so the sync is submitted once the write has completed.
    async fn write_at(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        let count = self.0.write_at(bytes, offset).await.0?;
        if sync {
            self.0.sync_data().await?;
        }
        Ok(count)
    }
}

/// Output that is all in its first slice, as a buffer for `write`.
struct FirstSlice(SendBuffer);

// SAFETY: the bytes are on the heap, and nothing can change the output while this holds it.
unsafe impl IoBuf for FirstSlice {
    fn read_ptr(&self) -> *const u8 {
        self.0.slices()[0].as_ptr()
    }

    fn bytes_init(&self) -> usize {
        self.0.slices()[0].len()
    }
}

/// Both slices of the output, as a buffer for `writev`.
struct BothSlices(Box<[libc::iovec; 2]>, SendBuffer);

// SAFETY: the list is on the heap, and points into the output that this holds.
unsafe impl IoVecBuf for BothSlices {
    fn read_iovec_ptr(&self) -> *const libc::iovec {
        self.0.as_ptr()
    }

    fn read_iovec_len(&self) -> usize {
        self.0.len()
    }
}
