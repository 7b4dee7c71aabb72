//! A bell that anyone can ring, and the ear that waits for it.

use std::cell::RefCell;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use super::door::Door;
use crate::lock;

thread_local! {
    static WOKEN_KEYS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Tells one connection to look again at what it waits for.
pub(crate) struct Bell {
    door: &'static Door,
    rung: AtomicBool,
    listener: Mutex<Listener>,
}

/// Who is woken.
enum Listener {
    Nobody,
    Task(Waker),
    /// The connection of this key, in a hand-written loop.
    Key(usize),
    Thread(Thread),
}

impl Bell {
    /// Rings that come before the ear has heard the first count as one.
    pub fn ring(self: &Arc<Self>) {
        if self.rung.swap(true, Ordering::AcqRel) {
            return;
        }
        match self.door.is_elsewhere() {
            true => self.door.post(Arc::clone(self)),
            false => self.wake_listener(),
        }
    }

    pub(super) fn wake_listener(&self) {
        match &*lock(&self.listener) {
            Listener::Nobody => {}
            Listener::Task(waker) => waker.wake_by_ref(),
            Listener::Key(key) => WOKEN_KEYS.with_borrow_mut(|keys| keys.push(*key)),
            Listener::Thread(thread) => thread.unpark(),
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.ring();
    }
}

/// The listening end of a bell. It takes its task's waker with it when it drops, so that no other
/// thread is ever left with a waker that only one may touch.
pub(crate) struct Ear(Arc<Bell>);

impl Ear {
    pub fn new(door: &'static Door) -> Self {
        Self(Arc::new(Bell {
            door,
            rung: AtomicBool::new(false),
            listener: Mutex::new(Listener::Nobody),
        }))
    }

    pub fn bell(&self) -> &Arc<Bell> {
        &self.0
    }

    /// A waker that rings the bell.
    pub fn waker(&self) -> Waker {
        Arc::clone(&self.0).into()
    }

    /// Whether it has rung since this was last asked.
    #[inline]
    pub fn heard(&self) -> bool {
        self.is_rung() && self.0.rung.swap(false, Ordering::AcqRel)
    }

    /// From now on, a ring puts `key` among this thread's woken keys.
    pub fn listen_as_key(&self, key: usize) {
        *lock(&self.0.listener) = Listener::Key(key);
        if self.is_rung() {
            self.0.wake_listener();
        }
    }

    pub fn stop_listening(&self) {
        *lock(&self.0.listener) = Listener::Nobody;
    }

    /// Ready once it has rung. It leaves the ring for [`Ear::heard`].
    pub fn poll(&self, context: &Context<'_>) -> Poll<()> {
        if !self.is_rung() {
            match &mut *lock(&self.0.listener) {
                Listener::Task(waker) => waker.clone_from(context.waker()),
                other => *other = Listener::Task(context.waker().clone()),
            }
        }
        match self.is_rung() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }

    /// Blocks the thread until it rings or the time comes. It may return sooner.
    pub fn park(&self, until: Option<Instant>) {
        *lock(&self.0.listener) = Listener::Thread(thread::current());
        match until {
            _ if self.is_rung() => {}
            Some(until) => thread::park_timeout(until.saturating_duration_since(Instant::now())),
            None => thread::park(),
        }
    }

    #[inline]
    fn is_rung(&self) -> bool {
        self.0.rung.load(Ordering::Acquire)
    }
}

impl Drop for Ear {
    fn drop(&mut self) {
        self.stop_listening();
    }
}

#[inline]
pub(crate) fn has_woken_keys() -> bool {
    WOKEN_KEYS.with_borrow(|keys| !keys.is_empty())
}

/// Swaps the keys that were woken on this thread with `empty`. A key's connection may have closed
/// since, and the key may be another's by now.
#[inline]
pub(crate) fn take_woken_keys(empty: &mut Vec<usize>) {
    WOKEN_KEYS.with_borrow_mut(|keys| mem::swap(keys, empty));
}
