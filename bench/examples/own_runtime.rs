//! `ioduel` with one more model, `mine`, on tokio's current-thread runtime. This is the smallest
//! front-end; docs/guides/runtime.md explains it.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::time::Duration;

use ioduel::front_end::{
    Family, Model, NoFile, Reader, Received, Runnable, Runtime, SendBuffer, Server, Settings,
    Start, Worker, Writer, read_when_ready, run_worker,
};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};

static MODELS: &[Model] =
    &[Model::new("mine", Family::Readiness, "an epoll per core").start(Start::PerCore(start))];

fn main() -> std::process::ExitCode {
    ioduel::main_with(MODELS, &ioduel::Routes)
}

/// Runs on each worker's thread, and returns only on failure.
fn start(worker: Worker) -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(run_worker::<Mine>(worker, Settings::default()))
}

struct Mine;

impl Runtime for Mine {
    type Listener = TcpListener;
    type Stream = TcpStream;
    type Reader<'a> = Half<ReadHalf<'a>>;
    type Writer<'a> = Half<WriteHalf<'a>>;
    type File = NoFile;

    fn spawn(task: Runnable<Self>) {
        tokio::spawn(task.run());
    }

    fn listen(listener: std::net::TcpListener, _: &Server) -> io::Result<TcpListener> {
        TcpListener::from_std(listener)
    }

    async fn accept(listener: &mut TcpListener) -> io::Result<TcpStream> {
        Ok(listener.accept().await?.0)
    }

    fn split(stream: &mut TcpStream) -> (Self::Reader<'_>, Self::Writer<'_>) {
        let (reader, writer) = stream.split();
        (Half(reader), Half(writer))
    }

    async fn sleep(duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn yield_now() {
        tokio::task::yield_now().await;
    }
}

/// The half of a stream that reads, or the half that writes.
struct Half<T>(T);

impl Reader for Half<ReadHalf<'_>> {
    async fn read(&mut self, most: usize) -> io::Result<Received> {
        read_when_ready(most, |context, buffer| {
            let mut buffer = ReadBuf::new(buffer);
            let poll = Pin::new(&mut self.0).poll_read(context, &mut buffer);
            poll.map_ok(|()| buffer.filled().len())
        })
        .await
    }
}

impl Writer for Half<WriteHalf<'_>> {
    fn socket(&self) -> BorrowedFd<'_> {
        self.0.as_ref().as_fd()
    }

    async fn write(&mut self, out: SendBuffer) -> (io::Result<usize>, SendBuffer) {
        let count = match out.slices() {
            [only, []] => self.0.write(only).await,
            both => self.0.write_vectored(&both.map(IoSlice::new)).await,
        };
        (count, out)
    }
}
