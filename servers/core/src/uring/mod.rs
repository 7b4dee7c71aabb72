//! The hand-written completion loop: a ring per worker, and one `io_uring_enter` per batch.

mod connection;
mod dial;
mod disk;
mod ops;
mod setup;

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{io, mem};

use slab::Slab;

use self::connection::Connection;
use self::dial::Dialing;
use self::ops::{Completions, Ops, OwnBuffer, Socket};
use crate::buffers::Out;
use crate::deadline::Deadline;
use crate::files::Transfer;
use crate::hub::Hub;
use crate::listen::{self, ACCEPT_PAUSE};
use crate::party::Party;
use crate::server::Server;
use crate::session::{Done, Session};
use crate::worker::Worker;
use crate::{clock, wake};

// The keys of the loop's own timers, which no connection can have.
const SWEEP: usize = u32::MAX as usize;
const RESUME_ACCEPTING: usize = SWEEP - 1;
// And the keys that the hub's and the log's bells wake, and those of the links that are connecting.
const HUB: usize = SWEEP - 2;
const LOG: usize = SWEEP - 3;
const FIRST_DIALING: usize = 1 << 30;

const CROWDED_MILLIS: u64 = 60_000;
/// Bounds a wait while receives are starved: those just armed may all have nothing to read.
const STARVED_WAIT: Duration = Duration::from_micros(100);

struct Loop {
    server: &'static Server,
    hub: &'static Hub,
    /// Readable when another thread has rung a bell.
    door: BorrowedFd<'static>,
    dialing: Dialing,
    /// One leaves only when no request of its own is in flight, so a key is never stale.
    connections: Slab<Connection>,
    /// Keys of the receives that found no buffer, oldest first.
    starved: VecDeque<usize>,
    listener: BorrowedFd<'static>,
    /// A multishot accept learns that the direct descriptor table is full only by dropping a
    /// connection, so until this time, connections are accepted one by one.
    crowded_until: u64,
    /// The server may not exit before this loop has seen that it owes no reply.
    undrained: bool,
}

/// Runs one worker of the model `uring`.
pub fn start(worker: Worker) -> io::Result<()> {
    let server = worker.server;
    let (mut ops, settings) = setup::build(server, worker.index)?;
    let listener: &'static _ = Box::leak(Box::new(worker.listener));
    let door: &'static _ = Box::leak(Box::new(worker.hub.door.open()?));
    worker.hub.ear.listen_as_key(HUB);
    (worker.hub.log.iter()).for_each(|log| log.ear.listen_as_key(LOG));
    let mut this = Loop {
        server,
        hub: worker.hub,
        door: door.as_fd(),
        dialing: Dialing::default(),
        connections: Slab::new(),
        starved: VecDeque::new(),
        listener: listener.as_fd(),
        crowded_until: 0,
        undrained: true,
    };
    server.undrained_workers.fetch_add(1, Ordering::Relaxed);
    this.resume_accepting(&mut ops);
    ops.sleep(SWEEP, server.sweep_period());
    ops.await_readable(this.door);
    worker.ready.report(settings);
    let mut woken = Vec::new();
    loop {
        ops.enter(match wake::has_woken_keys() {
            true => Some(Duration::ZERO),
            false => (!this.starved.is_empty()).then_some(STARVED_WAIT),
        })?;
        ops.reap(&mut this);
        wake::take_woken_keys(&mut woken);
        woken.drain(..).for_each(|key| this.wake(&mut ops, key));
        this.feed_starved(&mut ops);
    }
}

impl Completions for Loop {
    fn accepted(&mut self, ops: &mut Ops, socket: io::Result<Socket>, more: bool) {
        let served = socket.map(|socket| {
            let party = Party::Client(Session::new(self.hub, Deadline::own()));
            let key = self.connections.insert(Connection::new(party, socket));
            self.drive(ops, key);
        });
        if more {
            return;
        }
        let error = served.err();
        if error.as_ref().and_then(io::Error::raw_os_error) == Some(libc::ENFILE) {
            self.crowded_until = clock::millis() + CROWDED_MILLIS;
        }
        match error.as_ref().and_then(listen::pause_after) {
            Some(pause) => ops.sleep(RESUME_ACCEPTING, pause),
            None => self.resume_accepting(ops),
        }
    }

    fn connected(&mut self, ops: &mut Ops, key: usize, socket: io::Result<Socket>) {
        if let Some((link, socket)) = self.dialing.finish(key, socket) {
            let key = self.connections.vacant_key();
            link.ear.listen_as_key(key);
            (self.connections).insert(Connection::new(Party::Upstream(link), socket));
            self.drive(ops, key);
        }
    }

    #[inline(always)]
    fn received(&mut self, ops: &mut Ops, key: usize, bytes: &[u8], more: bool) {
        self.connections[key].received(key, ops, bytes, more);
        self.drive(ops, key);
    }

    fn received_into(&mut self, ops: &mut Ops, key: usize, buffer: OwnBuffer) {
        let connection = &mut self.connections[key];
        connection.received(key, ops, &buffer, false);
        connection.buffer = Some(buffer);
        self.drive(ops, key);
    }

    fn receive_failed(&mut self, ops: &mut Ops, key: usize, error: io::Error) {
        if self.connections[key].receive_failed(error) {
            self.starved.push_back(key);
        }
        self.drive(ops, key);
    }

    #[inline(always)]
    fn sent(&mut self, ops: &mut Ops, key: usize, out: Out, count: io::Result<usize>) {
        let connection = &mut self.connections[key];
        connection.sending = None;
        connection.party.complete(Done::Sent(out, count));
        self.drive(ops, key);
    }

    fn file_read(&mut self, ops: &mut Ops, key: usize, file: File, chunk: io::Result<&[u8]>) {
        let connection = &mut self.connections[key];
        connection.file = Some(file);
        connection.party.complete(Done::FileRead(chunk));
        self.drive(ops, key);
    }

    fn file_sent(
        &mut self,
        ops: &mut Ops,
        key: usize,
        transfer: Box<Transfer>,
        result: io::Result<()>,
    ) {
        let connection = &mut self.connections[key];
        connection.sending = None;
        connection.party.complete(Done::FileSent(transfer, result));
        self.drive(ops, key);
    }

    fn shut_down(&mut self, ops: &mut Ops, key: usize, result: io::Result<()>) {
        self.connections[key].party.complete(Done::ShutDown(result));
        self.drive(ops, key);
    }

    fn slept(&mut self, ops: &mut Ops, key: usize) {
        match key {
            SWEEP => {
                self.sweep(ops);
                ops.sleep(SWEEP, self.server.sweep_period());
            }
            RESUME_ACCEPTING => self.resume_accepting(ops),
            _ => {
                self.connections[key].party.complete(Done::Slept);
                self.drive(ops, key);
            }
        }
    }

    fn alarmed(&mut self, ops: &mut Ops, key: usize) {
        self.wake(ops, key);
    }

    fn readable(&mut self, ops: &mut Ops) {
        let _ = rustix::io::read(self.door, &mut [0; 64]);
        self.hub.door.answer();
        ops.await_readable(self.door);
    }

    fn cancel_missed(&mut self, ops: &mut Ops, key: usize) {
        if let Some(connection) = self.connections.get(key) {
            connection.retry_cancel(key, ops);
        }
    }
}

impl Loop {
    fn drive(&mut self, ops: &mut Ops, key: usize) {
        if self.connections[key].drive(key, ops) {
            ops.close(self.connections.remove(key).socket);
        }
    }

    /// The key's connection may have closed, and the key may be another's.
    fn wake(&mut self, ops: &mut Ops, key: usize) {
        match key {
            HUB => {
                for link in self.hub.take_new_links() {
                    self.dialing.start(ops, link, FIRST_DIALING);
                }
            }
            LOG => {
                let log = self.hub.log.as_ref().filter(|log| log.ear.heard());
                while let Some(commit) = log.and_then(|log| log.begin()) {
                    match self.server.writes_inline {
                        true => commit.block(),
                        false => ops.commit(commit),
                    }
                }
            }
            FIRST_DIALING.. => self.dialing.wake(ops, key - FIRST_DIALING),
            _ if self.connections.contains(key) => self.drive(ops, key),
            _ => {}
        }
    }

    /// The batch has given every buffer back. To arm more receives than there are buffers would
    /// only starve the rest again, in time quadratic in their number.
    fn feed_starved(&mut self, ops: &mut Ops) {
        for _ in 0..setup::BUFFERS {
            let Some(key) = self.starved.pop_front() else {
                return;
            };
            // It may have closed meanwhile, and its key may be another's.
            if let Some(connection) = self.connections.get_mut(key) {
                connection.end_starving();
                self.drive(ops, key);
            }
        }
    }

    fn resume_accepting(&mut self, ops: &mut Ops) {
        let slots = ops.features().direct_slots;
        if self.server.is_draining() {
            self.sweep(ops);
        } else if slots.is_some_and(|slots| self.connections.len() >= slots as usize) {
            self.crowded_until = clock::millis() + CROWDED_MILLIS;
        } else {
            return ops.accept(self.listener, clock::millis() >= self.crowded_until);
        }
        ops.sleep(RESUME_ACCEPTING, ACCEPT_PAUSE);
    }

    /// The shared sweep cannot reach a direct descriptor, so this loop does its own.
    fn sweep(&mut self, ops: &mut Ops) {
        let (now, mut busy, mut expired) = (clock::millis(), false, Vec::new());
        for (key, connection) in &mut self.connections {
            let mut is_ending = connection.closing;
            if let Party::Client(session) = &mut connection.party {
                busy |= session.stamp().is_busy();
                is_ending |= session.drop_if_past_backlog();
                if session.stamp().is_past(now) {
                    session.time_out();
                    is_ending = true;
                }
            }
            if is_ending {
                connection.cancel_send(ops);
                expired.push(key);
            } else if ops.features().multishot_receive && connection.party.is_mid_stream() {
                // A multishot receive can sleep through a reset that came behind a backlog of
                // data. In mid-request no send will find that out, but a new receive does.
                connection.cancel_receive(key, ops);
            }
        }
        expired.into_iter().for_each(|key| self.drive(ops, key));
        if !busy && self.server.is_draining() && mem::take(&mut self.undrained) {
            self.server
                .undrained_workers
                .fetch_sub(1, Ordering::Relaxed);
        }
    }
}
