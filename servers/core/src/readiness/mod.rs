//! The hand-written readiness loop, over epoll, poll or select. It tries each operation at once,
//! and waits only for those that would block.

mod aio;
mod connection;
mod disk;
mod epoll;
mod phases;
mod poll;
mod poller;
mod select;
mod threads;

use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::SocketFlags;
use slab::Slab;

use self::aio::Aio;
use self::connection::{Connection, Resources, Sends, Stop};
use self::disk::{DISK, DiskPool, FinishedJob};
use self::phases::Group;
use self::poller::{
    AIO_EVENTS, FIRST_CONNECTION, Interest, LISTENER, Poller, Readiness, WAKE_SOCKET,
};
use crate::announcement::Settings;
use crate::buffers::LARGE_READ;
use crate::context::WorkerContext;
use crate::keyed::{self, SPAWNED, Timers, Wakes};
use crate::listen::{self, ACCEPT_PAUSE};
use crate::min_wait::Batching;
use crate::op::Done;
use crate::options::Reads;
use crate::session::Session;
use crate::task::Task;
use crate::worker::Worker;

/// The most connections that are accepted before the others get a turn.
const ACCEPT_BUDGET: usize = 64;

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

/// One worker's tasks, and all that they wait on.
struct Loop<P> {
    context: &'static WorkerContext,
    resources: Resources<P>,
    wakes: Wakes,
    listener: TcpListener,
    listening: Interest,
    accept_paused_until: Option<Instant>,
    connections: Slab<Connection>,
    /// Keys of the tasks that run after this batch of events, without waiting for one of their own.
    runnable: Vec<usize>,
}

fn start(worker: Worker, mut poller: impl Poller, settings: Settings) -> io::Result<()> {
    let (context, listener) = (worker.context, worker.listener);
    listener.set_nonblocking(true)?;
    let wakes = Wakes::new(context.scheduler)?;
    poller.watch(
        wakes.socket.as_fd(),
        WAKE_SOCKET,
        Interest::Nothing,
        Interest::Read,
    )?;
    let server = context.server;
    let aio = (server.options.is(Reads::Aio)).then(|| Aio::new(server.helper_threads));
    let aio = aio.transpose()?;
    if let Some(aio) = &aio {
        poller.watch(
            aio.eventfd.as_fd(),
            AIO_EVENTS,
            Interest::Nothing,
            Interest::Read,
        )?;
    }
    let mut this = Loop {
        context,
        resources: Resources {
            poller,
            timers: Timers::default(),
            disk: DiskPool::new(server.helper_threads, context.scheduler.waiter()),
            aio,
            scratch: vec![0; LARGE_READ],
        },
        wakes,
        listener,
        listening: Interest::Nothing,
        accept_paused_until: None,
        connections: Slab::new(),
        runnable: Vec::new(),
    };
    let _ = worker.ready.send(settings);
    let (mut events, mut turn) = (Vec::new(), Vec::new());
    let (mut group, mut batching) = (Group::new(&server.options), Batching::new(&server.options));
    loop {
        // A poller would wake the thread for the first event, so the others gather during a sleep.
        if let Some(wait) = batching.min_wait(this.longest_wait()) {
            thread::sleep(wait);
        }
        this.wait_and_accept(worker.accept_lock.as_ref(), &mut events)?;
        batching.note_events(events.len());
        // There is a turn for each group of events, and a last one for whatever else can run.
        for events in events.chunks(group.size).map(Some).chain([None]) {
            for event in events.unwrap_or_default() {
                match event.token {
                    LISTENER => {}
                    WAKE_SOCKET => this.wakes.take_remote(),
                    AIO_EVENTS => this.collect_aio(&mut turn)?,
                    _ => turn.extend(this.notice(event)),
                }
            }
            if events.is_none() {
                this.fire_timers();
                std::mem::swap(&mut this.runnable, &mut turn);
            }
            // The tasks that a turn wakes run right after it, while what they were handed is in cache.
            for are_woken in [false, true] {
                if are_woken && this.wakes.are_pending() {
                    this.wakes.take(&mut turn);
                }
                for keys in turn.chunks(group.size) {
                    group.run(&mut this, keys);
                }
                turn.clear();
            }
            this.submit_disk_jobs();
        }
        events.clear();
    }
}

impl<P: Poller> Loop<P> {
    fn longest_wait(&self) -> Option<Duration> {
        if self.runnable.is_empty() && !self.wakes.are_pending() {
            self.resources.timers.time_left()
        } else {
            Some(Duration::ZERO)
        }
    }

    /// With `accept=lock`, the listener is watched only while `lock` is held.
    fn wait_and_accept(
        &mut self,
        lock: Option<&File>,
        events: &mut Vec<Readiness>,
    ) -> io::Result<()> {
        let mut timeout = self.longest_wait();
        self.accept_paused_until
            .take_if(|until| *until <= Instant::now());
        let my_turn = match lock {
            _ if self.accept_paused_until.is_some() => false,
            None => true,
            Some(lock) if timeout.is_none() && self.is_unused() => lock.lock().is_ok(),
            // A worker with sockets to serve cannot block on the lock, so it comes back to try again.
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
        match self.resources.poller.wait(timeout, events) {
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

    /// Whether it has no socket and no disk job, and so nothing to do until it accepts.
    fn is_unused(&self) -> bool {
        (self.connections.iter()).all(|(_, connection)| connection.is_at_rest())
    }

    fn listen(&mut self, interest: Interest) -> io::Result<()> {
        let old = std::mem::replace(&mut self.listening, interest);
        if old == interest {
            Ok(())
        } else {
            self.resources
                .poller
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
                    let connection =
                        Connection::new(Task::Client(Session::new(self.context)), Some(socket));
                    self.runnable.push(self.connections.insert(connection));
                }
                Err(Errno::AGAIN) => return,
                Err(errno) => {
                    if let Some(pause) = listen::pause_after(self.context.server, &errno.into()) {
                        self.accept_paused_until = Some(Instant::now() + pause);
                        return;
                    }
                }
            }
        }
    }

    /// Passes an event on to its connection. Returns the connection's key if it was waiting for one.
    #[inline]
    fn notice(&mut self, event: &Readiness) -> Option<usize> {
        let key = event.token - FIRST_CONNECTION;
        // While a closed socket has a duplicate, as in a forked child, epoll still reports it.
        let connection = self.connections.get_mut(key)?;
        if connection.notice(event) {
            return Some(key);
        }
        // A level-triggered poller would keep reporting it. Failing to stop that costs only time.
        let _ = connection.watch(key, &mut self.resources.poller, Interest::Nothing);
        None
    }

    /// Gives the reads that AIO has completed to their tasks, and adds those to `turn`.
    fn collect_aio(&mut self, turn: &mut Vec<usize>) -> io::Result<()> {
        let aio = self.resources.aio.as_mut().expect("its eventfd is watched");
        aio.collect()?;
        while let Some(job) = aio.next_finished() {
            turn.push(job.key);
            self.connections[job.key].take_back(job);
        }
        Ok(())
    }

    fn submit_disk_jobs(&mut self) {
        self.resources.disk.submit();
        if let Some(aio) = &mut self.resources.aio {
            aio.submit(|refused| give_back(&mut self.connections, refused));
        }
    }

    fn fire_timers(&mut self) {
        while let Some(key) = self.resources.timers.pop_due() {
            self.connections[key].task.complete(Done::Slept);
            self.runnable.push(key);
        }
    }

    /// Runs the task with this key. It is inlined down to its system calls, so that no function
    /// returns across one. Where the kernel guards its own returns (AMD's Safe RET), such a return
    /// costs more than the call itself. Returns whether the task has a send that is held.
    #[inline(always)]
    fn run(&mut self, key: usize, sends: Sends) -> bool {
        let Some(connection) = self.connections.get_mut(key) else {
            self.run_own_work(key);
            return false;
        };
        match connection.run(key, &mut self.resources, sends) {
            Stop::Send => return true,
            Stop::Wait => {}
            Stop::Yield => self.runnable.push(key),
            Stop::Close => {
                self.resources.poller.forget(key + FIRST_CONNECTION);
                self.resources.timers.cancel(key);
                self.connections.remove(key);
            }
        }
        false
    }

    /// Handles a key that names no task: one of the loop's own, or that of a task that has ended.
    #[inline(never)]
    fn run_own_work(&mut self, key: usize) {
        if key == SPAWNED {
            for task in self.wakes.take_spawned() {
                self.runnable
                    .push(self.connections.insert(Connection::new(task, None)));
            }
        } else if key == DISK {
            for job in self.resources.disk.finished() {
                give_back(&mut self.connections, job);
            }
        }
    }
}

/// As a woken task, the job's owner runs next, so the log's next commit is not held up.
fn give_back(connections: &mut Slab<Connection>, job: FinishedJob) {
    keyed::waker(job.key).wake();
    connections[job.key].take_back(job);
}
