//! `threads` and `prefork`: the kernel's scheduler does all the waiting.

use std::io::{self, IoSlice, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use ioduel_servers_core::front_end::*;
use rustix::event::{PollFd, PollFlags};
use rustix::net::RecvFlags;

pub(crate) fn start_threads(worker: Worker) -> io::Result<()> {
    let hub = worker.hub;
    accept(worker, |socket| {
        let thread = thread::Builder::new()
            .name("connection".to_owned())
            .stack_size(256 * 1024);
        thread.spawn(move || run(serve(hub, socket))).map(drop)
    })
}

pub(crate) fn start_prefork(worker: Worker) -> io::Result<()> {
    let hub = worker.hub;
    accept(worker, |socket| {
        run(serve(hub, socket));
        Ok(())
    })
}

fn accept(worker: Worker, mut take: impl FnMut(Socket) -> io::Result<()>) -> io::Result<()> {
    let (server, listener, lock) = (worker.server, worker.listener, worker.accept_lock);
    // A blocking accept has woken only one waiter since Linux 2.4. A poll still wakes them all.
    let herd = server.options.is(Accept::Herd);
    listener.set_nonblocking(herd)?;
    worker.ready.report(Settings::default());
    loop {
        if herd {
            let _ = rustix::event::poll(&mut [PollFd::new(&listener, PollFlags::IN)], None);
        }
        lock.iter().try_for_each(std::fs::File::lock)?;
        let accepted = listener.accept();
        lock.iter().try_for_each(std::fs::File::unlock)?;
        if accepted
            .as_ref()
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        {
            continue;
        }
        if let Err(error) = accepted.and_then(|(stream, _)| take(Socket::new(stream))) {
            run(back_off::<Socket>(error));
        }
    }
}

/// The shared loop is async, but here every call in it blocks, so one poll runs it to its end.
fn run<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a blocking stream never suspends"),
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

impl Reader for Socket {
    async fn read(&mut self, most: usize, consume: impl FnOnce(&[u8])) -> io::Result<()> {
        self.buffer = lend(&mut self.buffer, most);
        rustix::net::recv(
            &self.stream,
            rustix::buffer::spare_capacity(&mut self.buffer),
            RecvFlags::empty(),
        )?;
        consume(&self.buffer);
        Ok(())
    }
}

impl Writer for Socket {
    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out) {
        let count = match out.slices() {
            [only, []] => self.stream.write(only),
            both => self.stream.write_vectored(&both.map(IoSlice::new)),
        };
        (count, out)
    }
}

impl Stream for Socket {
    /// Shared code reads and writes files on this thread.
    type File = NoFile;

    fn socket(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }

    async fn sleep(duration: Duration) {
        thread::sleep(duration);
    }

    /// The kernel pre-empts.
    async fn yield_now() {}

    async fn send_file(&mut self, transfer: &mut Transfer) -> io::Result<()> {
        transfer.attempt(self.stream.as_fd())
    }
}
