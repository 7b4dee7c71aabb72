//! `uring`: a hand-written completion loop, with one `io_uring_enter` per batch.

mod ops;
mod setup;

use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering;
use std::{io, mem};

use io_uring::cqueue::{self, Entry};
use io_uring::squeue::Flags;
use io_uring::types::Timespec;
use ioduel_common::Waiting;
use ioduel_sys::ring::BufferRing;
use slab::Slab;

use crate::buffers::{self, Out};
use crate::clock;
use crate::listen::{self, ACCEPT_PAUSE};
use crate::server::{Server, Worker};
use crate::session::{Next, Session};
use crate::watch::{Stamp, Watch};
use ops::{Op, Ops, Task};
use setup::Setup;

const CROWDED_MILLIS: u64 = 60_000;

#[derive(Clone, Copy, PartialEq)]
enum Receiving {
    /// Not yet. The first receive is single-shot, so a one-request connection has none to cancel.
    Never,
    No,
    Yes,
    Cancelling,
    /// The peer has finished, or reset.
    Ended,
}

/// Leaves the slab only when no request of its own is in flight, so a key is never stale.
struct Connection {
    session: Session,
    socket: RawFd,
    receiving: Receiving,
    task: Option<Task>,
    /// Bytes came while a task was in flight, and wait in the session.
    stashed: bool,
    /// Used only with `buffers=off`.
    buffer: Vec<u8>,
}

struct Loop {
    server: &'static Server,
    ops: Ops,
    buffers: Option<BufferRing>,
    connections: Slab<Connection>,
    listener: RawFd,
    /// With the direct descriptor table full, an accept would drop the connection.
    capacity: usize,
    /// A multishot accept learns that the table is full only by dropping a connection, so until
    /// this time, connections are accepted one by one.
    crowded_until: u64,
    /// The server may not exit before this loop has seen that it owes no reply.
    holding: bool,
}

pub(crate) fn start(worker: Worker) -> io::Result<()> {
    let server = worker.server;
    let Setup {
        ring,
        buffers,
        multishot,
        direct,
        description,
    } = Setup::new(server)?;
    let quiet = if ring.params().is_feature_skip_cqe_on_success() {
        Flags::SKIP_SUCCESS
    } else {
        Flags::empty()
    };
    let mut this = Loop {
        server,
        ops: Ops {
            ring,
            direct: direct.is_some(),
            multishot,
            quiet,
        },
        buffers,
        connections: Slab::new(),
        listener: worker.listener.as_raw_fd(),
        capacity: direct.unwrap_or(usize::MAX),
        crowded_until: 0,
        holding: true,
    };
    let sweep_period = &*Box::leak(Box::new(Timespec::from(server.sweep_period())));
    server.holds.fetch_add(1, Ordering::Relaxed);
    this.resume_accepting();
    this.ops.timer(Op::Sweep, sweep_period);
    worker.ready.report(description);
    loop {
        this.ops.ring.enter(1, None)?;
        while let Some(completion) = this.ops.ring.next() {
            match Op::of(&completion) {
                (Op::Receive, key) => this.received(key, &completion),
                (Op::Task, key) => this.finished(key, &completion),
                (Op::CancelReceive, key) => this.cancel_missed(key, &completion),
                (Op::Accept, _) => this.accepted(&completion),
                (Op::AcceptPause, _) => this.resume_accepting(),
                (Op::Sweep, _) => {
                    this.sweep();
                    this.ops.timer(Op::Sweep, sweep_period);
                }
                (Op::Ignore, _) => {}
            }
        }
    }
}

impl Loop {
    fn accepted(&mut self, completion: &Entry) {
        let socket = completion.result();
        if socket >= 0 {
            let session = Session::new(self.server, Watch::Own(Stamp::WORKING));
            let connection = Connection {
                session,
                socket,
                receiving: Receiving::Never,
                task: None,
                stashed: false,
                buffer: Vec::new(),
            };
            let key = self.connections.insert(connection);
            self.drive(key, None);
        }
        // Any completion without this flag ends a multishot request, even a successful one.
        if cqueue::more(completion.flags()) {
            return;
        }
        if socket == -libc::ENFILE {
            self.crowded_until = clock::millis() + CROWDED_MILLIS;
        }
        match (socket < 0)
            .then(|| listen::pause_after(&io::Error::from_raw_os_error(-socket)))
            .flatten()
        {
            Some(_) => self.pause_accepting(),
            None => self.resume_accepting(),
        }
    }

    fn pause_accepting(&mut self) {
        static PAUSE: Timespec = Timespec::new().nsec(ACCEPT_PAUSE.subsec_nanos());
        self.ops.timer(Op::AcceptPause, &PAUSE);
    }

    fn resume_accepting(&mut self) {
        if self.server.draining.load(Ordering::Relaxed) {
            self.sweep();
            self.pause_accepting();
        } else if self.connections.len() >= self.capacity {
            self.crowded_until = clock::millis() + CROWDED_MILLIS;
            self.pause_accepting();
        } else {
            let repeat = clock::millis() >= self.crowded_until && !self.server.shares_listener();
            self.ops.accept(self.listener, repeat);
        }
    }

    /// The shared sweep cannot reach a direct descriptor, so this loop does its own.
    fn sweep(&mut self) {
        let (now, mut busy, mut expired) = (clock::millis(), false, Vec::new());
        for (key, connection) in &mut self.connections {
            let stamp = connection.session.watch.get();
            busy |= stamp.is_busy();
            expired.extend(stamp.is_past(now).then_some(key));
            // A multishot receive can sleep through a reset that came behind a backlog of data.
            // In mid-request no send will find that out, but a new receive does.
            let unfinished = connection.session.connection.waiting() != Waiting::Request;
            if self.ops.multishot
                && unfinished
                && connection.task.is_none()
                && connection.receiving == Receiving::Yes
            {
                connection.receiving = Receiving::Cancelling;
                self.ops.cancel(Op::Receive, key);
            }
        }
        for key in expired {
            self.connections[key].session.next = Next::Close;
            match self.connections[key].task {
                Some(_) => self.ops.cancel(Op::Task, key),
                None => self.drive(key, None),
            }
        }
        if !busy && self.server.draining.load(Ordering::Relaxed) && mem::take(&mut self.holding) {
            self.server.holds.fetch_sub(1, Ordering::Relaxed);
        }
    }

    #[inline]
    fn received(&mut self, key: usize, completion: &Entry) {
        let Connection {
            session,
            receiving,
            task,
            stashed,
            buffer,
            ..
        } = &mut self.connections[key];
        if !cqueue::more(completion.flags()) {
            // Out of buffers, it is armed again after this batch has given its buffers back.
            let goes_on = completion.result() > 0
                || matches!(-completion.result(), libc::ENOBUFS | libc::ECANCELED);
            *receiving = if goes_on {
                Receiving::No
            } else {
                Receiving::Ended
            };
        }
        let mut take = |data: &[u8]| match session.next {
            _ if data.is_empty() => None,
            Next::Close => None,
            Next::Read if task.is_none() => session.received(data),
            _ => {
                session.connection.stash(data);
                *stashed = true;
                None
            }
        };
        let out = match &mut self.buffers {
            Some(buffers) => buffers.consume(completion, take),
            None => take(ops::filled(buffer, completion)),
        };
        if task.is_none() {
            self.drive(key, out);
        } else if *receiving == Receiving::Yes && session.connection.stash_is_full() {
            // A multishot receive knows no back-pressure.
            *receiving = Receiving::Cancelling;
            self.ops.cancel(Op::Receive, key);
        }
    }

    /// A receive that the kernel was just retrying is not found by a cancel.
    fn cancel_missed(&mut self, key: usize, completion: &Entry) {
        let cancelling = |connection: &Connection| connection.receiving == Receiving::Cancelling;
        if completion.result() < 0 && self.connections.get(key).is_some_and(cancelling) {
            self.ops.cancel(Op::Receive, key);
        }
    }

    #[inline]
    fn finished(&mut self, key: usize, completion: &Entry) {
        let Connection { session, task, .. } = &mut self.connections[key];
        let out = match (task.take(), usize::try_from(completion.result())) {
            (Some(Task::Send(out, _)), Ok(count)) => session.sent(out, count),
            (Some(Task::Send(..)) | None, _) => {
                session.next = Next::Close;
                None
            }
            _ if session.next == Next::Close => None,
            (Some(Task::Sleep(_)), _) => session.resume(),
            (Some(Task::ReadFile(mut chunk)), _) => {
                session.file_data(Ok(ops::filled(&mut chunk, completion)))
            }
            (Some(Task::Shutdown), _) => {
                session.lingering();
                None
            }
        };
        self.drive(key, out);
    }

    /// Starts what a connection with no task in flight does next.
    #[inline]
    fn drive(&mut self, key: usize, mut out: Option<Out>) {
        let (connection, ops) = (&mut self.connections[key], &mut self.ops);
        let (session, socket) = (&mut connection.session, connection.socket);
        connection.task = loop {
            if let Some(out) = out {
                break Some(ops.send(key, socket, out));
            }
            out = match (session.next, connection.receiving) {
                (Next::Read, _) if mem::take(&mut connection.stashed) => session.resume(),
                (Next::Read, Receiving::Ended) => session.received(&[]),
                (Next::Read | Next::Close, Receiving::Cancelling)
                | (Next::Read, Receiving::Yes) => break None,
                (Next::Read, receiving) => {
                    connection.receiving = Receiving::Yes;
                    if self.buffers.is_some() {
                        ops.receive(key, socket, receiving == Receiving::No);
                    } else {
                        connection.buffer =
                            buffers::for_next_read(mem::take(&mut connection.buffer));
                        ops.receive_into(key, socket, &mut connection.buffer);
                    }
                    break None;
                }
                (Next::Resume, _) => session.resume(),
                (Next::Sleep(duration), _) => break Some(ops.sleep(key, duration)),
                (Next::ReadFile { offset, length }, _) => match &session.file {
                    Some(file) => break Some(ops.read_file(key, file, offset, length)),
                    None => session.file_data(Ok(&[])),
                },
                (Next::Linger, _) => break Some(ops.shutdown(key, socket)),
                // A close neither ends a pending receive nor sends FIN while there is one.
                (Next::Close, Receiving::Yes) => {
                    connection.receiving = Receiving::Cancelling;
                    ops.cancel(Op::Receive, key);
                    break None;
                }
                (Next::Close, _) => {
                    ops.close(socket);
                    self.connections.remove(key);
                    return;
                }
            };
        };
    }
}
