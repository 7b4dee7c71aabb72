//! Timeouts that cost every model the same. A task records when it expires, and one periodic sweep
//! wakes the tasks that have. No runtime's timer is involved.

use std::net::{Shutdown, TcpStream};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use slab::Slab;

use crate::wake::{Notifier, Waiter};
use crate::{clock, lock};

/// The sweep releases its lock after this many entries, so that it holds up no accept for long.
const SWEEP_BATCH: usize = 256;

/// When a task times out, and whether a server that is stopping should wait for it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Expiry(u64);

impl Expiry {
    /// The task has no timeout, and owes no reply.
    pub const NEVER: Self = Self(0);
    /// The task has no timeout, since it is the server and not the peer that is taking its time.
    pub const WORKING: Self = Self(u64::MAX);

    /// As [`Expiry::WORKING`], which the next sweep turns it into, notifying the task. So a task
    /// learns that it has been waiting for a while, without a timer.
    pub const WORKING_UNTIL_SWEEP: Self = Self(u64::MAX - 2);

    /// `millis` is a time of [`clock::millis`]. `is_busy` says that a reply is in progress.
    #[inline]
    pub fn at(millis: u64, is_busy: bool) -> Self {
        Self(millis << 1 | u64::from(is_busy))
    }

    pub fn is_busy(self) -> bool {
        self.0 & 1 == 1
    }

    pub fn is_past(self, now_millis: u64) -> bool {
        self.0 != Self::NEVER.0 && self.0 >> 1 < now_millis
    }
}

/// The deadlines of one worker's tasks.
#[derive(Default)]
pub(crate) struct Deadlines(Mutex<Slab<Entry>>);

/// How the sweep reads one task's expiry, and wakes that task.
struct Entry {
    notifier: Arc<Notifier>,
    /// The socket that the task's thread may be blocked in, where a notification cannot reach it.
    blocking_socket: Weak<TcpStream>,
}

impl Deadlines {
    pub fn add(&'static self, waiter: Waiter) -> Deadline {
        let key = lock(&self.0).insert(Entry {
            notifier: Arc::clone(waiter.notifier()),
            blocking_socket: Weak::new(),
        });
        Deadline {
            waiter,
            deadlines: self,
            key,
        }
    }

    /// Notifies the tasks that have expired by `now_millis`, and those that asked to hear of the
    /// next sweep. Returns whether any has a reply in progress.
    pub fn sweep(&self, now_millis: u64) -> bool {
        let (mut is_any_busy, mut expired) = (false, Vec::new());
        let capacity = lock(&self.0).capacity();
        for first in (0..capacity).step_by(SWEEP_BATCH) {
            let entries = lock(&self.0);
            for entry in (first..first + SWEEP_BATCH).filter_map(|key| entries.get(key)) {
                let expiry = Expiry(entry.notifier.expiry.load(Relaxed));
                is_any_busy |= expiry.is_busy();
                if expiry.is_past(now_millis) {
                    expired.push((Arc::clone(&entry.notifier), entry.blocking_socket.upgrade()));
                } else if expiry == Expiry::WORKING_UNTIL_SWEEP {
                    // The task may have set another expiry meanwhile, which must stay.
                    let stored = &entry.notifier.expiry;
                    let _ = stored.compare_exchange(expiry.0, Expiry::WORKING.0, Relaxed, Relaxed);
                    expired.push((Arc::clone(&entry.notifier), None));
                }
            }
            drop(entries);
            for (notifier, blocking_socket) in expired.drain(..) {
                let _ = blocking_socket.map(|socket| socket.shutdown(Shutdown::Both));
                notifier.notify();
            }
        }
        is_any_busy
    }
}

/// One task's entry among the [`Deadlines`]. Once it has expired, each sweep notifies `waiter`.
pub(crate) struct Deadline {
    pub waiter: Waiter,
    deadlines: &'static Deadlines,
    key: usize,
}

impl Deadline {
    #[inline]
    pub fn set(&self, expiry: Expiry) {
        self.waiter.notifier().expiry.store(expiry.0, Relaxed);
    }

    pub fn get(&self) -> Expiry {
        Expiry(self.waiter.notifier().expiry.load(Relaxed))
    }

    pub fn is_past(&self) -> bool {
        self.get().is_past(clock::millis())
    }

    /// Has the sweep shut `socket` down as well, which ends any call that is blocked in it.
    pub fn interrupt(&self, socket: &Arc<TcpStream>) {
        lock(&self.deadlines.0)[self.key].blocking_socket = Arc::downgrade(socket);
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        lock(&self.deadlines.0).remove(self.key);
    }
}
