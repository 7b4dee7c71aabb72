//! Executes one task's operations on a nonblocking socket.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::{io, mem};

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, Shutdown};

use super::aio::Aio;
use super::disk::{DiskPool, FinishedJob, Outcome};
use super::poller::{FIRST_CONNECTION, Interest, Poller, Readiness};
use crate::buffers::SendBuffer;
use crate::files::FileBuffer;
use crate::keyed::{self, Timers};
use crate::op::{Done, HeldFile, Op, TurnBudget};
use crate::task::Task;
use crate::{buffers, files, upstream};

/// What all of a loop's tasks execute their operations with.
pub(super) struct Resources<P> {
    pub poller: P,
    pub timers: Timers,
    pub disk: DiskPool,
    /// With `reads=aio`, this takes the direct reads.
    pub aio: Option<Aio>,
    /// The buffer of each read that is not part of a group's first phase.
    pub scratch: Vec<u8>,
}

/// A task, with its socket and file if it has them, and its operations that would have blocked.
pub(super) struct Connection {
    pub task: Task,
    socket: Option<OwnedFd>,
    /// The task's open file; `None` if it has none, or while the disk pool has it.
    file: Option<HeldFile>,
    has_disk_job: bool,
    /// The size of the receive that would have blocked, or 0.
    blocked_receive: u32,
    /// The connect or send that would have blocked, or the send that waits for its phase.
    blocked_write: Option<Op>,
    interest: Interest,
    /// Whether the socket may have bytes to read, so that a read is worth trying.
    readable: bool,
    /// Whether the socket may have room, so that a write is worth trying.
    writable: bool,
    hung_up: bool,
}

/// The bytes of a send, and how many of them the socket took.
pub(super) type Sent = (SendBuffer, io::Result<usize>);

/// What [`Connection::run`] does when its task asks for a send.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sends {
    /// It returns [`Stop::Send`].
    Hold,
    Execute,
}

/// Why [`Connection::run`] returned.
pub(super) enum Stop {
    /// The task has a send for [`Connection::send_held`].
    Send,
    /// The task waits for its socket, its timer, the disk or its waker.
    Wait,
    /// The task can go on, once the others have had a turn.
    Yield,
    Close,
}

impl Connection {
    /// A socket is read before it is watched, so one that brought its only request never is.
    pub fn new(task: Task, socket: Option<OwnedFd>) -> Self {
        Self {
            task,
            readable: socket.is_some(),
            socket,
            file: None,
            has_disk_job: false,
            blocked_receive: 0,
            blocked_write: None,
            interest: Interest::Nothing,
            writable: true,
            hung_up: false,
        }
    }

    /// Takes an event of its socket. Returns whether an operation was waiting for one.
    #[inline]
    pub fn notice(&mut self, event: &Readiness) -> bool {
        self.readable |= event.readable;
        self.hung_up |= event.hung_up;
        self.writable = true;
        self.blocked_receive > 0 || self.blocked_write.is_some()
    }

    pub fn is_at_rest(&self) -> bool {
        self.socket.is_none() && !self.has_disk_job
    }

    pub fn take_back(&mut self, job: FinishedJob) {
        (self.file, self.has_disk_job) = (Some(job.file), false);
        match job.outcome {
            Outcome::Read(Ok(chunk)) => self.task.complete(Done::Read(Ok(&chunk))),
            Outcome::Read(Err(error)) => self.task.complete(Done::Read(Err(error))),
            Outcome::Written(count) => self.task.complete(Done::Written(count)),
        }
    }

    /// Makes the receive that the task waits for, if it can succeed and `room` is large enough.
    /// The caller tells the task the outcome.
    #[inline(always)]
    pub fn receive_ahead(&mut self, room: &mut [u8]) -> Option<Result<usize, Errno>> {
        let buffer = room.get_mut(..self.blocked_receive as usize);
        match self.receive(buffer.filter(|buffer| !buffer.is_empty())?) {
            Err(Errno::AGAIN) => None,
            bytes => {
                self.blocked_receive = 0;
                Some(bytes.map(<[u8]>::len))
            }
        }
    }

    /// Makes the send that [`Connection::run`] has held. The caller tells the task the outcome,
    /// unless the send would block.
    #[inline(always)]
    pub fn send_held(&mut self) -> Option<Sent> {
        let is_held = |op: &mut Op| self.writable && matches!(op, Op::Send(_));
        match self.blocked_write.take_if(is_held) {
            Some(Op::Send(out)) => self.send(out),
            _ => None,
        }
    }

    /// Executes operations until the task has to wait.
    #[inline(always)]
    pub fn run(
        &mut self,
        key: usize,
        resources: &mut Resources<impl Poller>,
        sends: Sends,
    ) -> Stop {
        let (mut budget, waker) = (TurnBudget::default(), keyed::waker(key));
        while !budget.is_spent() {
            let op = if self.blocked_receive > 0 && self.readable {
                let most = mem::take(&mut self.blocked_receive) as usize;
                Op::Receive { most }
            } else if let Some(op) = self.blocked_write.take_if(|_| self.writable) {
                op
            } else if let Some(op) = self.task.poll_op(&waker) {
                op
            } else if self.await_socket(key, &mut resources.poller) {
                return Stop::Wait;
            } else {
                continue;
            };
            budget.spend(&op);
            match op {
                Op::Connect(address) => match self.connect(address) {
                    Err(Errno::INPROGRESS | Errno::ALREADY) => self.block(op),
                    result => {
                        self.connected(key, &mut resources.poller, result.map_err(Into::into))
                    }
                },
                Op::Receive { most } => match self.receive(&mut resources.scratch[..most]) {
                    Err(Errno::AGAIN) => self.blocked_receive = most as u32,
                    bytes => self
                        .task
                        .complete(Done::Received(bytes.map_err(Into::into))),
                },
                Op::Send(_) if sends == Sends::Hold => {
                    self.blocked_write = Some(op);
                    return Stop::Send;
                }
                Op::Send(out) => {
                    if let Some((out, count)) = self.send(out) {
                        self.task.complete(Done::Sent(out, count));
                    }
                }
                Op::SendFile(mut transfer) => match transfer.attempt(self.socket()) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        self.block(Op::SendFile(transfer));
                    }
                    result => self.task.complete(Done::FileSent(transfer, result)),
                },
                Op::Shutdown => {
                    let result = rustix::net::shutdown(self.socket(), Shutdown::Write);
                    self.task
                        .complete(Done::ShutDown(result.map_err(Into::into)));
                }
                Op::HoldFile(file) => self.file = file,
                Op::ReadAt {
                    offset,
                    length,
                    is_direct,
                } => {
                    let mut buffer = FileBuffer::new(length);
                    let file = self.file.as_ref().expect("the task has a file");
                    if !is_direct && buffer.read_if_cached(file, offset) {
                        self.task.complete(Done::Read(Ok(&buffer)));
                    } else if is_direct && let Some(aio) = &mut resources.aio {
                        aio.start(key, self.lend_file(), offset, buffer);
                    } else {
                        resources.disk.start(key, self.lend_file(), move |file| {
                            Outcome::Read(buffer.read(file, offset))
                        });
                    }
                }
                Op::WriteAt(write) => resources.disk.start(key, self.lend_file(), move |file| {
                    Outcome::Written(files::write_at(
                        file,
                        &write.bytes,
                        write.offset,
                        write.sync,
                    ))
                }),
                Op::Sleep(duration) => resources.timers.start(key, duration),
                Op::CancelSleep => resources.timers.cancel(key),
                Op::Yield => break,
                Op::Close => return Stop::Close,
            }
        }
        Stop::Yield
    }

    #[inline]
    pub fn watch(&mut self, key: usize, poller: &mut impl Poller, new: Interest) -> io::Result<()> {
        match mem::replace(&mut self.interest, new) {
            old if old == new => Ok(()),
            old => poller.watch(self.socket(), key + FIRST_CONNECTION, old, new),
        }
    }

    /// Watches for what would have blocked. If that fails, so do those operations, and it returns
    /// `false`.
    #[inline]
    fn await_socket(&mut self, key: usize, poller: &mut impl Poller) -> bool {
        let interest = match (self.blocked_receive > 0, self.blocked_write.is_some()) {
            (false, false) => return true,
            (true, false) => Interest::Read,
            (false, true) => Interest::Write,
            (true, true) => Interest::Both,
        };
        let watched = self.watch(key, poller, interest);
        watched
            .map_err(|error| self.fail_blocked(key, poller, error))
            .is_ok()
    }

    #[cold]
    fn fail_blocked(&mut self, key: usize, poller: &mut impl Poller, error: io::Error) {
        let same = || error.kind().into();
        match self.blocked_write.take() {
            Some(Op::Send(out)) => self.task.complete(Done::Sent(out, Err(same()))),
            Some(Op::SendFile(file)) => self.task.complete(Done::FileSent(file, Err(same()))),
            Some(_) => self.connected(key, poller, Err(same())),
            None => {}
        }
        if mem::take(&mut self.blocked_receive) > 0 {
            self.task.complete(Done::Received(Err(error)));
        }
    }

    fn block(&mut self, op: Op) {
        (self.blocked_write, self.writable) = (Some(op), false);
    }

    /// The first call starts to connect, and each further one says what has become of that.
    fn connect(&mut self, address: &SocketAddr) -> Result<(), Errno> {
        if self.socket.is_none() {
            let socket = upstream::new_socket(address, true);
            self.socket =
                Some(socket.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?);
        }
        rustix::net::connect(self.socket(), address)
    }

    /// After a failure the task may try another address, on a new socket.
    fn connected(&mut self, key: usize, poller: &mut impl Poller, result: io::Result<()>) {
        if result.is_err() {
            poller.forget(key + FIRST_CONNECTION);
            (self.socket, self.interest) = (None, Interest::Nothing);
            (self.readable, self.hung_up) = (false, false);
        }
        self.task.complete(Done::Connected(result));
    }

    #[inline(always)]
    fn receive<'a>(&mut self, buffer: &'a mut [u8]) -> Result<&'a [u8], Errno> {
        if !self.readable {
            return Err(Errno::AGAIN);
        }
        let result = rustix::net::recv(self.socket(), &mut *buffer, RecvFlags::empty());
        // A hangup that leaves nothing to read was that of an earlier holder of this token.
        let (count, _) = result.inspect_err(|_| (self.readable, self.hung_up) = (false, false))?;
        // A short read has drained the socket, which saves the read that would say so.
        self.readable = count == buffer.len() || self.hung_up;
        Ok(&buffer[..count])
    }

    #[inline(always)]
    fn send(&mut self, out: SendBuffer) -> Option<Sent> {
        match buffers::send(self.socket(), &out, SendFlags::empty()) {
            Err(Errno::AGAIN) => {
                self.block(Op::Send(out));
                None
            }
            count => Some((out, count.map_err(Into::into))),
        }
    }

    #[inline(always)]
    fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_ref().expect("the task has a socket").as_fd()
    }

    fn lend_file(&mut self) -> HeldFile {
        self.has_disk_job = true;
        self.file.take().expect("the task has a file")
    }
}
