//! What a handler can wait for. Each wait is a job that the server does by its model's own means.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_channel::oneshot;

use crate::call::{Call, CallError, Exchange, Framer, Outcome, Reply};
use crate::event::ServerEvent;
use crate::failure::Failure;
use crate::limits;

/// The name of the upstream that was given none, and that the routes call.
pub const UNNAMED_UPSTREAM: &str = "upstream";

/// A handler's way to wait, from [`Response::later`](crate::Response::later).
///
/// To wait for several things at once, join or select their futures with any library that needs no
/// runtime, such as `futures`. A future that is dropped gives its wait up. A library that is tied
/// to one runtime, such as a database client for tokio, cannot run on the others: give a blocking
/// one to [`Io::blocking`].
#[derive(Clone)]
pub struct Io(pub(crate) Arc<dyn Services>);

/// The server, as a handler that waits sees it.
pub trait Services: Send + Sync {
    /// Starts a job, and returns at once.
    fn start(&self, job: Job<'_>);
    /// Fails if the model cannot reach every subscriber.
    fn check_events(&self) -> Result<(), Failure>;
    /// Hands an event to every subscriber, and waits for none.
    fn publish(&self, event: ServerEvent);
}

/// Something that a handler has asked the server to do, and waits for.
pub enum Job<'a> {
    /// Carries out the exchange on a connection to the upstream of this name.
    Call(&'a str, Exchange),
    /// Signals the sender once this much time has passed.
    Sleep(Duration, oneshot::Sender<()>),
    /// Appends the record to the log.
    Append(Record),
    /// Reads blocks of the data file.
    Read(BlockRequest),
    /// Runs this on a thread that may block.
    Blocking(Box<dyn FnOnce() + Send>),
}

/// One append to the log.
pub struct Record {
    /// What is written.
    pub bytes: Bytes,
    /// When it counts as written.
    pub durability: Durability,
    /// Published once the record is written. The log does that itself, so that subscribers get
    /// such events in the order of the log.
    pub event: Option<ServerEvent>,
    /// Where the handler waits for the outcome.
    pub outcome: oneshot::Sender<Result<Position, Failure>>,
}

/// Blocks of one size that are to be read from the data file, all at once.
pub struct BlockRequest {
    /// The bytes in each block.
    pub size: usize,
    /// Where the blocks lie.
    pub offsets: Offsets,
    /// Where the handler waits for the blocks, which come joined in the order that was asked for.
    pub outcome: oneshot::Sender<Result<Bytes, Failure>>,
}

/// Which blocks of the data file are read.
pub enum Offsets {
    /// Those that start at these offsets.
    At(Vec<u64>),
    /// This many, at random multiples of the block size. Their bytes are not kept.
    Random(usize),
}

impl Offsets {
    /// The number of blocks.
    pub fn count(&self) -> usize {
        match self {
            Self::At(offsets) => offsets.len(),
            Self::Random(count) => *count,
        }
    }
}

/// When an append counts as done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Durability {
    /// Once the kernel has it. It outlives the process, but perhaps not the machine.
    Written,
    /// Once `fdatasync` has put it on the disk.
    Synced,
}

/// Where a record lies.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Position {
    /// The name of the log file, in the folder of `--log-dir`.
    pub file: String,
    /// Offset of the record's first byte in that file.
    pub offset: u64,
}

impl Position {
    #[doc(hidden)]
    pub fn new(file: String, offset: u64) -> Self {
        Self { file, offset }
    }
}

impl Io {
    /// Sends an HTTP request to the upstream of this name, on a pooled connection. The one that
    /// was given no name is called `upstream`.
    ///
    /// If a pooled connection turns out to be closed, an idempotent request is sent once more.
    pub async fn http(&self, upstream: &str, call: Call) -> Result<Reply, CallError> {
        let (exchange, outcome) = Exchange::http(call)?;
        self.0.start(Job::Call(upstream, exchange));
        await_reply(outcome).await
    }

    /// Sends `request` as it is, for a protocol that gives one reply to each request, and returns
    /// the reply. The request is never sent twice.
    ///
    /// `frame` is shown all that has come so far. It returns the reply's length once that is whole,
    /// `None` until then, and an error if the bytes cannot be a reply.
    pub async fn call<E: ToString>(
        &self,
        upstream: &str,
        request: impl Into<Bytes>,
        mut frame: impl FnMut(&[u8]) -> Result<Option<usize>, E> + Send + 'static,
    ) -> Result<Bytes, CallError> {
        let frame: Framer = Box::new(move |bytes| frame(bytes).map_err(|error| error.to_string()));
        let (exchange, outcome) = Exchange::framed(request.into(), frame);
        self.0.start(Job::Call(upstream, exchange));
        Ok(await_reply(outcome).await?.body)
    }

    /// Appends `record`, as it is, to the log in `--log-dir`, through the model's own file I/O.
    pub async fn append(
        &self,
        record: impl Into<Bytes>,
        durability: Durability,
    ) -> Result<Position, Failure> {
        self.append_and_publish(record.into(), durability, None)
            .await
    }

    pub(crate) async fn append_and_publish(
        &self,
        bytes: Bytes,
        durability: Durability,
        event: Option<ServerEvent>,
    ) -> Result<Position, Failure> {
        let (outcome, receiver) = oneshot::channel();
        self.0.start(Job::Append(Record {
            bytes,
            durability,
            event,
            outcome,
        }));
        let dropped = |_| Err(Failure::new(500, "the append was dropped"));
        receiver.await.unwrap_or_else(dropped)
    }

    /// Reads `length` bytes at `offset` of the file in `--data`, through the model's own file I/O.
    /// To have several reads in flight at once, join their futures.
    ///
    /// It fails with status 416 if the file ends sooner. With `--page-cache off`, both numbers must
    /// be multiples of the disk's block size.
    pub async fn read_at(&self, offset: u64, length: usize) -> Result<Bytes, Failure> {
        self.read_blocks(length, Offsets::At(vec![offset])).await
    }

    pub(crate) async fn read_blocks(
        &self,
        size: usize,
        offsets: Offsets,
    ) -> Result<Bytes, Failure> {
        let count = offsets.count() as u64;
        if !(1..=limits::BLOCKS).contains(&count)
            || !(1..=limits::BLOCK_BYTES / count).contains(&(size as u64))
        {
            let reason = "a read takes from 1 to 256 blocks, and from 1 byte to 16 MiB in all";
            return Err(Failure::new(400, reason));
        }
        let (outcome, receiver) = oneshot::channel();
        self.0.start(Job::Read(BlockRequest {
            size,
            offsets,
            outcome,
        }));
        let dropped = |_| Err(Failure::new(500, "the read was dropped"));
        receiver.await.unwrap_or_else(dropped)
    }

    /// Sends `data`, which must be UTF-8, as one event to every client of
    /// [`Response::events`](crate::Response::events). It waits for none of them.
    pub fn publish(&self, data: impl AsRef<[u8]>) -> Result<(), Failure> {
        self.0.check_events()?;
        self.0.publish(ServerEvent::new(data.as_ref())?);
        Ok(())
    }

    /// Waits on the model's own timer.
    pub async fn sleep(&self, duration: Duration) {
        let (sender, slept) = oneshot::channel();
        self.0.start(Job::Sleep(duration, sender));
        let _ = slept.await;
    }

    /// Runs `work` on a pool of threads, the same on every model, so that the worker goes on.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (sender, result) = oneshot::channel();
        let job = move || drop(sender.send(work()));
        self.0.start(Job::Blocking(Box::new(job)));
        match result.await {
            Ok(value) => value,
            // The work panicked, which ends the process.
            Err(_) => pending().await,
        }
    }
}

async fn await_reply(outcome: oneshot::Receiver<Outcome>) -> Outcome {
    let dropped = |_| Err(CallError::Failed("the call was dropped".to_owned()));
    outcome.await.unwrap_or_else(dropped)
}
