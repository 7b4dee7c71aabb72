//! One connection's operations on a nonblocking socket.

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, Shutdown};

use super::poller::{FIRST_CONNECTION, Interest, Poller, Readiness};
use crate::buffers::Out;
use crate::deadline::Deadline;
use crate::files::Transfer;
use crate::hub::Hub;
use crate::party::Party;
use crate::session::{Done, Op, Session, Streak};
use crate::upstream::Link;

pub(super) struct Connection {
    /// Before `socket`, so that it drops first.
    party: Party,
    socket: OwnedFd,
    file: Option<File>,
    /// The size of the receive that would have blocked, or 0.
    wanted: u32,
    /// The send that would have blocked.
    unsent: Option<Unsent>,
    interest: Interest,
    /// A read may find something.
    readable: bool,
    /// A write may find room.
    writable: bool,
    hung_up: bool,
}

enum Unsent {
    Bytes(Out),
    File(Box<Transfer>),
}

/// Why a connection stopped.
pub(super) enum Stop {
    /// Until its socket is ready, or its bell rings.
    Idle,
    /// The same, or until this time.
    Alarm(Instant),
    Sleep(Duration),
    ReadFile {
        file: File,
        offset: u64,
        length: usize,
    },
    Budget,
    Close,
}

impl Connection {
    /// It is read before it is watched: one that brought its only request never is.
    pub fn accepted(hub: &'static Hub, socket: OwnedFd) -> Self {
        // SAFETY: the session drops before the socket.
        let session = Session::new(hub, unsafe { Deadline::swept(socket.as_fd()) });
        Self::new(Party::Client(session), socket, true)
    }

    /// Starts to connect. Until that is done a send would block, and its failure fails the send.
    pub fn dial(mut link: Link, key: usize) -> Option<Self> {
        let upstream = link.needs_socket().then(|| link.upstream())?;
        let connecting = upstream.socket(true).and_then(|socket| {
            match rustix::net::connect(&socket, &upstream.address) {
                Ok(()) | Err(Errno::INPROGRESS) => Ok(socket.into()),
                Err(errno) => Err(errno.into()),
            }
        });
        let socket = connecting
            .map_err(|error| link.fail_to_connect(error))
            .ok()?;
        link.ear.listen_as_key(key);
        Some(Self::new(Party::Upstream(Box::new(link)), socket, false))
    }

    fn new(party: Party, socket: OwnedFd, readable: bool) -> Self {
        Self {
            party,
            socket,
            file: None,
            wanted: 0,
            unsent: None,
            interest: Interest::Nothing,
            readable,
            writable: true,
            hung_up: false,
        }
    }

    /// Returns whether it waits for its socket, and not for its handler, a timer, a file or its
    /// next turn.
    #[inline]
    pub fn notice(&mut self, event: &Readiness) -> bool {
        self.readable |= event.readable;
        self.hung_up |= event.hung_up;
        self.writable = true;
        self.wanted > 0 || self.unsent.is_some()
    }

    pub fn slept(&mut self) {
        self.party.complete(Done::Slept);
    }

    pub fn file_read(&mut self, file: File, chunk: io::Result<Vec<u8>>) {
        self.file = Some(file);
        match chunk {
            Ok(chunk) => self.party.complete(Done::FileRead(Ok(&chunk))),
            Err(error) => self.party.complete(Done::FileRead(Err(error))),
        }
    }

    /// Executes operations until one has to wait.
    #[inline(always)]
    pub fn run(&mut self, key: usize, poller: &mut impl Poller, scratch: &mut [u8]) -> Stop {
        let mut streak = Streak::default();
        while !streak.is_long() {
            let op = if self.wanted > 0 && self.readable {
                let most = mem::take(&mut self.wanted) as usize;
                Op::Receive { most }
            } else if let Some(unsent) = self.unsent.take_if(|_| self.writable) {
                match unsent {
                    Unsent::Bytes(out) => Op::Send(out),
                    Unsent::File(transfer) => Op::SendFile(transfer),
                }
            } else if let Some(op) = self.party.poll_op() {
                op
            } else if self.await_socket(key, poller) {
                return Stop::Idle;
            } else {
                continue;
            };
            streak.count(&op);
            match op {
                Op::Receive { most } => match self.receive(&mut scratch[..most]) {
                    Err(Errno::AGAIN) => self.wanted = most as u32,
                    bytes => (self.party).complete(Done::Received(bytes.map_err(Into::into))),
                },
                Op::Send(out) => match self.send(&out) {
                    Err(Errno::AGAIN) => {
                        (self.unsent, self.writable) = (Some(Unsent::Bytes(out)), false)
                    }
                    count => (self.party).complete(Done::Sent(out, count.map_err(Into::into))),
                },
                Op::SendFile(mut transfer) => match transfer.attempt(self.socket.as_fd()) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        (self.unsent, self.writable) = (Some(Unsent::File(transfer)), false);
                    }
                    result => self.party.complete(Done::FileSent(transfer, result)),
                },
                Op::Wait => {
                    return self
                        .party
                        .listen_as_key(key)
                        .map_or(Stop::Idle, Stop::Alarm);
                }
                Op::Sleep(duration) => return Stop::Sleep(duration),
                Op::HoldFile(file) => self.file = file,
                Op::ReadFile { offset, length } => {
                    let file = self.file.take().expect("a file is held");
                    return Stop::ReadFile {
                        file,
                        offset,
                        length,
                    };
                }
                Op::Shutdown => {
                    let result = rustix::net::shutdown(&self.socket, Shutdown::Write);
                    self.party
                        .complete(Done::ShutDown(result.map_err(Into::into)));
                }
                Op::Close => return Stop::Close,
            }
        }
        Stop::Budget
    }

    #[inline]
    pub fn watch(&mut self, key: usize, poller: &mut impl Poller, new: Interest) -> io::Result<()> {
        let old = mem::replace(&mut self.interest, new);
        if old == new {
            Ok(())
        } else {
            poller.watch(self.socket.as_fd(), key + FIRST_CONNECTION, old, new)
        }
    }

    /// Watches for what would have blocked. If that fails, so do those operations.
    #[inline]
    fn await_socket(&mut self, key: usize, poller: &mut impl Poller) -> bool {
        let interest = match (self.wanted > 0, self.unsent.is_some()) {
            (false, false) => return true,
            (true, false) => Interest::Read,
            (false, true) => Interest::Write,
            (true, true) => Interest::Both,
        };
        let watched = self.watch(key, poller, interest);
        watched.map_err(|error| self.fail_blocked(error)).is_ok()
    }

    #[cold]
    fn fail_blocked(&mut self, error: io::Error) {
        let same = || error.kind().into();
        match self.unsent.take() {
            Some(Unsent::Bytes(out)) => self.party.complete(Done::Sent(out, Err(same()))),
            Some(Unsent::File(file)) => self.party.complete(Done::FileSent(file, Err(same()))),
            None => {}
        }
        if mem::take(&mut self.wanted) > 0 {
            self.party.complete(Done::Received(Err(error)));
        }
    }

    #[inline(always)]
    fn receive<'a>(&mut self, buffer: &'a mut [u8]) -> Result<&'a [u8], Errno> {
        if !self.readable {
            return Err(Errno::AGAIN);
        }
        let result = rustix::net::recv(&self.socket, &mut *buffer, RecvFlags::empty());
        // A hangup that leaves nothing to read was that of an earlier holder of this token.
        let (count, _) = result.inspect_err(|_| (self.readable, self.hung_up) = (false, false))?;
        // A short read has drained the socket, which saves the read that would say so.
        self.readable = count == buffer.len() || self.hung_up;
        Ok(&buffer[..count])
    }

    #[inline(always)]
    fn send(&self, out: &Out) -> Result<usize, Errno> {
        match out.slices() {
            [only, []] => rustix::net::send(&self.socket, only, SendFlags::NOSIGNAL),
            both => rustix::net::sendmsg(
                &self.socket,
                &both.map(IoSlice::new),
                &mut SendAncillaryBuffer::default(),
                SendFlags::NOSIGNAL,
            ),
        }
    }
}
