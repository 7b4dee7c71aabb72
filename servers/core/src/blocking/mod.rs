//! The loop of the models whose calls block.
//!
//! A client's task has a thread to itself. A background task has none while it is idle, and gets
//! one when it is woken. If a client's thread woke just that one and has nothing else to wait for,
//! it runs it itself, so a lone call or commit costs no hand-off. Any other goes to a pool.

mod execute;

use std::cell::RefCell;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;
use std::{fs, io, mem};

use rustix::event::{PollFd, PollFlags};

use self::execute::{CHECK_PERIOD, Executor, Status};
use crate::announcement::Settings;
use crate::context::WorkerContext;
use crate::op::BackgroundTask;
use crate::options::Accept;
use crate::session::Session;
use crate::task::Task;
use crate::worker::Worker;
use crate::{listen, lock};

thread_local! {
    /// On a client's thread, the background tasks that it has woken and has yet to start.
    static WOKEN: RefCell<Option<Vec<Runner>>> = const { RefCell::new(None) };
}

/// Accepts one worker's connections with blocking calls, and gives each to `serve`. If that fails,
/// as when no thread can be started, accepting pauses for a moment. It returns only on failure.
pub fn run_blocking_worker(
    worker: Worker,
    mut serve: impl FnMut(BlockingConnection) -> io::Result<()>,
) -> io::Result<()> {
    let (context, listener, lock) = (worker.context, worker.listener, worker.accept_lock);
    context
        .scheduler
        .start_spawned_with(|task| Runner::background(task).schedule());
    // The tasks that were spawned before the start are idle at once, and need no thread for that.
    (context.scheduler.take_spawned().into_iter())
        .for_each(|task| Runner::background(task).run(None));
    // A blocking accept has woken only one waiter since Linux 2.4. A poll still wakes them all.
    let herd = worker.server.options.is(Accept::Herd);
    listener.set_nonblocking(herd)?;
    let _ = worker.ready.send(Settings::default());
    loop {
        if herd {
            let _ = rustix::event::poll(&mut [PollFd::new(&listener, PollFlags::IN)], None);
        }
        lock.iter().try_for_each(fs::File::lock)?;
        let accepted = listener.accept();
        lock.iter().try_for_each(fs::File::unlock)?;
        let served = accepted.and_then(|(socket, _)| serve(BlockingConnection { context, socket }));
        if let Some(pause) = served
            .err()
            .and_then(|error| listen::pause_after(worker.server, &error))
        {
            thread::sleep(pause);
        }
    }
}

/// A client that [`run_blocking_worker`] has accepted.
pub struct BlockingConnection {
    context: &'static WorkerContext,
    socket: TcpStream,
}

impl BlockingConnection {
    /// Serves the connection to its end, on the calling thread.
    pub fn serve(self) {
        let task = Task::Client(Session::new(self.context));
        let mut client = Runner::new(Executor::new(task, Some(self.socket)));
        *lock(&client.signal.holder) = TaskLocation::Thread(thread::current());
        WOKEN.set(Some(Vec::new()));
        // Whether the handler may be waiting for a task that runs on the pool.
        let mut has_delegated = false;
        loop {
            let status = client.poll();
            let mut woken = take_woken();
            has_delegated &= !matches!(status, Status::CanBlock);
            let can_lend = matches!(status, Status::Idle)
                && !has_delegated
                && client.executor.awaits_only_tasks();
            if can_lend && woken.len() == 1 {
                woken.remove(0).run(Some(&client.signal));
                continue;
            }
            has_delegated |= !matches!(status, Status::CanBlock) && !woken.is_empty();
            woken.into_iter().for_each(Runner::delegate);
            match status {
                Status::CanBlock => client.executor.block(),
                Status::Idle => client.park(),
                Status::Yielded => {}
                Status::Closed => break,
            }
        }
        drop(client);
        WOKEN
            .take()
            .into_iter()
            .flatten()
            .for_each(Runner::delegate);
    }
}

fn take_woken() -> Vec<Runner> {
    WOKEN.with_borrow_mut(|woken| woken.as_mut().map(mem::take).unwrap_or_default())
}

/// A task, with the means of waking it.
struct Runner {
    executor: Box<Executor>,
    signal: Arc<Signal>,
    waker: Waker,
}

/// What a task's waker points to.
struct Signal {
    /// The task has been woken since it was last polled.
    is_woken: AtomicBool,
    holder: Mutex<TaskLocation>,
}

/// Which thread has a task, and so how waking it must reach it.
enum TaskLocation {
    /// The task is on its way to a thread, or on one that is not parked.
    Running,
    /// The task is on this thread, which may be parked.
    Thread(Thread),
    /// The task has no thread until it is woken, and is stored here meanwhile.
    Idle(Runner),
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        let mut holder = lock(&self.holder);
        self.is_woken.store(true, Ordering::Release);
        if let TaskLocation::Thread(thread) = &*holder {
            let thread = thread.clone();
            drop(holder);
            thread.unpark();
        } else if let TaskLocation::Idle(runner) = mem::replace(&mut *holder, TaskLocation::Running)
        {
            drop(holder);
            runner.schedule();
        }
    }
}

impl Runner {
    fn new(executor: Executor) -> Self {
        let signal = Arc::new(Signal {
            is_woken: AtomicBool::new(false),
            holder: Mutex::new(TaskLocation::Running),
        });
        Self {
            executor: Box::new(executor),
            waker: Arc::clone(&signal).into(),
            signal,
        }
    }

    fn background(task: Box<dyn BackgroundTask>) -> Self {
        Self::new(Executor::new(Task::Background(task), None))
    }

    #[inline]
    fn poll(&mut self) -> Status {
        if self.signal.is_woken.load(Ordering::Relaxed) {
            self.signal.is_woken.swap(false, Ordering::Acquire);
        }
        self.executor.poll(&self.waker)
    }

    /// Leaves a woken task for the calling client's thread to start, or else gives it to the pool.
    fn schedule(self) {
        let mut task = Some(self);
        WOKEN.with_borrow_mut(|woken| woken.iter_mut().for_each(|woken| woken.extend(task.take())));
        if let Some(task) = task {
            Self::delegate(task);
        }
    }

    fn delegate(self) {
        blocking::unblock(|| self.run(None)).detach();
    }

    /// Runs a background task until it is idle or has ended. On a thread that a `client` has lent,
    /// it moves to the pool once that client has something to do.
    fn run(mut self, client: Option<&Signal>) {
        // Nothing has watched its socket while it had no thread.
        self.executor.receive_if_ready();
        loop {
            let status = self.poll();
            let has_timer = self.executor.timer.is_some();
            match status {
                Status::Yielded => {}
                Status::Closed => return,
                Status::Idle if !has_timer => {
                    let signal = Arc::clone(&self.signal);
                    let mut holder = lock(&signal.holder);
                    if !signal.is_woken.load(Ordering::Acquire) {
                        return *holder = TaskLocation::Idle(self);
                    }
                }
                // A wait for its timer could not be cut short for the client, so it is not lent for that.
                _ if client
                    .is_some_and(|client| has_timer || client.is_woken.load(Ordering::Acquire)) =>
                {
                    return self.delegate();
                }
                Status::Idle => {
                    *lock(&self.signal.holder) = TaskLocation::Thread(thread::current());
                    self.park();
                }
                Status::CanBlock => {
                    take_woken().into_iter().for_each(Self::delegate);
                    self.executor.block();
                }
            }
        }
    }

    /// Parks the thread until the task is woken, its timer is due, or its socket is to be checked.
    fn park(&mut self) {
        let check = self
            .executor
            .has_receive()
            .then(|| Instant::now() + CHECK_PERIOD);
        let until = check.into_iter().chain(self.executor.timer).min();
        while !self.signal.is_woken.load(Ordering::Acquire) {
            match until.map(|until| until.checked_duration_since(Instant::now())) {
                None => thread::park(),
                Some(Some(left)) => thread::park_timeout(left),
                Some(None) => return self.executor.receive_if_ready(),
            }
        }
    }
}
