//! `ioduel` with one more model, `glommio-ng`. docs/guides/runtime.md explains the API.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::ops::Deref;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd};
use std::pin::Pin;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use futures_lite::{AsyncRead, AsyncWrite};
use glommio_ng::LocalExecutorBuilder;
use glommio_ng::io::BufferedFile;
use glommio_ng::net::{TcpListener, TcpStream};
use ioduel::front_end::{
    Ability, Bytes, Choice, Family, File, FileBuffer, Model, Need, Reader, Received, Runnable,
    Runtime, SendBuffer, Server, Settings, Start, Tuning, Worker, Writer, read_when_ready,
    run_worker,
};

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
    if let Some((_, completions)) = Tuning::new(worker.server)?.entries {
        let depth = completions / 2;
        builder = builder
            .io_memory(64 * 1024)
            .preempt_timer(Duration::from_millis(10))
            .ring_depth(depth as usize);
        settings = settings
            .with("io_memory", "64KiB")
            .with("preempt_timer", "10ms")
            .with("ring_depth", depth)
            .with("cq", completions);
    }
    builder
        .make()?
        .run(nudged(run_worker::<GlommioNg>(worker, settings))?)
}

struct GlommioNg;

impl Runtime for GlommioNg {
    type Listener = TcpListener;
    /// Reads and writes each borrow it for one poll.
    type Stream = RefCell<TcpStream>;
    type Reader<'a> = Half<'a>;
    type Writer<'a> = Half<'a>;
    type File = GlommioNgFile;

    fn spawn(task: Runnable<Self>) {
        // A task that is not detached is cancelled when its handle drops.
        glommio_ng::spawn_local(task.run()).detach();
    }

    fn listen(listener: std::net::TcpListener, _: &Server) -> io::Result<TcpListener> {
        // SAFETY: the descriptor is a listening socket, and its ownership passes to glommio,
        // which sets it nonblocking.
        Ok(unsafe { TcpListener::from_raw_fd(listener.into_raw_fd()) })
    }

    async fn accept(listener: &mut TcpListener) -> io::Result<Self::Stream> {
        Ok(listener.accept().await?.into())
    }

    async fn connect(address: SocketAddr) -> io::Result<Self::Stream> {
        Ok(TcpStream::connect(address).await?.into())
    }

    fn split(stream: &mut Self::Stream) -> (Self::Reader<'_>, Self::Writer<'_>) {
        (Half(stream), Half(stream))
    }

    async fn sleep(duration: Duration) {
        glommio_ng::timer::sleep(duration).await;
    }

    async fn yield_now() {
        glommio_ng::executor().yield_task_queue_now().await;
    }
}

/// The half of a stream that reads, or the half that writes.
struct Half<'a>(&'a RefCell<TcpStream>);

impl Reader for Half<'_> {
    async fn read(&mut self, most: usize) -> io::Result<Received> {
        read_when_ready(most, |context, buffer| {
            Pin::new(&mut *self.0.borrow_mut()).poll_read(context, buffer)
        })
        .await
    }
}

impl Writer for Half<'_> {
    fn socket(&self) -> BorrowedFd<'_> {
        // SAFETY: the stream keeps its socket open.
        unsafe { BorrowedFd::borrow_raw(self.0.borrow().as_raw_fd()) }
    }

    async fn write(&mut self, out: SendBuffer) -> (io::Result<usize>, SendBuffer) {
        let count = poll_fn(|context| {
            let mut stream = self.0.borrow_mut();
            match out.slices() {
                [only, []] => Pin::new(&mut *stream).poll_write(context, only),
                both => {
                    Pin::new(&mut *stream).poll_write_vectored(context, &both.map(IoSlice::new))
                }
            }
        });
        (count.await, out)
    }
}

struct GlommioNgFile(BufferedFile);

impl File for GlommioNgFile {
    fn adopt(file: std::fs::File) -> Self {
        // SAFETY: the descriptor is an open file, and its ownership passes to glommio.
        Self(unsafe { BufferedFile::from_raw_fd(file.into_raw_fd()) })
    }

    async fn read_at(
        &self,
        offset: u64,
        buffer: FileBuffer,
    ) -> io::Result<impl Deref<Target = [u8]>> {
        Ok(self.0.read_at(offset, buffer.length()).await?)
    }

    /// glommio cannot link two operations, so the sync is submitted once the write has completed.
    async fn write_at(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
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
