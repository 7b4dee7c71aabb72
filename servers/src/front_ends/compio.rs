//! `compio` and `compio-epoll`: the same code, and only the driver differs.

use std::io;
use std::net::SocketAddr;
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, IntoRawFd};
use std::sync::Arc;
use std::time::Duration;

use compio::buf::{BufResult, IntoInner, IoBuf, IoVectoredBuf};
use compio::driver::{DriverType, ProactorBuilder};
use compio::io::{AsyncRead, AsyncReadAt, AsyncWrite, AsyncWriteAt};
use compio::net::{TcpIncoming, TcpListener, TcpStream};
use compio::{fs, runtime};
use futures_lite::StreamExt;
use ioduel_servers_core::front_end::{
    Bytes, File, FileBuffer, Preset, Reader, Received, Runnable, Runtime, SendBuffer, Server,
    Settings, Taskrun, Tuning, Worker, Writer, read_buffer, run_worker, write_at,
};

pub(crate) fn start(worker: Worker) -> io::Result<()> {
    let (tuning, mut proactor) = (Tuning::new(worker.server)?, ProactorBuilder::new());
    let defer = tuning.taskrun == Taskrun::Defer;
    let coop = tuning.taskrun == Taskrun::Coop;
    proactor
        .single_issuer(defer)
        .defer_taskrun(defer)
        .coop_taskrun(coop)
        .taskrun_flag(defer || coop);
    if let Some((submissions, completions)) = tuning.entries {
        proactor.capacity(submissions).cqsize(completions);
    }
    run(worker, proactor, DriverType::IoUring, tuning.settings())
}

pub(crate) fn start_epoll(worker: Worker) -> io::Result<()> {
    run(
        worker,
        ProactorBuilder::new(),
        DriverType::Poll,
        Settings::default(),
    )
}

fn run(
    worker: Worker,
    mut proactor: ProactorBuilder,
    driver: DriverType,
    settings: Settings,
) -> io::Result<()> {
    // Unless the driver is named, compio falls back to epoll without a word.
    proactor.driver_type(driver);
    proactor.thread_pool_limit(worker.server.helper_threads);
    let mut builder = runtime::Runtime::builder();
    if worker.server.options.is(Preset::Best) {
        // A thread that wakes a task spins while this queue is full, and by default it holds 64.
        builder.sync_queue_size(1024);
    }
    let runtime = builder.with_proactor(proactor).build()?;
    assert_eq!(
        runtime.driver_type(),
        driver,
        "compio chose the other driver"
    );
    runtime.block_on(run_worker::<Compio>(worker, settings))
}

/// compio as a [`Runtime`], on io_uring or on epoll.
struct Compio;

/// How connections are accepted. Workers that share a listener must take them one by one.
enum Listener {
    Multishot(TcpIncoming<'static>),
    OneByOne(TcpListener),
}

impl Runtime for Compio {
    type Listener = Listener;
    type Stream = TcpStream;
    type Reader<'a> = Half<'a>;
    type Writer<'a> = Half<'a>;
    type File = CompioFile;

    fn spawn(task: Runnable<Self>) {
        runtime::spawn(task.run()).detach();
    }

    fn listen(listener: std::net::TcpListener, server: &Server) -> io::Result<Listener> {
        let listener = TcpListener::from_std(listener)?;
        Ok(if server.shares_listener() {
            Listener::OneByOne(listener)
        } else {
            Listener::Multishot(Box::leak(Box::new(listener)).incoming())
        })
    }

    async fn accept(listener: &mut Listener) -> io::Result<TcpStream> {
        match listener {
            Listener::Multishot(incoming) => incoming.next().await.expect("the stream is endless"),
            Listener::OneByOne(listener) => Ok(listener.accept().await?.0),
        }
    }

    async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
        TcpStream::connect(address).await
    }

    fn split(stream: &mut TcpStream) -> (Self::Reader<'_>, Self::Writer<'_>) {
        (Half(stream), Half(stream))
    }

    async fn sleep(duration: Duration) {
        compio::time::sleep(duration).await;
    }

    /// Tasks that only yield pass the turn among themselves, so this looks for I/O and timers first.
    async fn yield_now() {
        runtime::Runtime::with_current(|runtime| runtime.poll_with(Some(Duration::ZERO)));
        futures_lite::future::yield_now().await;
    }
}

/// The half of a stream that reads, or the half that writes.
struct Half<'a>(&'a TcpStream);

impl Reader for Half<'_> {
    async fn read(&mut self, most: usize) -> io::Result<Received> {
        // `read_managed` is slower. With `read_multi`, one peer that never reads its replies could
        // take every buffer of the pool.
        let BufResult(count, buffer) = self.0.read(read_buffer(most)).await;
        count.map(|_| buffer.into())
    }
}

impl Writer for Half<'_> {
    fn socket(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    async fn write(&mut self, out: SendBuffer) -> (io::Result<usize>, SendBuffer) {
        let BufResult(count, Slices(out)) = if out.slices()[1].is_empty() {
            self.0.write(Slices(out)).await
        } else {
            self.0.write_vectored(Slices(out)).await
        };
        (count, out)
    }
}

/// A file on either driver. On epoll, `compio::fs` would make one trip to the pool for a write and
/// another for its sync, so this makes one for both, as the other pools do.
enum CompioFile {
    OnRing(fs::File),
    OnPool(Arc<std::fs::File>),
}

impl File for CompioFile {
    fn adopt(file: std::fs::File) -> Self {
        if runtime::Runtime::with_current(|runtime| runtime.driver_type().is_polling()) {
            Self::OnPool(Arc::new(file))
        } else {
            // SAFETY: the descriptor is an open file, and its ownership passes to compio.
            Self::OnRing(unsafe { fs::File::from_raw_fd(file.into_raw_fd()) })
        }
    }

    async fn read_at(
        &self,
        offset: u64,
        buffer: FileBuffer,
    ) -> io::Result<impl Deref<Target = [u8]>> {
        match self {
            Self::OnPool(file) => on_pool(file, move |file| buffer.read(file, offset)).await,
            Self::OnRing(file) => {
                let (bytes, room) = buffer.into_vec();
                let BufResult(count, filled) = file.read_at(bytes.slice(room), offset).await;
                count.map(|_| filled.into_inner().into())
            }
        }
    }

    async fn write_at(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        match self {
            Self::OnPool(file) => {
                on_pool(file, move |file| write_at(file, &bytes, offset, sync)).await
            }
            // compio's driver can link two operations, but its runtime has no way to ask for that.
            Self::OnRing(file) => {
                let count = { file }.write_at(bytes, offset).await.0?;
                if sync {
                    file.sync_data().await?;
                }
                Ok(count)
            }
        }
    }
}

async fn on_pool<T: Send + 'static>(
    file: &Arc<std::fs::File>,
    job: impl FnOnce(&std::fs::File) -> T + Send + 'static,
) -> T {
    let file = Arc::clone(file);
    let outcome = runtime::spawn_blocking(move || job(&file)).await;
    outcome.expect("a panic ends the process")
}

/// Output as a buffer: its first slice for `write`, and both for `write_vectored`.
struct Slices(SendBuffer);

impl IoBuf for Slices {
    fn as_init(&self) -> &[u8] {
        self.0.slices()[0]
    }
}

impl IoVectoredBuf for Slices {
    fn iter_slice(&self) -> impl Iterator<Item = &[u8]> {
        self.0.slices().into_iter()
    }
}
