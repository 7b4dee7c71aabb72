//! Published events, on their way to every subscriber.
//!
//! A publisher only adds its event to each worker's inbox. Each worker then wakes its own
//! subscribers, so workers fan an event out side by side, and share no lock while they do.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use bytes::Bytes;
use ioduel_common::protocol::ServerEvent;
use slab::Slab;

use crate::counters::{Counters, Limit};
use crate::op::{BackgroundTask, Op};
use crate::scheduler::Scheduler;
use crate::wake::{Notifier, Waiter};
use crate::{clock, lock};

/// A subscriber that is this far behind, beyond what its socket holds, is dropped once it has also
/// taken nothing for [`STALL_MILLIS`] and for [`STALL_TURNS`] turns of its worker's loop. The turns
/// show that the delay is not the worker's own. One that reads may fall behind by all of
/// `--event-memory`.
const STALL_BYTES: u64 = 4 << 20;
const STALL_MILLIS: u64 = 1000;
const STALL_TURNS: u64 = 2;
/// The memory that an event takes besides its bytes.
const EVENT_OVERHEAD: u64 = 96;
/// A subscriber that is behind gets events joined up to this size, in one write.
const JOINED_BYTES: usize = 16 << 10;

/// The feeds of all workers.
pub(crate) struct Broker {
    feeds: Vec<&'static Feed>,
    /// Held while an event is added to the inboxes, so that all have the events in one order.
    order: Mutex<()>,
}

impl Broker {
    pub fn new(feeds: Vec<&'static Feed>) -> Self {
        let order = Mutex::default();
        Self { feeds, order }
    }

    pub fn feed(&self, worker: usize) -> &'static Feed {
        self.feeds[worker]
    }

    /// Sends `event` to every subscriber. `own` is the feed of the calling worker.
    pub fn publish(&self, event: &ServerEvent, own: &Feed) {
        let in_order = lock(&self.order);
        self.feeds.iter().for_each(|feed| feed.enqueue(event));
        drop(in_order);
        for feed in self.feeds.iter().filter(|feed| !std::ptr::eq(**feed, own)) {
            feed.dispatch_on_own_worker();
        }
        own.dispatch(clock::millis());
    }
}

/// One worker's subscribers, and the events that some of them are still owed.
pub(crate) struct Feed {
    memory_limit: u64,
    counters: &'static Counters,
    dispatcher: Arc<Notifier>,
    inbox: Mutex<Inbox>,
    backlog: Mutex<Backlog>,
}

/// What other threads leave for a feed's next dispatch.
#[derive(Default)]
struct Inbox {
    events: Vec<ServerEvent>,
    bytes: u64,
    has_subscribers: bool,
    last_event_millis: u64,
    /// The server is stopping, which every subscriber must be woken to see.
    is_draining: bool,
}

/// The events that have been dispatched, and each subscriber's place among them.
#[derive(Default)]
struct Backlog {
    /// Events are numbered from 0. This is the number of the oldest that is kept.
    first: u64,
    /// Each event, with the value that `total_bytes` had before it.
    events: VecDeque<(u64, ServerEvent)>,
    total_bytes: u64,
    /// How often the [`Dispatcher`] has run. Every other woken task runs between two such times.
    turns: u64,
    /// Subscribers mostly lag alike, so the last events to be joined serve the next one too.
    joined: Option<Joined>,
    subscribers: Slab<Subscriber>,
}

/// The events with the numbers `from..to`, copied into one buffer.
struct Joined {
    from: u64,
    to: u64,
    chunked: bool,
    bytes: Bytes,
}

/// What a feed knows of one [`Subscription`].
struct Subscriber {
    notifier: Arc<Notifier>,
    /// The number of the next event that it is owed, or `None` once it has been dropped.
    next: Option<u64>,
    /// Whether the subscriber has taken every event, and so must be notified of the next.
    is_caught_up: bool,
    /// When it was found far behind, if it has taken nothing since: the time in milliseconds, and
    /// the backlog's `turns`.
    stalled_since: Option<(u64, u64)>,
}

impl Feed {
    /// Makes a worker's feed, and spawns the task that dispatches other workers' events on it.
    pub fn start(
        scheduler: &'static Scheduler,
        memory_limit: u64,
        counters: &'static Counters,
    ) -> &'static Self {
        let waiter = scheduler.waiter();
        let feed = Box::leak(Box::new(Self {
            memory_limit,
            counters,
            dispatcher: Arc::clone(waiter.notifier()),
            inbox: Mutex::default(),
            backlog: Mutex::default(),
        }));
        scheduler.spawn(Dispatcher { feed, waiter });
        feed
    }

    /// Adds a subscriber, which is owed the events that are published from now on.
    pub fn subscribe(&'static self, notifier: Arc<Notifier>, chunked: bool) -> Subscription {
        let (mut backlog, mut inbox) = (lock(&self.backlog), lock(&self.inbox));
        if !mem::replace(&mut inbox.has_subscribers, true) {
            inbox.last_event_millis = clock::millis();
        }
        backlog.absorb(&mut inbox, self.memory_limit);
        let next = Some(backlog.end());
        let key = backlog.subscribers.insert(Subscriber {
            notifier,
            next,
            is_caught_up: false,
            stalled_since: None,
        });
        Subscription {
            feed: self,
            key,
            chunked,
            is_caught_up: false,
        }
    }

    /// Sends a heartbeat after a silence of `quiet_millis`, and has stalled subscribers looked for.
    pub fn sweep(&self, quiet_millis: u64, is_draining: bool) {
        let mut inbox = lock(&self.inbox);
        inbox.is_draining = is_draining;
        let is_quiet = inbox.last_event_millis + quiet_millis <= clock::millis();
        drop(inbox);
        if is_quiet {
            self.enqueue(&ServerEvent::heartbeat());
        }
        self.dispatch_on_own_worker();
    }

    fn enqueue(&self, event: &ServerEvent) {
        let mut inbox = lock(&self.inbox);
        if inbox.has_subscribers {
            inbox.last_event_millis = clock::millis();
            inbox.bytes += event.size() as u64 + EVENT_OVERHEAD;
            inbox.events.push(event.clone());
        }
    }

    fn dispatch_on_own_worker(&self) {
        let Inbox {
            bytes,
            has_subscribers,
            ..
        } = *lock(&self.inbox);
        if bytes > STALL_BYTES {
            // That worker is held up, and its inbox must not outgrow the limit meanwhile.
            lock(&self.backlog).absorb(&mut lock(&self.inbox), self.memory_limit);
        }
        if has_subscribers {
            self.dispatcher.notify();
        }
    }

    /// Dispatches as a task of its own, and not in the course of a publish.
    pub fn dispatch_in_own_turn(&self, now_millis: u64) {
        lock(&self.backlog).turns += 1;
        self.dispatch(now_millis);
    }

    /// Wakes the subscribers that have something to send, drops those that are too far behind, and
    /// forgets the events that all the others have taken.
    fn dispatch(&self, now_millis: u64) {
        let (mut backlog, mut inbox) = (lock(&self.backlog), lock(&self.inbox));
        backlog.absorb(&mut inbox, self.memory_limit);
        let is_draining = inbox.is_draining;
        drop(inbox);
        let (first, end, turns) = (backlog.first, backlog.end(), backlog.turns);
        // A subscriber whose next event is before this one is more than `STALL_BYTES` behind.
        let recent = backlog.total_bytes.saturating_sub(STALL_BYTES);
        let first_recent = first + backlog.events.partition_point(|event| event.0 < recent) as u64;
        let mut oldest_owed = end;
        for (_, subscriber) in &mut backlog.subscribers {
            let Some(next) = subscriber.next else {
                continue;
            };
            let has_stalled = next < first_recent && {
                let (millis, turn) = *subscriber.stalled_since.get_or_insert((now_millis, turns));
                millis + STALL_MILLIS <= now_millis && turn + STALL_TURNS <= turns
            };
            if next < first || has_stalled {
                if !has_stalled {
                    self.counters.reach(Limit::EventMemory);
                }
                subscriber.next = None;
                subscriber.notifier.notify();
                continue;
            }
            oldest_owed = oldest_owed.min(next);
            if (next < end || is_draining) && mem::take(&mut subscriber.is_caught_up) {
                subscriber.notifier.notify();
            }
        }
        backlog.events.drain(..(oldest_owed - first) as usize);
        backlog.first = oldest_owed;
    }
}

impl Backlog {
    /// The number that the next event will have.
    fn end(&self) -> u64 {
        self.first + self.events.len() as u64
    }

    /// Takes the inbox's events, and forgets the oldest while all take more than `limit` bytes.
    fn absorb(&mut self, inbox: &mut Inbox, limit: u64) {
        inbox.bytes = 0;
        for event in inbox.events.drain(..) {
            let start = self.total_bytes;
            self.total_bytes += event.size() as u64 + EVENT_OVERHEAD;
            self.events.push_back((start, event));
        }
        let kept_from = self.total_bytes.saturating_sub(limit);
        while self
            .events
            .pop_front_if(|event| event.0 < kept_from)
            .is_some()
        {
            self.first += 1;
        }
    }

    /// One write's worth of the events from the number `from` on, and the number after them.
    fn events_from(&mut self, from: u64, chunked: bool) -> Option<(Bytes, u64)> {
        let owed = || (self.events.range((from - self.first) as usize..)).map(|event| &event.1);
        let (oldest, second) = (owed().next()?, owed().nth(1));
        if second.is_none_or(|second| oldest.size() + second.size() > JOINED_BYTES) {
            return Some((oldest.bytes(chunked), from + 1));
        }
        let is_known = |joined: &Joined| (joined.from, joined.chunked) == (from, chunked);
        let joined = self.joined.take().filter(is_known).unwrap_or_else(|| {
            let (mut bytes, mut to) = (Vec::new(), from);
            for event in owed() {
                if bytes.len() + event.size() > JOINED_BYTES {
                    break;
                }
                bytes.extend_from_slice(&event.bytes(chunked));
                to += 1;
            }
            let bytes = bytes.into();
            Joined {
                from,
                to,
                chunked,
                bytes,
            }
        });
        let joined = self.joined.insert(joined);
        Some((joined.bytes.clone(), joined.to))
    }
}

/// The task that dispatches a feed's events on its own worker, when they came from another thread.
struct Dispatcher {
    feed: &'static Feed,
    waiter: Waiter,
}

impl BackgroundTask for Dispatcher {
    fn poll_op(&mut self, waker: &Waker) -> Option<Op> {
        if self.waiter.poll(waker) {
            self.feed.dispatch_in_own_turn(clock::millis());
        }
        None
    }
}

/// A client's place in its worker's [`Feed`]. Dropping it unsubscribes.
pub(crate) struct Subscription {
    feed: &'static Feed,
    key: usize,
    pub chunked: bool,
    /// There is nothing to take until the session is notified, and clears this.
    pub is_caught_up: bool,
}

/// What a subscriber is to do next.
pub(crate) enum Delivery {
    Send(Bytes),
    Wait,
    /// The subscriber fell too far behind, and has missed events.
    Dropped,
}

impl Subscription {
    #[inline]
    pub fn next(&mut self) -> Delivery {
        if self.is_caught_up {
            return Delivery::Wait;
        }
        let mut backlog = lock(&self.feed.backlog);
        let next = match backlog.subscribers[self.key].next {
            None => return Delivery::Dropped,
            // The next dispatch will count this, and drop it.
            Some(next) if next < backlog.first => return Delivery::Wait,
            Some(next) => next,
        };
        let (bytes, next) = match backlog.events_from(next, self.chunked) {
            Some((bytes, next)) => (Some(bytes), next),
            None => (None, next),
        };
        self.is_caught_up = next == backlog.end();
        let subscriber = &mut backlog.subscribers[self.key];
        (subscriber.next, subscriber.stalled_since) = (Some(next), None);
        subscriber.is_caught_up = self.is_caught_up;
        bytes.map_or(Delivery::Wait, Delivery::Send)
    }

    /// Notes that its socket has taken some bytes, so it has not stalled.
    #[inline]
    pub fn note_progress(&self) {
        if !self.is_caught_up {
            lock(&self.feed.backlog).subscribers[self.key].stalled_since = None;
        }
    }

    pub fn is_dropped(&self) -> bool {
        lock(&self.feed.backlog).subscribers[self.key]
            .next
            .is_none()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut backlog = lock(&self.feed.backlog);
        backlog.subscribers.remove(self.key);
        if backlog.subscribers.is_empty() {
            *lock(&self.feed.inbox) = Inbox::default();
            *backlog = Backlog::default();
        }
    }
}
