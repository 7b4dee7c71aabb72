//! Executes one task's operations on the ring.

use std::fs::File;
use std::io;

use ioduel_sys::ring::OperationId;

use super::event::{Event, OwnBuffer, Socket};
use super::ops::Ops;
use super::setup::BUFFER_SIZE;
use crate::buffers::{self, SMALL_READ};
use crate::keyed::{self, Timers};
use crate::op::{Done, HeldFile, Op};
use crate::task::Task;
use crate::upstream;

/// The state of the ring's receive, which can outlive the task's: a multishot one stays armed.
#[derive(Clone, Copy, PartialEq)]
enum Receive {
    /// There has been none yet. The first is single-shot, so that a connection with only one
    /// request has none to cancel.
    Fresh,
    Unarmed,
    Armed(OperationId),
    Cancelling(OperationId),
    /// It found no provided buffer, and waits for its turn to be armed again.
    Starved,
}

/// A task, with its socket and file if it has them, and its requests in flight.
pub(super) struct Connection {
    pub task: Task,
    pub socket: Option<Socket>,
    file: Option<HeldFile>,
    /// The connect or send in flight, which a close must cancel.
    cancellable: Option<OperationId>,
    /// Whether an immediate send is in flight. Its success wakes no one.
    sends_immediately: bool,
    write: Option<Box<PendingWrite>>,
    receive: Receive,
    /// The size of the receive that the task waits for, or 0.
    wanted: u32,
    is_closing: bool,
    /// Whether the task's reads are too large for the ring's provided buffers.
    has_large_reads: bool,
    /// Receives go into this while its reads are large, and with `buffers=off`.
    buffer: Option<OwnBuffer>,
}

/// A file write and the sync that is linked to it, until both have completed.
struct PendingWrite {
    length: usize,
    written: Option<io::Result<usize>>,
    synced: Option<io::Result<()>>,
}

impl Connection {
    pub fn new(task: Task, socket: Option<Socket>) -> Self {
        Self {
            task,
            socket,
            file: None,
            cancellable: None,
            sends_immediately: false,
            write: None,
            receive: Receive::Fresh,
            wanted: 0,
            is_closing: false,
            has_large_reads: false,
            buffer: None,
        }
    }

    /// Starts what the task asks for. Returns whether it has ended, with nothing in flight.
    #[inline(always)]
    pub fn run(&mut self, key: usize, ops: &mut Ops, timers: &mut Timers) -> bool {
        let waker = keyed::waker(key);
        // Something has happened since the send was queued, so the task may now need its outcome.
        // A woken task keeps the loop from waiting.
        if self.sends_immediately {
            waker.wake_by_ref();
        }
        while !self.is_closing
            && let Some(op) = self.task.poll_op(&waker)
        {
            match op {
                Op::Connect(address) => match upstream::new_socket(address, false) {
                    Ok(socket) => self.cancellable = Some(ops.connect(key, socket, *address)),
                    Err(error) => self.task.complete(Done::Connected(Err(error))),
                },
                Op::Receive { most } => self.wanted = most as u32,
                Op::Send(out)
                    if matches!(self.receive, Receive::Armed(_))
                        && self.task.only_receives_after_send()
                        && ops.can_send_immediately(&out) =>
                {
                    self.sends_immediately = true;
                    ops.send_immediately(key, self.socket(), out);
                }
                Op::Send(out) => self.cancellable = Some(ops.send(key, self.socket(), out)),
                Op::SendFile(transfer) => {
                    self.cancellable = Some(ops.transfer(key, self.socket(), transfer));
                }
                Op::Shutdown => {
                    if let Some(result) = ops.shutdown(key, self.socket()) {
                        self.task.complete(Done::ShutDown(result));
                    }
                }
                Op::HoldFile(file) => self.file = file,
                Op::ReadAt { offset, length, .. } => ops.read_at(key, self.file(), offset, length),
                Op::WriteAt(write) => {
                    self.write = Some(Box::new(PendingWrite {
                        length: write.bytes.len(),
                        written: None,
                        synced: (!write.sync).then_some(Ok(())),
                    }));
                    ops.write_at(key, self.file(), write);
                }
                Op::Sleep(duration) => timers.start(key, duration),
                Op::CancelSleep => timers.cancel(key),
                Op::Yield => {
                    waker.wake_by_ref();
                    break;
                }
                Op::Close => {
                    self.is_closing = true;
                    timers.cancel(key);
                    self.cancel_if_closing(ops);
                }
            }
        }
        match self.receive {
            // A close neither ends a pending receive nor sends FIN while there is one. And a
            // multishot receive knows no back-pressure.
            Receive::Armed(_) if self.is_closing || self.task.is_backlogged() => {
                self.cancel_receive(key, ops);
            }
            Receive::Armed(_) | Receive::Cancelling(_) => {}
            _ if self.is_closing => return self.cancellable.is_none() && !self.sends_immediately,
            Receive::Fresh | Receive::Unarmed if self.wanted > 0 => self.arm(key, ops),
            Receive::Fresh | Receive::Unarmed | Receive::Starved => {}
        }
        false
    }

    /// Takes the completion of one of its requests.
    #[inline(always)]
    pub fn complete(&mut self, key: usize, ops: &mut Ops, event: Event<'_>) {
        match event {
            Event::Received {
                bytes: Ok(bytes),
                more,
            } => self.received(key, ops, bytes, more),
            Event::Received {
                bytes: Err(error), ..
            } => self.receive_failed(error),
            Event::ReceivedInto(buffer) => {
                self.received(key, ops, &buffer, false);
                self.buffer = Some(buffer);
            }
            Event::Done(Done::Sent(out, Err(error)))
                if error.kind() == io::ErrorKind::WouldBlock && !self.is_closing =>
            {
                self.sends_immediately = false;
                self.cancellable = Some(ops.send(key, self.socket(), out));
            }
            Event::Done(done) => {
                (self.cancellable, self.sends_immediately) = (None, false);
                self.task.complete(done);
            }
            Event::ConnectedUnregistered(socket) => {
                self.cancellable = Some(ops.register(key, socket))
            }
            Event::Connected(socket) => {
                self.cancellable = None;
                let result = socket.map(|socket| self.socket = Some(socket));
                self.task.complete(Done::Connected(result));
            }
            Event::Read(Ok(chunk)) => self.task.complete(Done::Read(Ok(&chunk))),
            Event::Read(Err(error)) => self.task.complete(Done::Read(Err(error))),
            Event::Written(count) => self.update_write(|write| write.written = Some(count)),
            Event::Synced(result) => self.update_write(|write| write.synced = Some(result)),
            Event::CancelMissed => {
                if let Receive::Cancelling(operation) = self.receive {
                    ops.cancel(key, operation);
                }
            }
            Event::Accepted { .. } | Event::Readable => unreachable!("these belong to no task"),
        }
    }

    pub fn is_starved(&self) -> bool {
        self.receive == Receive::Starved
    }

    /// Lets a starved receive be armed again.
    pub fn end_starving(&mut self) {
        if self.is_starved() {
            self.receive = Receive::Unarmed;
        }
    }

    /// Once the receive has ended, [`Connection::run`] arms a new one if the task still waits.
    pub fn cancel_receive(&mut self, key: usize, ops: &mut Ops) {
        if let Receive::Armed(operation) = self.receive {
            self.receive = Receive::Cancelling(operation);
            ops.cancel(key, operation);
        }
    }

    /// Cancels the connect or send of a task that has closed. A cancel can miss, so the loop
    /// repeats this from time to time.
    pub fn cancel_if_closing(&self, ops: &mut Ops) {
        if let Some(request) = self.cancellable.filter(|_| self.is_closing) {
            ops.cancel_quietly(request);
        }
    }

    fn arm(&mut self, key: usize, ops: &mut Ops) {
        let most = self.wanted as usize;
        self.has_large_reads &= most > SMALL_READ;
        self.receive = Receive::Armed(if ops.features().buffers && !self.has_large_reads {
            self.buffer = None;
            // With no limit, megabytes of an upstream's reply could come before it has its memory.
            let may_repeat =
                ops.features().multishot_bytes.is_some() || matches!(self.task, Task::Client(_));
            ops.receive(
                key,
                self.socket(),
                most,
                may_repeat && self.receive != Receive::Fresh,
            )
        } else {
            let mut buffer = self.buffer.take().unwrap_or_default();
            buffers::prepare_for_read(&mut buffer, most);
            ops.receive_into(key, self.socket(), buffer)
        });
    }

    #[inline(always)]
    fn received(&mut self, key: usize, ops: &mut Ops, bytes: &[u8], more: bool) {
        if !more {
            self.receive = Receive::Unarmed;
        }
        if bytes.len() >= BUFFER_SIZE {
            self.has_large_reads = true;
            self.cancel_receive(key, ops);
        }
        self.wanted = 0;
        self.task.complete(Done::Received(Ok(bytes)));
    }

    fn receive_failed(&mut self, error: io::Error) {
        self.receive = Receive::Unarmed;
        match error.raw_os_error() {
            Some(libc::ENOBUFS) => self.receive = Receive::Starved,
            Some(libc::ECANCELED) => {}
            _ => {
                self.wanted = 0;
                self.task.complete(Done::Received(Err(error)));
            }
        }
    }

    fn update_write(&mut self, update: impl FnOnce(&mut PendingWrite)) {
        let mut write = self.write.take().expect("a write is in flight");
        update(&mut write);
        let PendingWrite {
            length,
            written: Some(written),
            synced: Some(synced),
        } = *write
        else {
            self.write = Some(write);
            return;
        };
        // A short write cancels its sync. The task writes the rest, and syncs then.
        let synced = synced.or_else(|error| match &written {
            Ok(count) if *count < length && error.raw_os_error() == Some(libc::ECANCELED) => Ok(()),
            _ => Err(error),
        });
        self.task.complete(Done::Written(
            written.and_then(|count| synced.map(|()| count)),
        ));
    }

    #[inline(always)]
    fn socket(&self) -> &Socket {
        self.socket.as_ref().expect("the task has a socket")
    }

    fn file(&self) -> &File {
        self.file.as_ref().expect("the task has a file")
    }
}
