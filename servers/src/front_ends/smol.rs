//! `smol`: epoll says when, then plain system calls. Each wait arms its socket anew.

use std::future::pending;
use std::io::{self, IoSlice, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::num::NonZeroU64;
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;
use std::{fs, thread};

use ioduel_servers_core::front_end::{
    Bytes, File, FileBuffer, Preset, Reader, Received, Runnable, Runtime, SendBuffer, Server,
    Settings, Transfer, Worker, Writer, read_when_ready, run_workers, write_at,
};
use smol::io::AsyncWriteExt;
use smol::{Async, Executor, Timer, block_on, unblock};

static EXECUTOR: Executor<'_> = Executor::new();

/// The timer slack that a thread has in an ordinary program, where a worker here has none.
const DEFAULT_SLACK_MICROS: u64 = 50;

/// One executor that several threads run, as smol's own `main!` lays it out.
pub(crate) fn start_pool(workers: Vec<Worker>) -> io::Result<()> {
    let is_tuned = workers[0].server.options.is(Preset::Best);
    start_reactor_thread(if is_tuned { 1000 } else { DEFAULT_SLACK_MICROS })?;
    for _ in 1..workers.len() {
        let run = || block_on(EXECUTOR.run(pending::<()>()));
        thread::Builder::new()
            .name("worker".to_owned())
            .spawn(run)?;
    }
    block_on(EXECUTOR.run(run_workers::<Smol>(workers, Settings::default())))
}

/// async-io starts a thread that looks every 50 µs or so whether the workers neglect the reactor.
/// Here it has only the workers' cores, so each look interrupts a worker. A longer timer slack,
/// which it inherits from the thread that starts it, spaces them out. A lower priority would be
/// worse: it would then keep the reactor, and every request would take two context switches.
fn start_reactor_thread(slack_micros: u64) -> io::Result<()> {
    let start = move || {
        rustix::thread::set_current_timer_slack(NonZeroU64::new(slack_micros * 1000))?;
        block_on(async {});
        Ok(())
    };
    thread::spawn(start).join().expect("it does not panic")
}

struct Smol;

impl Runtime for Smol {
    type Listener = Async<TcpListener>;
    type Stream = Async<TcpStream>;
    type Reader<'a> = Half<'a>;
    type Writer<'a> = Half<'a>;
    type File = SmolFile;

    fn spawn(task: Runnable<Self>) {
        EXECUTOR.spawn(task.run()).detach();
    }

    fn listen(listener: TcpListener, _: &Server) -> io::Result<Self::Listener> {
        Async::new_nonblocking(listener)
    }

    async fn accept(listener: &mut Self::Listener) -> io::Result<Self::Stream> {
        Ok(listener.accept().await?.0)
    }

    async fn connect(address: SocketAddr) -> io::Result<Self::Stream> {
        Async::<TcpStream>::connect(address).await
    }

    fn split(stream: &mut Self::Stream) -> (Self::Reader<'_>, Self::Writer<'_>) {
        (Half(stream), Half(stream))
    }

    async fn sleep(duration: Duration) {
        Timer::after(duration).await;
    }
}

/// The half of a stream that reads, or the half that writes.
struct Half<'a>(&'a Async<TcpStream>);

impl Reader for Half<'_> {
    async fn read(&mut self, most: usize) -> io::Result<Received> {
        // `poll_read` would try the socket whenever the task is woken, for an event or a call too.
        let (stream, mut readable) = (self.0, None);
        read_when_ready(most, |context, buffer| {
            loop {
                if readable.is_none() {
                    match stream.get_ref().read(buffer) {
                        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                        count => return Poll::Ready(count),
                    }
                }
                ready!(Pin::new(readable.get_or_insert_with(|| stream.readable())).poll(context))?;
                readable = None;
            }
        })
        .await
    }
}

impl Writer for Half<'_> {
    fn socket(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    async fn write(&mut self, out: SendBuffer) -> (io::Result<usize>, SendBuffer) {
        let count = match out.slices() {
            [only, []] => self.0.write(only).await,
            both => self.0.write_vectored(&both.map(IoSlice::new)).await,
        };
        (count, out)
    }

    async fn send_file(&mut self, transfer: &mut Transfer) -> io::Result<()> {
        self.0
            .write_with(|socket| transfer.attempt(socket.as_fd()))
            .await
    }
}

/// Does what `smol::fs` does, less its seek and its pipe.
struct SmolFile(Arc<fs::File>);

impl File for SmolFile {
    fn adopt(file: fs::File) -> Self {
        Self(Arc::new(file))
    }

    async fn read_at(
        &self,
        offset: u64,
        buffer: FileBuffer,
    ) -> io::Result<impl Deref<Target = [u8]>> {
        let file = Arc::clone(&self.0);
        unblock(move || buffer.read(&file, offset)).await
    }

    async fn write_at(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        let file = Arc::clone(&self.0);
        unblock(move || write_at(&file, &bytes, offset, sync)).await
    }
}
