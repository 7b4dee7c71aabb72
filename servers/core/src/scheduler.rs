//! How shared code starts tasks on a worker, wakes them, and times them out.

use std::mem;
use std::sync::{Arc, Mutex, OnceLock};

use crate::deadline::{Deadline, Deadlines};
use crate::lock;
use crate::op::BackgroundTask;
use crate::wake::{Notifier, RemoteWakeQueue, Waiter};

/// One worker's link between its tasks and its loop. Any thread may use it.
#[derive(Default)]
pub(crate) struct Scheduler {
    pub remote_wakes: RemoteWakeQueue,
    pub deadlines: Deadlines,
    /// Tasks that the loop has yet to take.
    spawned: Mutex<Vec<Box<dyn BackgroundTask>>>,
    /// Unset until the worker's loop has started.
    spawner: OnceLock<Spawner>,
}

/// How a new task reaches the loop.
enum Spawner {
    Queue(Arc<Notifier>),
    Call(fn(Box<dyn BackgroundTask>)),
}

impl Scheduler {
    pub fn waiter(&'static self) -> Waiter {
        Waiter::new(&self.remote_wakes)
    }

    pub fn deadline(&'static self) -> Deadline {
        self.deadlines.add(self.waiter())
    }

    pub fn spawn(&self, task: impl BackgroundTask + 'static) {
        if let Some(Spawner::Call(start)) = self.spawner.get() {
            return start(Box::new(task));
        }
        lock(&self.spawned).push(Box::new(task));
        if let Some(Spawner::Queue(notifier)) = self.spawner.get() {
            notifier.notify();
        }
    }

    /// Makes new tasks wait in a queue for the worker's loop. The returned waiter is notified
    /// whenever there are tasks to take.
    pub fn queue_spawned(&'static self) -> Waiter {
        let waiter = self.waiter();
        (self.spawner).get_or_init(|| Spawner::Queue(Arc::clone(waiter.notifier())));
        waiter.notifier().notify();
        waiter
    }

    /// Makes each further task go to `start`, on the thread that spawns it, for a model without a
    /// loop.
    pub fn start_spawned_with(&self, start: fn(Box<dyn BackgroundTask>)) {
        self.spawner.get_or_init(|| Spawner::Call(start));
    }

    pub fn take_spawned(&self) -> Vec<Box<dyn BackgroundTask>> {
        mem::take(&mut lock(&self.spawned))
    }
}
