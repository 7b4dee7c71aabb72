//! One connection's operations on a nonblocking socket.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, Shutdown};

use super::poller::{FIRST_CONNECTION, Interest, Poller, Readiness};
use crate::buffers::Out;
use crate::deadline::Deadline;
use crate::server::Server;
use crate::session::{Done, Op, Session, Streak};

pub(super) struct Connection {
    /// Before `socket`, so that it drops first.
    session: Session,
    socket: OwnedFd,
    file: Option<File>,
    /// The operation to try again when the socket is ready.
    blocked: Option<Blocked>,
    interest: Interest,
    /// A read may find something.
    readable: bool,
    hung_up: bool,
}

enum Blocked {
    Receive { most: usize },
    Send(Out),
}

/// Why a connection stopped.
pub(super) enum Stop {
    Socket,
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
    pub fn new(server: &'static Server, socket: OwnedFd) -> Self {
        Self {
            // SAFETY: the session drops before the socket.
            session: Session::new(server, unsafe { Deadline::swept(socket.as_fd()) }),
            socket,
            file: None,
            blocked: None,
            interest: Interest::Nothing,
            readable: true,
            hung_up: false,
        }
    }

    /// Returns whether it waits for its socket, and not for a timer, a file or its next turn.
    #[inline]
    pub fn notice(&mut self, event: &Readiness) -> bool {
        self.readable |= event.readable;
        self.hung_up |= event.hung_up;
        self.blocked.is_some()
    }

    pub fn slept(&mut self) {
        self.session.complete(Done::Slept);
    }

    pub fn file_read(&mut self, file: File, chunk: io::Result<Vec<u8>>) {
        self.file = Some(file);
        match chunk {
            Ok(chunk) => self.session.complete(Done::FileRead(Ok(&chunk))),
            Err(error) => self.session.complete(Done::FileRead(Err(error))),
        }
    }

    /// Executes operations until one has to wait.
    #[inline]
    pub fn run(&mut self, key: usize, poller: &mut impl Poller, scratch: &mut [u8]) -> Stop {
        let mut streak = Streak::default();
        while !streak.is_long() {
            let op = match self.blocked.take() {
                Some(Blocked::Receive { most }) => Op::Receive { most },
                Some(Blocked::Send(out)) => Op::Send(out),
                None => self.session.poll_op().expect("nothing is left in flight"),
            };
            streak.count(&op);
            match op {
                Op::Receive { most } => match self.receive(&mut scratch[..most]) {
                    Err(Errno::AGAIN) => match self.watch(key, poller, Interest::Read) {
                        Ok(()) => return self.block(Blocked::Receive { most }),
                        Err(error) => self.session.complete(Done::Received(Err(error))),
                    },
                    bytes => self
                        .session
                        .complete(Done::Received(bytes.map_err(Into::into))),
                },
                Op::Send(out) => match self.send(&out) {
                    Err(Errno::AGAIN) => match self.watch(key, poller, Interest::Write) {
                        Ok(()) => return self.block(Blocked::Send(out)),
                        Err(error) => self.session.complete(Done::Sent(out, Err(error))),
                    },
                    count => self
                        .session
                        .complete(Done::Sent(out, count.map_err(Into::into))),
                },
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
                    self.session
                        .complete(Done::ShutDown(result.map_err(Into::into)));
                }
                Op::Close => return Stop::Close,
            }
        }
        Stop::Budget
    }

    #[inline]
    pub fn watch(&mut self, key: usize, poller: &mut impl Poller, new: Interest) -> io::Result<()> {
        let old = std::mem::replace(&mut self.interest, new);
        if old == new {
            Ok(())
        } else {
            poller.watch(self.socket.as_fd(), key + FIRST_CONNECTION, old, new)
        }
    }

    #[inline]
    fn block(&mut self, op: Blocked) -> Stop {
        self.blocked = Some(op);
        Stop::Socket
    }

    #[inline]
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

    #[inline]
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
