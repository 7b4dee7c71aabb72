//! What the two hand-written loops share. Each keeps its tasks in a table, and so wakes them and
//! times them by their key in that table.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::os::unix::net::UnixStream;
use std::task::{RawWaker, RawWakerVTable, Waker};
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use crate::scheduler::Scheduler;
use crate::task::Task;
use crate::wake::Waiter;

/// The key that is woken when [`Wakes::take_spawned`] has new tasks. No table grows this large.
pub(crate) const SPAWNED: usize = usize::MAX;

thread_local! {
    static WOKEN: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// A waker that adds `key` to the calling thread's woken keys. Tasks give it only to a `Waiter`,
/// which makes sure that it is woken on the loop's own thread.
#[inline(always)]
pub(crate) fn waker(key: usize) -> Waker {
    fn wake(key: *const ()) {
        WOKEN.with_borrow_mut(|keys| keys.push(key.addr()));
    }
    static VTABLE: RawWakerVTable =
        RawWakerVTable::new(|key| RawWaker::new(key, &VTABLE), wake, wake, |_| {});
    // SAFETY: the data is a number and no pointer, so each function is sound on any thread.
    unsafe { Waker::new(ptr::without_provenance(key), &VTABLE) }
}

/// The ways in which a loop's tasks are woken, other than by their sockets.
pub(crate) struct Wakes {
    scheduler: &'static Scheduler,
    /// Readable when another thread has woken a task. The loop then calls [`Wakes::take_remote`].
    pub socket: &'static UnixStream,
    spawned: Waiter,
}

impl Wakes {
    /// Opens the loop's wake socket. Call it on the loop's own thread.
    pub fn new(scheduler: &'static Scheduler) -> io::Result<Self> {
        let socket = scheduler.remote_wakes.open(|socket| Ok(Some(socket)))?;
        waker(SPAWNED).wake();
        Ok(Self {
            scheduler,
            socket: Box::leak(Box::new(socket.expect("it was adopted"))),
            spawned: scheduler.queue_spawned(),
        })
    }

    #[inline]
    pub fn are_pending(&self) -> bool {
        WOKEN.with_borrow(|keys| !keys.is_empty())
    }

    /// Swaps the woken keys with `empty`. A key's task may have ended since it was woken, and the
    /// key may be another task's by now.
    #[inline]
    pub fn take(&self, empty: &mut Vec<usize>) {
        WOKEN.with_borrow_mut(|keys| mem::swap(keys, empty));
    }

    /// Adds the keys that other threads have woken to the others.
    pub fn take_remote(&self) {
        let _ = rustix::io::read(self.socket, &mut [0; 64]);
        self.scheduler.remote_wakes.drain();
    }

    pub fn take_spawned(&mut self) -> impl Iterator<Item = Task> + use<> {
        self.spawned.poll(&waker(SPAWNED));
        self.scheduler
            .take_spawned()
            .into_iter()
            .map(Task::Background)
    }
}

/// A loop's timers, ordered by when they are due. There is at most one for each task's key.
#[derive(Default)]
pub(crate) struct Timers {
    by_time: BTreeSet<(Instant, usize)>,
    by_key: Vec<Option<Instant>>,
}

impl Timers {
    pub fn start(&mut self, key: usize, duration: Duration) {
        self.cancel(key);
        self.by_key.resize(self.by_key.len().max(key + 1), None);
        let due = *self.by_key[key].insert(Instant::now() + duration);
        self.by_time.insert((due, key));
    }

    #[inline]
    pub fn cancel(&mut self, key: usize) {
        if let Some(due) = self.by_key.get_mut(key).and_then(Option::take) {
            self.by_time.remove(&(due, key));
        }
    }

    /// How long the loop may wait before a timer is due.
    #[inline]
    pub fn time_left(&self) -> Option<Duration> {
        let (due, _) = self.by_time.first()?;
        Some(due.saturating_duration_since(Instant::now()))
    }

    /// Removes a timer that is due, and returns its key.
    #[inline]
    pub fn pop_due(&mut self) -> Option<usize> {
        let &(_, key) = self
            .by_time
            .first()
            .filter(|(due, _)| *due <= Instant::now())?;
        self.cancel(key);
        Some(key)
    }
}
