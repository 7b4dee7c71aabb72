//! The hand-written completion loop: a ring per worker, and one `io_uring_enter` per batch.

mod connection;
mod ops;
mod setup;

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{io, mem};

use slab::Slab;

use self::connection::Connection;
use self::ops::{Event, Ops, Socket};
use crate::clock;
use crate::listen::{self, ACCEPT_PAUSE};
use crate::server::Server;
use crate::session::Done;
use crate::worker::Worker;

// The keys of the loop's own timers, which no connection can have.
const SWEEP: usize = u32::MAX as usize;
const RESUME_ACCEPTING: usize = SWEEP - 1;

const CROWDED_MILLIS: u64 = 60_000;
/// Bounds a wait while receives are starved: those just armed may all have nothing to read.
const STARVED_WAIT: Duration = Duration::from_micros(100);

struct Loop {
    server: &'static Server,
    ops: Ops,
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
    let (ops, settings) = setup::build(server, worker.index)?;
    let listener: &'static _ = Box::leak(Box::new(worker.listener));
    let mut this = Loop {
        server,
        ops,
        connections: Slab::new(),
        starved: VecDeque::new(),
        listener: listener.as_fd(),
        crowded_until: 0,
        undrained: true,
    };
    server.undrained_workers.fetch_add(1, Ordering::Relaxed);
    this.resume_accepting();
    this.ops.sleep(SWEEP, server.sweep_period());
    worker.ready.report(settings);
    loop {
        this.ops
            .enter((!this.starved.is_empty()).then_some(STARVED_WAIT))?;
        while let Some(event) = this.ops.next() {
            if let Some(key) = this.handle(event) {
                this.drive(key);
            }
        }
        this.feed_starved();
    }
}

impl Loop {
    /// Returns the key of the connection that the event concerns.
    #[inline(always)]
    fn handle(&mut self, event: Event) -> Option<usize> {
        match event {
            Event::Received { key, bytes, more } => {
                if self.connections[key].received(bytes, more) {
                    self.starved.push_back(key);
                }
                Some(key)
            }
            Event::Sent(key, out, count) => {
                self.connections[key].sending = None;
                self.complete(key, Done::Sent(out, count))
            }
            Event::FileRead(key, file, chunk) => {
                self.connections[key].file = Some(file);
                match chunk {
                    Ok(chunk) => self.complete(key, Done::FileRead(Ok(&chunk))),
                    Err(error) => self.complete(key, Done::FileRead(Err(error))),
                }
            }
            Event::ShutDown(key, result) => self.complete(key, Done::ShutDown(result)),
            Event::Slept(SWEEP) => {
                self.sweep();
                self.ops.sleep(SWEEP, self.server.sweep_period());
                None
            }
            Event::Slept(RESUME_ACCEPTING) => {
                self.resume_accepting();
                None
            }
            Event::Slept(key) => self.complete(key, Done::Slept),
            Event::CancelMissed(key) => {
                self.connections.get(key)?.retry_cancel(key, &mut self.ops);
                None
            }
            Event::Accepted { socket, more } => self.accepted(socket, more),
        }
    }

    #[inline(always)]
    fn complete(&mut self, key: usize, done: Done<'_>) -> Option<usize> {
        self.connections[key].session.complete(done);
        Some(key)
    }

    fn drive(&mut self, key: usize) {
        if self.connections[key].drive(key, &mut self.ops) {
            self.ops.close(self.connections.remove(key).socket);
        }
    }

    /// The batch has given every buffer back. To arm more receives than there are buffers would
    /// only starve the rest again, in time quadratic in their number.
    fn feed_starved(&mut self) {
        for _ in 0..setup::BUFFERS {
            let Some(key) = self.starved.pop_front() else {
                return;
            };
            // It may have closed meanwhile, and its key may be another's.
            if let Some(connection) = self.connections.get_mut(key) {
                connection.end_starving();
                self.drive(key);
            }
        }
    }

    fn accepted(&mut self, socket: io::Result<Socket>, more: bool) -> Option<usize> {
        let key = socket.map(|socket| {
            self.connections
                .insert(Connection::new(self.server, socket))
        });
        if !more {
            let error = key.as_ref().err();
            if error.and_then(io::Error::raw_os_error) == Some(libc::ENFILE) {
                self.crowded_until = clock::millis() + CROWDED_MILLIS;
            }
            match error.and_then(listen::pause_after) {
                Some(pause) => self.ops.sleep(RESUME_ACCEPTING, pause),
                None => self.resume_accepting(),
            }
        }
        key.ok()
    }

    fn resume_accepting(&mut self) {
        let slots = self.ops.features().direct_slots;
        if self.server.draining.load(Ordering::Relaxed) {
            self.sweep();
        } else if slots.is_some_and(|slots| self.connections.len() >= slots as usize) {
            self.crowded_until = clock::millis() + CROWDED_MILLIS;
        } else {
            return self
                .ops
                .accept(self.listener, clock::millis() >= self.crowded_until);
        }
        self.ops.sleep(RESUME_ACCEPTING, ACCEPT_PAUSE);
    }

    /// The shared sweep cannot reach a direct descriptor, so this loop does its own.
    fn sweep(&mut self) {
        let (now, mut busy, mut expired) = (clock::millis(), false, Vec::new());
        for (key, connection) in &mut self.connections {
            let stamp = connection.session.stamp();
            busy |= stamp.is_busy();
            if stamp.is_past(now) {
                connection.session.time_out();
                connection
                    .sending
                    .inspect(|&send| self.ops.cancel(key, send));
                expired.push(key);
            } else if self.ops.features().multishot_receive && connection.session.is_mid_stream() {
                // A multishot receive can sleep through a reset that came behind a backlog of
                // data. In mid-request no send will find that out, but a new receive does.
                connection.cancel_receive(key, &mut self.ops);
            }
        }
        expired.into_iter().for_each(|key| self.drive(key));
        if !busy && self.server.draining.load(Ordering::Relaxed) && mem::take(&mut self.undrained) {
            self.server
                .undrained_workers
                .fetch_sub(1, Ordering::Relaxed);
        }
    }
}
