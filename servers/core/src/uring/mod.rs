//! The hand-written completion loop: a ring per worker, and one `io_uring_enter` per batch.

mod connection;
mod event;
mod ops;
mod setup;

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use slab::Slab;

use self::connection::Connection;
use self::event::{Event, Socket};
use self::ops::Ops;
use crate::clock;
use crate::context::WorkerContext;
use crate::counters::Limit;
use crate::deadline::{Deadline, Expiry};
use crate::keyed::{self, SPAWNED, Timers, Wakes};
use crate::listen::{self, ACCEPT_PAUSE};
use crate::min_wait::Batching;
use crate::op::{Done, Expecting};
use crate::session::Session;
use crate::task::Task;
use crate::worker::Worker;

/// The key that each of the server's sweeps wakes.
const SWEEP: usize = SPAWNED - 1;
/// How long connections are accepted one by one after the direct descriptor table was full.
const CROWDED_MILLIS: u64 = 60_000;
/// Bounds a wait while receives are starved: those just armed may all have nothing to read.
const STARVED_WAIT: Duration = Duration::from_micros(100);

/// One worker's tasks, and all that they wait on besides the ring.
struct Loop {
    context: &'static WorkerContext,
    /// A task leaves only when no request of its own is in flight, so a completion's key is never stale.
    connections: Slab<Connection>,
    timers: Timers,
    wakes: Wakes,
    /// A deadline that has always expired, so that each of the server's sweeps wakes [`SWEEP`].
    sweeps: Deadline,
    /// Keys of the receives that found no buffer, oldest first.
    starved: VecDeque<usize>,
    listener: BorrowedFd<'static>,
    accept_paused_until: Option<Instant>,
    /// A multishot accept learns that the direct descriptor table is full only by dropping a
    /// connection, so until this time, connections are accepted one by one.
    crowded_until: u64,
}

/// Runs one worker of the model `uring`.
pub fn start(worker: Worker) -> io::Result<()> {
    let (mut ops, settings) = setup::build(worker.server, worker.index)?;
    let listener: &'static _ = Box::leak(Box::new(worker.listener));
    let mut this = Loop {
        context: worker.context,
        connections: Slab::new(),
        timers: Timers::default(),
        wakes: Wakes::new(worker.context.scheduler)?,
        sweeps: worker.context.scheduler.deadline(),
        starved: VecDeque::new(),
        listener: listener.as_fd(),
        accept_paused_until: None,
        crowded_until: 0,
    };
    this.sweeps.set(Expiry::at(1, false));
    this.sweep(&mut ops);
    this.accept(&mut ops);
    ops.await_readable(this.wakes.socket.as_fd());
    let _ = worker.ready.send(settings);
    let mut woken = Vec::new();
    let mut batching = Batching::new(&worker.server.options);
    loop {
        let timeout = this.longest_wait();
        ops.enter(timeout, batching.min_wait(timeout))?;
        batching.note_events(ops.reap(
            #[inline(always)]
            |ops, key, event| this.complete(ops, key, event),
        ));
        this.fire_timers(&mut ops);
        this.wakes.take(&mut woken);
        woken.drain(..).for_each(|key| this.wake(&mut ops, key));
        this.rearm_starved(&mut ops);
    }
}

impl Loop {
    fn longest_wait(&self) -> Option<Duration> {
        if self.wakes.are_pending() {
            return Some(Duration::ZERO);
        }
        let starved = (!self.starved.is_empty()).then_some(STARVED_WAIT);
        let paused = self.accept_paused_until.map(|_| ACCEPT_PAUSE);
        [self.timers.time_left(), starved, paused]
            .into_iter()
            .flatten()
            .min()
    }

    #[inline(always)]
    fn complete(&mut self, ops: &mut Ops, key: usize, event: Event<'_>) {
        match event {
            Event::Accepted { socket, more } => self.accepted(ops, socket, more),
            Event::Readable => {
                self.wakes.take_remote();
                ops.await_readable(self.wakes.socket.as_fd());
            }
            // A cancel does not count as in flight, so its task may have ended.
            Event::CancelMissed if !self.connections.contains(key) => {}
            event => {
                let is_failed_receive = matches!(event, Event::Received { bytes: Err(_), .. });
                let connection = &mut self.connections[key];
                connection.complete(key, ops, event);
                if is_failed_receive && connection.is_starved() {
                    self.starved.push_back(key);
                }
                self.run(ops, key);
            }
        }
    }

    fn run(&mut self, ops: &mut Ops, key: usize) {
        if self.connections[key].run(key, ops, &mut self.timers)
            && let Some(socket) = self.connections.remove(key).socket
        {
            ops.close(socket);
        }
    }

    fn add(&mut self, ops: &mut Ops, task: Task, socket: Option<Socket>) {
        let key = self.connections.insert(Connection::new(task, socket));
        self.run(ops, key);
    }

    fn wake(&mut self, ops: &mut Ops, key: usize) {
        match key {
            SPAWNED => self
                .wakes
                .take_spawned()
                .for_each(|task| self.add(ops, task, None)),
            SWEEP => self.sweep(ops),
            _ if self.connections.contains(key) => self.run(ops, key),
            _ => {}
        }
    }

    fn fire_timers(&mut self, ops: &mut Ops) {
        while let Some(key) = self.timers.pop_due() {
            self.connections[key].task.complete(Done::Slept);
            self.run(ops, key);
        }
        if (self
            .accept_paused_until
            .take_if(|until| *until <= Instant::now()))
        .is_some()
        {
            self.accept(ops);
        }
    }

    /// The batch has given every buffer back. To arm more receives than there are buffers would
    /// only starve the rest again, in time quadratic in their number.
    fn rearm_starved(&mut self, ops: &mut Ops) {
        for _ in 0..setup::BUFFERS {
            let Some(key) = self.starved.pop_front() else {
                return;
            };
            // It may have closed meanwhile, and its key may be another's.
            if let Some(connection) = self.connections.get_mut(key) {
                connection.end_starving();
                self.run(ops, key);
            }
        }
    }

    fn accept(&mut self, ops: &mut Ops) {
        let slots = ops.features().direct_slots;
        if slots.is_some_and(|slots| self.connections.len() >= slots as usize) {
            self.context.server.counters.reach(Limit::Descriptors);
            self.crowded_until = clock::millis() + CROWDED_MILLIS;
            self.accept_paused_until = Some(Instant::now() + ACCEPT_PAUSE);
        } else {
            ops.accept(self.listener, clock::millis() >= self.crowded_until);
        }
    }

    fn accepted(&mut self, ops: &mut Ops, socket: io::Result<Socket>, more: bool) {
        let client = |socket| self.add(ops, Task::Client(Session::new(self.context)), Some(socket));
        let error = socket.map(client).err();
        if more {
            return;
        }
        if error.as_ref().and_then(io::Error::raw_os_error) == Some(libc::ENFILE) {
            self.crowded_until = clock::millis() + CROWDED_MILLIS;
        }
        match error.and_then(|error| listen::pause_after(self.context.server, &error)) {
            Some(pause) => self.accept_paused_until = Some(Instant::now() + pause),
            None => self.accept(ops),
        }
    }

    /// Makes up for two ways in which the kernel can lose an event.
    fn sweep(&mut self, ops: &mut Ops) {
        self.sweeps.waiter.poll(&keyed::waker(SWEEP));
        for (key, connection) in &mut self.connections {
            connection.cancel_if_closing(ops);
            // A multishot receive can sleep through a reset that came behind a backlog of data.
            // In mid-request no send will find that out, but a new receive does.
            if ops.features().multishot_receive
                && connection.task.expecting() == Expecting::MoreInput
            {
                connection.cancel_receive(key, ops);
            }
        }
    }
}
