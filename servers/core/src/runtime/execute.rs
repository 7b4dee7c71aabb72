//! Executes one task's operations on an async runtime.

use std::future::poll_fn;
use std::io;
use std::mem;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use rustix::net::Shutdown;

use super::traits::{File, Reader, Runtime, Writer};
use crate::buffers::Received;
use crate::files::FileBuffer;
use crate::op::{Done, HeldFile, Op, TurnBudget};
use crate::task::Task;

/// Why [`execute`] returned. It borrows the stream, so whatever replaces or ends that is done
/// outside.
enum Stop {
    Connect(&'static SocketAddr),
    /// `dropped_io` says that a read or a write was still in flight.
    Close {
        dropped_io: bool,
    },
}

/// Runs `task` to its end. `stream` is its socket, if it has one yet, and `data` is the data file.
pub(super) async fn run<R: Runtime>(
    task: &mut Task,
    stream: &mut Option<R::Stream>,
    data: Option<&R::File>,
) {
    loop {
        match execute::<R>(task, stream.as_mut(), data).await {
            Stop::Connect(address) => match Box::pin(connect::<R>(task, *address)).await {
                Some(result) => {
                    task.complete(Done::Connected(result.map(|new| *stream = Some(new))))
                }
                None => return,
            },
            Stop::Close { dropped_io } => {
                // Some runtimes never cancel an operation that is dropped. A shutdown ends it.
                if let Some(stream) = stream.as_mut().filter(|_| dropped_io) {
                    let _ = rustix::net::shutdown(R::split(stream).1.socket(), Shutdown::Both);
                }
                return;
            }
        }
    }
}

/// Returns `None` if the task closes first, which is all that it can ask for meanwhile.
async fn connect<R: Runtime>(
    task: &mut Task,
    address: SocketAddr,
) -> Option<io::Result<R::Stream>> {
    let mut connecting = pin!(R::connect(address));
    let connected = poll_fn(|context| match task.poll_op(context.waker()) {
        Some(_) => Poll::Ready(None),
        None => connecting.as_mut().poll(context).map(Some),
    });
    Some(connected.await?.and_then(|mut stream| {
        rustix::net::sockopt::set_tcp_nodelay(R::split(&mut stream).1.socket(), true)?;
        Ok(stream)
    }))
}

async fn execute<R: Runtime>(
    task: &mut Task,
    stream: Option<&mut R::Stream>,
    data: Option<&R::File>,
) -> Stop {
    // Each half of the stream is either here, or in the future that uses it.
    let (mut reader, mut writer) = stream.map(R::split).unzip();
    let (mut reading, mut writing) = (pin!(None), pin!(None));
    let (mut sleeping, mut file, mut budget) = (None, None, TurnBudget::default());
    loop {
        // Operations on the socket and the timer run side by side, and are polled here.
        let op = poll_fn(|context| {
            // A future is polled when the task is woken, and when it is new.
            let (mut poll_read, mut poll_write, mut poll_sleep) = (true, true, true);
            // A receive that only watches for a hang-up is polled last, and not at all in a wake-up
            // for a send: the send would fail, and the sweep wakes the task again in any case.
            let (mut defers_read, mut has_sent) =
                (task.awaits_handler_or_events(), writing.is_some());
            poll_read &= !defers_read;
            loop {
                if poll_read && let Some((half, bytes)) = finish(reading.as_mut(), context) {
                    reader = Some(half);
                    received(task, bytes);
                }
                if poll_write && let Some((half, done)) = finish(writing.as_mut(), context) {
                    writer = Some(half);
                    task.complete(done);
                }
                if poll_sleep && finish(Pin::new(&mut sleeping), context).is_some() {
                    task.complete(Done::Slept);
                }
                (poll_read, poll_write, poll_sleep) = (false, false, false);
                if budget.is_spent() && writing.is_none() {
                    return Poll::Ready(Op::Yield);
                }
                let Some(op) = task.poll_op(context.waker()) else {
                    if mem::take(&mut defers_read) && !(has_sent && task.awaits_handler_or_events())
                    {
                        poll_read = true;
                        continue;
                    }
                    budget = TurnBudget::default();
                    return Poll::Pending;
                };
                budget.spend(&op);
                match op {
                    Op::Receive { most } => {
                        reading.set(reader.take().map(|reader| read(reader, most)));
                        poll_read = true;
                    }
                    Op::Send(_) | Op::SendFile(_) => {
                        writing.set(writer.take().map(|writer| write(writer, op)));
                        (poll_write, has_sent) = (true, true);
                    }
                    Op::Sleep(duration) => {
                        (sleeping, poll_sleep) = (Some(Box::pin(R::sleep(duration))), true);
                    }
                    Op::CancelSleep => sleeping = None,
                    other => return Poll::Ready(other),
                }
            }
        });
        // The others are awaited to their end. They are boxed, so that they do not swell every task.
        match op.await {
            Op::Connect(address) => return Stop::Connect(address),
            Op::Shutdown => {
                let socket = writer.as_ref().expect("no write is in flight").socket();
                let result = rustix::net::shutdown(socket, Shutdown::Write);
                task.complete(Done::ShutDown(result.map_err(Into::into)));
            }
            Op::HoldFile(Some(HeldFile::Own(own))) => file = Some(Box::new(R::File::adopt(own))),
            Op::HoldFile(_) => file = None,
            Op::ReadAt { offset, length, .. } => {
                let file = file.as_deref().or(data).expect("the task has a file");
                match Box::pin(file.read_at(offset, FileBuffer::new(length))).await {
                    Ok(chunk) => task.complete(Done::Read(Ok(&chunk))),
                    Err(error) => task.complete(Done::Read(Err(error))),
                }
            }
            Op::WriteAt(write) => {
                let file = file.as_deref().expect("the task has a file");
                let count = Box::pin(file.write_at(write.bytes, write.offset, write.sync)).await;
                task.complete(Done::Written(count));
            }
            Op::Yield => {
                budget = TurnBudget::default();
                Box::pin(R::yield_now()).await;
            }
            Op::Close => {
                let dropped_io = reading.is_some() || writing.is_some();
                return Stop::Close { dropped_io };
            }
            _ => unreachable!("it was started above"),
        }
    }
}

async fn read<R: Reader>(mut reader: R, most: usize) -> (R, io::Result<Received>) {
    let bytes = reader.read(most).await;
    (reader, bytes)
}

#[inline(always)]
fn received(task: &mut Task, bytes: io::Result<Received>) {
    match bytes {
        Ok(bytes) => task.complete(Done::Received(Ok(&bytes))),
        Err(error) => task.complete(Done::Received(Err(error))),
    }
}

async fn write<W: Writer>(mut writer: W, op: Op) -> (W, Done<'static>) {
    let done = match op {
        Op::Send(out) => {
            let (count, out) = writer.write(out).await;
            Done::Sent(out, count)
        }
        Op::SendFile(mut transfer) => {
            let result = Box::pin(writer.send_file(&mut transfer)).await;
            Done::FileSent(transfer, result)
        }
        _ => unreachable!("it is a send"),
    };
    (writer, done)
}

/// Polls the future, if there is one. Once it is ready, drops it and returns its output.
#[inline(always)]
fn finish<F: Future>(
    mut future: Pin<&mut Option<F>>,
    context: &mut Context<'_>,
) -> Option<F::Output> {
    let Poll::Ready(output) = future.as_mut().as_pin_mut()?.poll(context) else {
        return None;
    };
    future.set(None);
    Some(output)
}
