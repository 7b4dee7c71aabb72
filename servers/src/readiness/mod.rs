//! `epoll`, `poll` and `select`: one hand-written loop over a [`Poller`].

mod epoll;
mod offload;
mod poll;
mod select;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, IoSlice};
use std::net::TcpListener;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, Shutdown, SocketFlags};
use slab::Slab;

pub(crate) use self::{epoll::Epoll, poll::Poll, select::Select};
use crate::buffers::{Out, READ_SIZE};
use crate::listen::{self, ACCEPT_PAUSE, AcceptLock};
use crate::server::{Server, Worker};
use crate::session::{Next, Session};
use crate::watch::Watch;
use offload::Offload;

const LISTENER: usize = 0;
const OFFLOAD: usize = 1;
/// A connection's token is its key plus this.
const FIRST_CONNECTION: usize = 2;

/// Steps for one connection, and accepts for the listener, before the others get a turn.
const BUDGET: usize = 16;
const ACCEPT_BUDGET: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Interest {
    Nothing,
    Read,
    Write,
}

pub(crate) struct Ready {
    token: usize,
    readable: bool,
    /// The end of the stream is queued, and no further event will say so.
    hung_up: bool,
}

/// What a way of waiting owes the loop. Errors and hangups count as readable.
pub(crate) trait Poller: Sized {
    fn new(server: &Server) -> io::Result<Self>;
    /// Changes what is waited for on `fd`.
    fn watch(
        &mut self,
        fd: BorrowedFd<'_>,
        token: usize,
        old: Interest,
        new: Interest,
    ) -> io::Result<()>;
    /// Says that a watched descriptor is about to be closed.
    fn forget(&mut self, token: usize);
    fn wait(&mut self, timeout: Option<Duration>, ready: &mut Vec<Ready>) -> io::Result<()>;
}

struct Connection {
    /// Before `socket`, so that it drops first.
    session: Session,
    socket: OwnedFd,
    out: Option<Out>,
    interest: Interest,
    /// A read may find something.
    readable: bool,
    hung_up: bool,
    /// It waits for a timer, a file or its next turn, and not for its socket.
    parked: bool,
}

/// Why a connection stopped.
enum Stop {
    Socket(Interest),
    Sleep(Duration),
    File { offset: u64, length: usize },
    Budget,
    Close,
}

struct Loop<P> {
    server: &'static Server,
    poller: P,
    listener: TcpListener,
    listening: Interest,
    accept_paused: bool,
    connections: Slab<Connection>,
    runnable: Vec<usize>,
    timers: BinaryHeap<Reverse<(Instant, usize)>>,
    offload: Option<Offload>,
    scratch: Vec<u8>,
}

pub(crate) fn start<P: Poller>(worker: Worker) -> io::Result<()> {
    let Worker {
        server,
        listener,
        lock,
        ready,
    } = worker;
    listener.set_nonblocking(true)?;
    let mut poller = P::new(server)?;
    let offload = (!server.inline_files).then(Offload::new).transpose()?;
    if let Some(offload) = &offload {
        poller.watch(offload.as_fd(), OFFLOAD, Interest::Nothing, Interest::Read)?;
    }
    let mut this = Loop {
        server,
        poller,
        listener,
        listening: Interest::Nothing,
        accept_paused: false,
        connections: Slab::new(),
        runnable: Vec::new(),
        timers: BinaryHeap::new(),
        offload,
        scratch: vec![0; READ_SIZE],
    };
    ready.report("");
    let (mut events, mut turn) = (Vec::new(), Vec::new());
    loop {
        this.wait_and_accept(lock.as_ref(), &mut events)?;
        for event in events.drain(..) {
            match event.token {
                LISTENER => {}
                OFFLOAD => this.take_file_reads(),
                _ => this.wake(&event),
            }
        }
        this.fire_timers();
        std::mem::swap(&mut this.runnable, &mut turn);
        turn.drain(..).for_each(|key| this.drive(key));
    }
}

impl<P: Poller> Loop<P> {
    fn wait_and_accept(
        &mut self,
        lock: Option<&AcceptLock>,
        events: &mut Vec<Ready>,
    ) -> io::Result<()> {
        let next_timer = self
            .timers
            .peek()
            .map(|Reverse((due, _))| due.saturating_duration_since(Instant::now()));
        let mut timeout = if self.runnable.is_empty() {
            next_timer
        } else {
            Some(Duration::ZERO)
        };
        let my_turn = match lock {
            _ if self.accept_paused => false,
            None => true,
            Some(lock) if self.connections.is_empty() => lock.lock().is_ok(),
            // A worker with connections cannot block on the lock, so it comes back to try again.
            Some(lock) => lock.try_lock().is_ok(),
        };
        if !my_turn {
            timeout = Some(timeout.map_or(ACCEPT_PAUSE, |timeout| timeout.min(ACCEPT_PAUSE)));
        }
        self.listen(if my_turn {
            Interest::Read
        } else {
            Interest::Nothing
        })?;
        match self.poller.wait(timeout, events) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        if events.iter().any(|event| event.token == LISTENER) {
            self.accept();
        }
        if let Some(lock) = lock.filter(|_| my_turn) {
            self.listen(Interest::Nothing)?;
            lock.unlock()?;
        }
        Ok(())
    }

    fn listen(&mut self, interest: Interest) -> io::Result<()> {
        let old = std::mem::replace(&mut self.listening, interest);
        if old == interest {
            Ok(())
        } else {
            self.poller
                .watch(self.listener.as_fd(), LISTENER, old, interest)
        }
    }

    /// A new connection is read before it is watched: one that brought its only request never is.
    fn accept(&mut self) {
        for _ in 0..ACCEPT_BUDGET {
            match rustix::net::accept_with(
                &self.listener,
                SocketFlags::NONBLOCK | SocketFlags::CLOEXEC,
            ) {
                Ok(socket) => {
                    let session = Session::new(self.server, Watch::swept(socket.as_raw_fd()));
                    let interest = Interest::Nothing;
                    let connection = Connection {
                        session,
                        socket,
                        out: None,
                        interest,
                        readable: true,
                        hung_up: false,
                        parked: true,
                    };
                    self.runnable.push(self.connections.insert(connection));
                }
                Err(Errno::AGAIN) => return,
                Err(errno) => {
                    if let Some(pause) = listen::pause_after(&errno.into()) {
                        self.accept_paused = true;
                        return self
                            .timers
                            .push(Reverse((Instant::now() + pause, LISTENER)));
                    }
                }
            }
        }
    }

    fn wake(&mut self, event: &Ready) {
        let key = event.token - FIRST_CONNECTION;
        let connection = &mut self.connections[key];
        connection.readable |= event.readable;
        connection.hung_up |= event.hung_up;
        if !connection.parked {
            return self.drive(key);
        }
        // A level-triggered poller would keep saying so. Failing to stop it costs only time.
        let _ = connection.watch(&mut self.poller, key, Interest::Nothing);
    }

    fn fire_timers(&mut self) {
        while let Some(&Reverse((due, token))) = self.timers.peek()
            && due <= Instant::now()
        {
            self.timers.pop();
            if token == LISTENER {
                self.accept_paused = false;
            } else {
                self.connections[token - FIRST_CONNECTION].session.next = Next::Resume;
                self.runnable.push(token - FIRST_CONNECTION);
            }
        }
    }

    fn take_file_reads(&mut self) {
        for done in self.offload.iter().flat_map(Offload::finished) {
            let connection = &mut self.connections[done.key];
            connection.session.file = Some(done.file);
            connection.out = connection.session.file_data(Ok(&done.chunk));
            self.runnable.push(done.key);
        }
    }

    fn drive(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        let stop = connection.run(&mut self.scratch).unwrap_or(Stop::Close);
        connection.parked = !matches!(stop, Stop::Socket(_));
        match (stop, &self.offload) {
            (Stop::Socket(interest), _)
                if connection.watch(&mut self.poller, key, interest).is_ok() => {}
            (Stop::Sleep(duration), _) => self
                .timers
                .push(Reverse((Instant::now() + duration, key + FIRST_CONNECTION))),
            (Stop::File { offset, length }, Some(offload))
                if let Some(file) = connection.session.file.take() =>
            {
                offload.read(key, file, offset, length);
            }
            (Stop::Budget, _) => self.runnable.push(key),
            _ => {
                self.poller.forget(key + FIRST_CONNECTION);
                self.connections.remove(key);
            }
        }
    }
}

impl Connection {
    #[inline]
    fn watch(
        &mut self,
        poller: &mut impl Poller,
        key: usize,
        interest: Interest,
    ) -> io::Result<()> {
        let old = std::mem::replace(&mut self.interest, interest);
        if old == interest {
            Ok(())
        } else {
            poller.watch(self.socket.as_fd(), key + FIRST_CONNECTION, old, interest)
        }
    }

    #[inline]
    fn run(&mut self, scratch: &mut [u8]) -> Result<Stop, Errno> {
        for _ in 0..BUDGET {
            while let Some(out) = self.out.take() {
                match self.send(&out) {
                    Err(Errno::AGAIN) => {
                        self.out = Some(out);
                        return Ok(Stop::Socket(Interest::Write));
                    }
                    count => self.out = self.session.sent(out, count?),
                }
            }
            match self.session.next {
                Next::Read if !self.readable => return Ok(Stop::Socket(Interest::Read)),
                Next::Read => {
                    match rustix::net::recv(&self.socket, &mut *scratch, RecvFlags::empty()) {
                        Err(Errno::AGAIN) => self.readable = false,
                        result => {
                            let (count, _) = result?;
                            // A short read has drained the socket, which saves the read that would say so.
                            self.readable = count == scratch.len() || self.hung_up;
                            self.out = self.session.received(&scratch[..count]);
                        }
                    }
                }
                Next::Resume => self.out = self.session.resume(),
                Next::Sleep(duration) => return Ok(Stop::Sleep(duration)),
                Next::ReadFile { offset, length } => return Ok(Stop::File { offset, length }),
                Next::Linger => {
                    rustix::net::shutdown(&self.socket, Shutdown::Write)?;
                    self.session.lingering();
                }
                Next::Close => return Ok(Stop::Close),
            }
        }
        Ok(Stop::Budget)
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
