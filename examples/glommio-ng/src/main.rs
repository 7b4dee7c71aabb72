//! `ioduel` with one more model, `glommio-ng`. docs/front-end.md walks through it.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd};
use std::pin::Pin;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use futures_lite::io::{ReadHalf, WriteHalf};
use futures_lite::{AsyncRead, AsyncWrite, AsyncWriteExt};
use glommio_ng::io::BufferedFile;
use glommio_ng::net::{TcpListener, TcpStream};
use glommio_ng::{LocalExecutorBuilder, spawn_local};
use ioduel::front_end::*;

static MODELS: &[Model] = &[Model::new(
    "glommio-ng",
    Family::Hybrid,
    "rings per core wait (POLL_ADD), accept and read files; sockets use plain recv and send",
)
.start(Start::PerCore(start))
.abilities(&[Ability::Files, Ability::Calls, Ability::Log])
.options(&[
    Choice::TUNING,
    Choice::FILES,
    Choice::ACCEPT_ON_RING,
    Choice::DEFER_ACCEPT,
    Choice::WRITES,
    Choice::COMMIT,
])
.needs(&[Need::LockedKib(512)])];

fn main() -> ExitCode {
    ioduel::main_with(MODELS, &ioduel::Routes)
}

fn start(worker: Worker) -> io::Result<()> {
    let (mut builder, mut settings) = (LocalExecutorBuilder::default(), Settings::default());
    // The settings of the built-in `glommio`, so that only the runtimes differ.
    // `tuning=stock` gives no entries, and leaves the runtime its own.
    if let Some((depth, _)) = Tuning::new(worker.server)?.entries {
        builder = builder
            .io_memory(64 * 1024)
            .preempt_timer(Duration::from_millis(10))
            .ring_depth(depth as usize);
        settings = settings
            .with("io_memory", "64KiB")
            .with("preempt_timer", "10ms")
            .with("ring_depth", depth);
    }
    builder.make()?.run(nudged(accept(worker, settings))?)
}

async fn accept(worker: Worker, settings: Settings) -> io::Result<()> {
    // SAFETY: the descriptor is a listening socket, and its ownership passes to glommio,
    // which sets it nonblocking.
    let listener = unsafe { TcpListener::from_raw_fd(worker.listener.into_raw_fd()) };
    // A task that is not detached is cancelled when its handle drops.
    let run = |errand: Errand| drop(spawn_local(errand.run::<Socket>()).detach());
    spawn_local(errands(worker.hub, run)).detach();
    spawn_local(keep_log::<Socket>(worker.hub)).detach();
    worker.ready.report(settings);
    loop {
        match listener.accept().await {
            Ok(stream) => drop(spawn_local(serve(worker.hub, Socket(stream))).detach()),
            Err(error) => back_off::<Socket>(error.into()).await,
        }
    }
}

/// The stream, or a half of it.
struct Socket<T = TcpStream>(T);

impl<T: AsyncRead + Unpin> Reader for Socket<T> {
    async fn read(&mut self, most: usize, consume: impl FnOnce(&[u8])) -> io::Result<()> {
        let mut consume = Some(consume);
        // An unbuffered stream waits without a buffer, so all connections can share one.
        poll_fn(|context| {
            with_scratch(most, |scratch| {
                let poll = Pin::new(&mut self.0).poll_read(context, scratch);
                poll.map_ok(|count| {
                    consume.take().expect("a read completes once")(&scratch[..count])
                })
            })
        })
        .await
    }
}

impl<T: AsyncWrite + Unpin> Writer for Socket<T> {
    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out) {
        let count = match out.slices() {
            [only, []] => self.0.write(only).await,
            both => self.0.write_vectored(&both.map(IoSlice::new)).await,
        };
        (count, out)
    }
}

impl Stream for Socket {
    type File = Disk;

    fn socket(&self) -> BorrowedFd<'_> {
        // SAFETY: the stream keeps its socket open.
        unsafe { BorrowedFd::borrow_raw(self.0.as_raw_fd()) }
    }

    async fn sleep(duration: Duration) {
        glommio_ng::timer::sleep(duration).await;
    }

    async fn yield_now() {
        glommio_ng::executor().yield_task_queue_now().await;
    }
}

impl Connect for Socket {
    type Reader = Socket<ReadHalf<TcpStream>>;
    type Writer = Socket<WriteHalf<TcpStream>>;

    async fn connect(address: SocketAddr) -> io::Result<Self> {
        Ok(Self(TcpStream::connect(address).await?))
    }

    fn split(self) -> (Self::Reader, Self::Writer) {
        let (reader, writer) = futures_lite::io::split(self.0);
        (Socket(reader), Socket(writer))
    }
}

struct Disk(BufferedFile);

impl File for Disk {
    fn adopt(file: std::fs::File) -> Self {
        // SAFETY: the descriptor is an open file, and its ownership passes to glommio.
        Self(unsafe { BufferedFile::from_raw_fd(file.into_raw_fd()) })
    }

    async fn read(
        &self,
        offset: u64,
        length: usize,
        consume: impl FnOnce(&[u8]),
    ) -> io::Result<()> {
        consume(&self.0.read_at(offset, length).await?);
        Ok(())
    }

    async fn write(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        let count = self.0.write_at(bytes.into(), offset).await?;
        if sync {
            self.0.fdatasync().await?;
        }
        Ok(count)
    }
}

/// Wakes the executor that this thread is about to run, four times a second.
///
/// The fork kept a race of glommio's. If the preemption timer fires between a poll for I/O and the
/// first task, the executor takes "ran nothing" for "nothing to run", and may sleep for good.
fn nudged<T>(task: impl Future<Output = T>) -> io::Result<impl Future<Output = T>> {
    // There is no waker until the task has run once. Until then, a signal ends the sleep.
    signal_hook::flag::register(libc::SIGURG, Arc::default())?;
    // SAFETY: the calls take no arguments, and cannot fail.
    let (process, worker) = unsafe { (libc::getpid(), libc::gettid()) };
    let waker = Arc::new(OnceLock::<Waker>::new());
    let known = Arc::clone(&waker);
    let nudge = move || loop {
        thread::sleep(Duration::from_millis(250));
        if let Some(waker) = known.get() {
            waker.wake_by_ref();
        } else {
            // SAFETY: the call takes no pointer, and the signal's handler only sets a flag.
            unsafe { libc::syscall(libc::SYS_tgkill, process, worker, libc::SIGURG) };
        }
    };
    thread::Builder::new()
        .name("nudge".to_owned())
        .spawn(nudge)?;
    Ok(async move {
        let own = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        waker.get_or_init(|| own);
        task.await
    })
}
