//! Waking a task for something other than its own I/O, from any thread and on every model.

use std::cell::Cell;
use std::future::poll_fn;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Poll, Wake, Waker};
use std::{io, mem, ptr};

use crate::lock;

thread_local! {
    /// The queue that this thread has opened, and so drains.
    static OWN_QUEUE: Cell<Option<&'static RemoteWakeQueue>> = const { Cell::new(None) };
}

/// Tells one task to look again at what it waits for. Any thread may use it.
pub(crate) struct Notifier {
    remote: &'static RemoteWakeQueue,
    is_notified: AtomicBool,
    task: Mutex<Option<Waker>>,
    /// The task's [`Expiry`](crate::deadline::Expiry). It lies here so that a request touches one
    /// cache line for both.
    pub expiry: AtomicU64,
}

impl Notifier {
    /// Wakes the task. Notifications that come before it has taken the first count as one.
    pub fn notify(self: &Arc<Self>) {
        if self.is_notified.swap(true, Ordering::AcqRel) {
            return;
        }
        if self.remote.belongs_to_another_thread() {
            self.remote.push(Arc::clone(self))
        } else {
            self.wake_task()
        }
    }

    fn wake_task(&self) {
        // The lock is released first, since a runtime's waker may wait for the task's own thread.
        let task = lock(&self.task).clone();
        if let Some(task) = task {
            task.wake();
        }
    }
}

impl Wake for Notifier {
    fn wake(self: Arc<Self>) {
        self.notify();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.notify();
    }
}

/// The task's end of a [`Notifier`]. Dropping it drops the task's waker, so that no other thread is
/// left with a waker that only one thread may touch.
pub(crate) struct Waiter {
    notifier: Arc<Notifier>,
    /// The data pointer of the registered waker, to tell without a lock that it is still the same.
    registered: Option<usize>,
}

impl Waiter {
    pub fn new(remote: &'static RemoteWakeQueue) -> Self {
        Self {
            notifier: Arc::new(Notifier {
                remote,
                is_notified: AtomicBool::new(false),
                task: Mutex::new(None),
                expiry: AtomicU64::new(0),
            }),
            registered: None,
        }
    }

    #[inline]
    pub fn notifier(&self) -> &Arc<Notifier> {
        &self.notifier
    }

    /// A waker that notifies this waiter, and that is safe to use on any thread.
    pub fn waker(&self) -> Waker {
        Arc::clone(&self.notifier).into()
    }

    /// Takes the notification, if there is one. The next will wake `task`.
    #[inline(always)]
    pub fn poll(&mut self, task: &Waker) -> bool {
        if self.registered != Some(task.data().addr()) {
            self.register(task);
        }
        self.take()
    }

    /// Takes the notification, if there is one.
    #[inline(always)]
    pub fn take(&self) -> bool {
        let flag = &self.notifier.is_notified;
        flag.load(Ordering::Acquire) && flag.swap(false, Ordering::AcqRel)
    }

    #[cold]
    fn register(&mut self, task: &Waker) {
        *lock(&self.notifier.task) = Some(task.clone());
        self.registered = Some(task.data().addr());
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        *lock(&self.notifier.task) = None;
    }
}

/// Carries notifications to a worker whose wakers work only on its own thread: other threads queue
/// them, and write to a socket that the worker reads. Until it is opened, it is not used.
#[derive(Default)]
pub(crate) struct RemoteWakeQueue {
    socket: OnceLock<UnixStream>,
    queued: Mutex<Vec<Arc<Notifier>>>,
}

impl RemoteWakeQueue {
    /// Makes the calling thread the only one that wakes this worker's tasks, if `adopt` takes the
    /// socket. The thread must then read it, and call [`RemoteWakeQueue::drain`] after each read.
    pub fn open<S>(
        &'static self,
        adopt: impl FnOnce(UnixStream) -> io::Result<Option<S>>,
    ) -> io::Result<Option<S>> {
        let (writer, reader) = UnixStream::pair()?;
        writer.set_nonblocking(true)?;
        let adopted = adopt(reader)?;
        if adopted.is_some() {
            self.socket.get_or_init(|| writer);
            OWN_QUEUE.set(Some(self));
        }
        Ok(adopted)
    }

    /// Wakes the tasks that other threads have notified.
    pub fn drain(&self) {
        let queued = mem::take(&mut *lock(&self.queued));
        queued.iter().for_each(|notifier| notifier.wake_task());
    }

    #[inline]
    fn belongs_to_another_thread(&self) -> bool {
        self.socket.get().is_some() && !OWN_QUEUE.get().is_some_and(|own| ptr::eq(own, self))
    }

    fn push(&self, notifier: Arc<Notifier>) {
        let mut queued = lock(&self.queued);
        queued.push(notifier);
        let is_first = queued.len() == 1;
        drop(queued);
        if let Some(socket) = self.socket.get().filter(|_| is_first) {
            // The write fails only if earlier bytes are still unread, which wake the worker too.
            let _ = rustix::io::write(socket, b"!");
        }
    }
}

/// Suspends the task until its runtime has polled for I/O, by sending its wake-up through the socket
/// of [`Runtime::adopt_wake_socket`](crate::front_end::Runtime::adopt_wake_socket). It is the
/// `yield_now` of a runtime that would run a task again at once if that woke itself.
pub async fn yield_through_wake_socket() {
    let Some(queue) = OWN_QUEUE.get() else { return };
    let (mut waiter, mut is_queued) = (Waiter::new(queue), false);
    poll_fn(|context| {
        if mem::replace(&mut is_queued, true) {
            return Poll::Ready(());
        }
        waiter.poll(context.waker());
        queue.push(Arc::clone(waiter.notifier()));
        Poll::Pending
    })
    .await;
}
