//! The hand-written readiness loop, over epoll, poll or select. It tries each operation at once,
//! and waits only for those that would block.

mod connection;
mod epoll;
mod offload;
mod poll;
mod poller;
mod select;

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::SocketFlags;
use slab::Slab;

use self::connection::{Connection, Stop};
use self::offload::Offload;
use self::poller::{DOOR, FIRST_CONNECTION, Interest, LISTENER, OFFLOAD, Poller, Readiness};
use crate::announcement::Settings;
use crate::buffers::LARGE_READ;
use crate::hub::Hub;
use crate::listen::{self, ACCEPT_PAUSE};
use crate::options::Files;
use crate::wake;
use crate::worker::Worker;

/// Accepts for the listener, before the connections get a turn.
const ACCEPT_BUDGET: usize = 64;
// The keys that the hub's and the log's bells wake, which no connection can have.
const HUB: usize = usize::MAX;
const LOG: usize = HUB - 1;

#[derive(Eq, Ord, PartialEq, PartialOrd)]
enum Timer {
    ResumeAccepting,
    Sleep(usize),
    /// Only wakes the key, whose connection may be another by then.
    Alarm(usize),
}

/// Runs one worker of the model `epoll`.
pub fn start_epoll(worker: Worker) -> io::Result<()> {
    let (poller, settings) = epoll::Epoll::new(&worker.server.options)?;
    start(worker, poller, settings)
}

/// Runs one worker of the model `poll`.
pub fn start_poll(worker: Worker) -> io::Result<()> {
    start(worker, poll::Poll::default(), Settings::default())
}

/// Runs one worker of the model `select`.
pub fn start_select(worker: Worker) -> io::Result<()> {
    start(worker, select::Select::default(), Settings::default())
}

struct Loop<P> {
    hub: &'static Hub,
    poller: P,
    listener: TcpListener,
    listening: Interest,
    accept_paused: bool,
    connections: Slab<Connection>,
    runnable: Vec<usize>,
    timers: BinaryHeap<Reverse<(Instant, Timer)>>,
    offload: Option<Offload>,
    scratch: Vec<u8>,
}

fn start(worker: Worker, mut poller: impl Poller, settings: Settings) -> io::Result<()> {
    let (server, listener) = (worker.server, worker.listener);
    listener.set_nonblocking(true)?;
    let offload = (server.files == Some(Files::Offload))
        .then(Offload::new)
        .transpose()?;
    if let Some(offload) = &offload {
        poller.watch(offload.as_fd(), OFFLOAD, Interest::Nothing, Interest::Read)?;
    }
    let (hub, door) = (worker.hub, worker.hub.door.open()?);
    poller.watch(door.as_fd(), DOOR, Interest::Nothing, Interest::Read)?;
    hub.ear.listen_as_key(HUB);
    hub.log.iter().for_each(|log| log.ear.listen_as_key(LOG));
    let mut this = Loop {
        hub,
        poller,
        listener,
        listening: Interest::Nothing,
        accept_paused: false,
        connections: Slab::new(),
        runnable: Vec::new(),
        timers: BinaryHeap::new(),
        offload,
        scratch: vec![0; LARGE_READ],
    };
    worker.ready.report(settings);
    let (mut events, mut turn) = (Vec::new(), Vec::new());
    loop {
        this.wait_and_accept(worker.accept_lock.as_ref(), &mut events)?;
        // A turn for each event, and a last one for whatever else can run.
        for event in events.drain(..).map(Some).chain([None]) {
            match event {
                Some(Readiness {
                    token: LISTENER, ..
                }) => {}
                Some(Readiness { token: OFFLOAD, .. }) => this.take_file_reads(),
                Some(Readiness { token: DOOR, .. }) => {
                    let _ = rustix::io::read(&door, &mut [0; 64]);
                    hub.door.answer();
                }
                Some(event) => turn.extend(this.notice(&event)),
                None => {
                    this.fire_timers();
                    std::mem::swap(&mut this.runnable, &mut turn);
                }
            }
            // Then those that these wake, while what they were handed is still in cache.
            for are_woken in [false, true] {
                if are_woken && wake::has_woken_keys() {
                    this.take_woken(&mut turn);
                }
                for key in turn.drain(..) {
                    this.drive(key);
                }
            }
        }
    }
}

impl<P: Poller> Loop<P> {
    fn wait_and_accept(
        &mut self,
        lock: Option<&File>,
        events: &mut Vec<Readiness>,
    ) -> io::Result<()> {
        let next_timer = self
            .timers
            .peek()
            .map(|Reverse((due, _))| due.saturating_duration_since(Instant::now()));
        let mut timeout = if self.runnable.is_empty() && !wake::has_woken_keys() {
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

    fn accept(&mut self) {
        for _ in 0..ACCEPT_BUDGET {
            match rustix::net::accept_with(
                &self.listener,
                SocketFlags::NONBLOCK | SocketFlags::CLOEXEC,
            ) {
                Ok(socket) => {
                    let connection = Connection::accepted(self.hub, socket);
                    self.runnable.push(self.connections.insert(connection));
                }
                Err(Errno::AGAIN) => return,
                Err(errno) => {
                    if let Some(pause) = listen::pause_after(&errno.into()) {
                        self.accept_paused = true;
                        return self.set_timer(Instant::now() + pause, Timer::ResumeAccepting);
                    }
                }
            }
        }
    }

    /// The connection's key, if it waits for this.
    #[inline]
    fn notice(&mut self, event: &Readiness) -> Option<usize> {
        let key = event.token - FIRST_CONNECTION;
        // While a closed socket has a duplicate, as in a forked child, epoll still reports it.
        let connection = self.connections.get_mut(key)?;
        if connection.notice(event) {
            return Some(key);
        }
        // A level-triggered poller would keep saying so. Failing to stop it costs only time.
        let _ = connection.watch(key, &mut self.poller, Interest::Nothing);
        None
    }

    fn set_timer(&mut self, due: Instant, timer: Timer) {
        self.timers.push(Reverse((due, timer)));
    }

    fn fire_timers(&mut self) {
        while let Some(first) = self.timers.peek_mut()
            && first.0.0 <= Instant::now()
        {
            match PeekMut::pop(first).0.1 {
                Timer::ResumeAccepting => self.accept_paused = false,
                Timer::Sleep(key) => {
                    self.connections[key].slept();
                    self.runnable.push(key);
                }
                Timer::Alarm(key) => self.runnable.push(key),
            }
        }
    }

    fn take_woken(&mut self, keys: &mut Vec<usize>) {
        wake::take_woken_keys(keys);
        // After the other connections, whose records can then join the group.
        self.runnable.extend(keys.extract_if(.., |key| *key == LOG));
    }

    fn commit(&mut self) {
        let Some(log) = self.hub.log.as_ref().filter(|log| log.ear.heard()) else {
            return;
        };
        while let Some(commit) = log.begin() {
            match self.hub.server.writes_inline {
                true => commit.block(),
                false => blocking::unblock(|| commit.block()).detach(),
            }
        }
    }

    fn dial(&mut self) {
        for link in self.hub.take_new_links() {
            let entry = self.connections.vacant_entry();
            if let Some(connection) = Connection::dial(link, entry.key()) {
                self.runnable.push(entry.key());
                entry.insert(connection);
            }
        }
    }

    fn take_file_reads(&mut self) {
        for read in self.offload.iter().flat_map(Offload::finished) {
            self.connections[read.key].file_read(read.file, read.chunk);
            self.runnable.push(read.key);
        }
    }

    /// Inlined down to its system calls, so that no function returns across one. Where the kernel
    /// guards its own returns (AMD's Safe RET), such a return costs more than the call itself.
    #[inline(always)]
    fn drive(&mut self, key: usize) {
        let Some(connection) = self.connections.get_mut(key) else {
            return match key {
                HUB => self.dial(),
                LOG => self.commit(),
                _ => {}
            };
        };
        match connection.run(key, &mut self.poller, &mut self.scratch) {
            Stop::Idle => {}
            Stop::Alarm(due) => self.set_timer(due, Timer::Alarm(key)),
            Stop::Sleep(duration) => self.set_timer(Instant::now() + duration, Timer::Sleep(key)),
            Stop::ReadFile {
                file,
                offset,
                length,
            } => {
                let offload = self.offload.as_ref().expect("files are not read inline");
                offload.read(key, file, offset, length);
            }
            Stop::Budget => self.runnable.push(key),
            Stop::Close => {
                self.poller.forget(key + FIRST_CONNECTION);
                self.connections.remove(key);
            }
        }
    }
}
