//! `threads` and `prefork`: the kernel's scheduler does all the waiting.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, RawFd};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::net::RecvFlags;

use crate::buffers::{self, Out};
use crate::files;
use crate::runtime::{Stream, back_off, serve};
use crate::server::Worker;

pub(crate) fn start_threads(worker: Worker) -> io::Result<()> {
    let server = worker.server;
    accept(worker, |connection| {
        let thread = thread::Builder::new()
            .name("connection".to_owned())
            .stack_size(256 * 1024);
        thread
            .spawn(move || run(serve(server, connection)))
            .map(drop)
    })
}

pub(crate) fn start_prefork(worker: Worker) -> io::Result<()> {
    let server = worker.server;
    accept(worker, |connection| {
        run(serve(server, connection)).or(Ok(()))
    })
}

fn accept(worker: Worker, mut take: impl FnMut(Connection) -> io::Result<()>) -> io::Result<()> {
    let Worker {
        server,
        listener,
        lock,
        ready,
    } = worker;
    // A blocking accept has woken only one waiter since Linux 2.4. A poll still wakes them all.
    let herd = server.options.is("accept", "herd");
    listener.set_nonblocking(herd)?;
    ready.report("");
    loop {
        if herd {
            let _ = rustix::event::poll(&mut [PollFd::new(&listener, PollFlags::IN)], None);
        }
        lock.iter().try_for_each(File::lock)?;
        let accepted = listener.accept();
        lock.iter().try_for_each(File::unlock)?;
        if accepted
            .as_ref()
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        {
            continue;
        }
        if let Err(error) = accepted.and_then(|(stream, _)| {
            take(Connection {
                stream,
                buffer: Vec::new(),
            })
        }) {
            run(back_off::<Connection>(error));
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
        self.buffer = buffers::for_next_read(std::mem::take(&mut self.buffer));
        rustix::net::recv(
            &self.stream,
            rustix::buffer::spare_capacity(&mut self.buffer),
            RecvFlags::empty(),
        )?;
        Ok(consume(&self.buffer))
    }

    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out) {
        let count = match out.slices() {
            [only, []] => self.stream.write(only),
            both => self.stream.write_vectored(&both.map(IoSlice::new)),
        };
        (count, out)
    }

    fn adopt(file: File) -> io::Result<File> {
        Ok(file)
    }

    async fn read_file<R>(
        file: &File,
        offset: u64,
        length: usize,
        consume: impl FnOnce(&[u8]) -> R,
    ) -> io::Result<R> {
        Ok(consume(&files::read_at(file, offset, length)?))
    }

    async fn sleep(duration: Duration) {
        thread::sleep(duration);
    }

    /// The kernel pre-empts.
    async fn yield_now() {}
}
