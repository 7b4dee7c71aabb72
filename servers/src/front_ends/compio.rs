//! `compio` and `compio-epoll`: the same code, and only the driver differs.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, IntoRawFd};
use std::time::Duration;

use compio::buf::{BufResult, IoBuf, IoVectoredBuf};
use compio::driver::{DriverType, ProactorBuilder};
use compio::fs;
use compio::io::{AsyncRead, AsyncReadAt, AsyncWrite, AsyncWriteAt};
use compio::net::{TcpListener, TcpStream};
use compio::runtime::{Runtime, spawn};
use futures_lite::StreamExt;
use ioduel_servers_core::front_end::*;

pub(crate) fn start(worker: Worker) -> io::Result<()> {
    let (tuning, mut proactor) = (Tuning::new(worker.server)?, ProactorBuilder::new());
    let (defer, coop) = (
        tuning.taskrun == Taskrun::Defer,
        tuning.taskrun == Taskrun::Coop,
    );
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
    worker.listener.set_nonblocking(true)?;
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
    let runtime = Runtime::builder().with_proactor(proactor).build()?;
    assert_eq!(
        runtime.driver_type(),
        driver,
        "compio chose the other driver"
    );
    // As a task it takes turns with the connections, where the main future would wait for them.
    let accept = accept(worker, settings);
    runtime.block_on(async { spawn(accept).await.expect("a panic ends the process") })
}

async fn accept(worker: Worker, settings: Settings) -> io::Result<()> {
    let listener = TcpListener::from_std(worker.listener)?;
    // Wakes from other threads would need the feature `sync`, which taxes every sleep.
    let adopt = |socket: std::net::TcpStream| {
        socket.set_nonblocking(Runtime::with_current(|runtime| {
            runtime.driver_type().is_polling()
        }))?;
        TcpStream::from_std(socket).map(Socket::new)
    };
    spawn(relay_wakes(worker.hub, adopt)?).detach();
    let run = |errand: Errand| spawn(errand.run::<Socket>()).detach();
    spawn(errands(worker.hub, run)).detach();
    spawn(keep_log::<Socket>(worker.hub)).detach();
    worker.ready.report(settings);
    let mut incoming = listener.incoming();
    let multishot = !worker.server.shares_listener();
    loop {
        let accepted = if multishot {
            incoming.next().await.expect("the stream is endless")
        } else {
            listener.accept().await.map(|(stream, _)| stream)
        };
        match accepted {
            Ok(stream) => spawn(serve(worker.hub, Socket::new(stream))).detach(),
            Err(error) => back_off::<Socket>(error).await,
        }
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
        let count;
        BufResult(count, self.buffer) = self.stream.read(lend(&mut self.buffer, most)).await;
        count.map(|_| consume(&self.buffer))
    }
}

impl Writer for Socket {
    async fn write(&mut self, out: Out) -> (io::Result<usize>, Out) {
        let BufResult(count, Owned(out)) = if out.slices()[1].is_empty() {
            self.stream.write(Owned(out)).await
        } else {
            self.stream.write_vectored(Owned(out)).await
        };
        (count, out)
    }
}

impl Stream for Socket {
    type File = Disk;

    fn socket(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }

    async fn sleep(duration: Duration) {
        compio::time::sleep(duration).await;
    }

    /// Tasks that only yield pass the turn among themselves, and no one looks for I/O or timers.
    async fn yield_now() {
        Runtime::with_current(|runtime| runtime.poll_with(Some(Duration::ZERO)));
        futures_lite::future::yield_now().await;
    }
}

impl Connect for Socket {
    type Reader = Self;
    type Writer = Self;

    async fn connect(address: SocketAddr) -> io::Result<Self> {
        TcpStream::connect(address).await.map(Self::new)
    }

    fn split(self) -> (Self, Self) {
        (Self::new(self.stream.clone()), self)
    }
}

struct Disk(fs::File);

impl File for Disk {
    fn adopt(file: std::fs::File) -> Self {
        // SAFETY: the descriptor is an open file, and its ownership passes to compio.
        Self(unsafe { fs::File::from_raw_fd(file.into_raw_fd()) })
    }

    async fn read(
        &self,
        offset: u64,
        length: usize,
        consume: impl FnOnce(&[u8]),
    ) -> io::Result<()> {
        let BufResult(count, chunk) = self.0.read_at(Vec::with_capacity(length), offset).await;
        count.map(|_| consume(&chunk))
    }

    async fn write(&self, bytes: Bytes, offset: u64, sync: bool) -> io::Result<usize> {
        let count = (&self.0).write_at(bytes, offset).await.0?;
        if sync {
            self.0.sync_data().await?;
        }
        Ok(count)
    }
}

struct Owned(Out);

impl IoBuf for Owned {
    fn as_init(&self) -> &[u8] {
        self.0.slices()[0]
    }
}

impl IoVectoredBuf for Owned {
    fn iter_slice(&self) -> impl Iterator<Item = &[u8]> {
        self.0.slices().into_iter()
    }
}
