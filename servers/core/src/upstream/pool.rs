//! One worker's connections to one upstream, and the calls that wait for one.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use slab::Slab;

use super::call::Call;
use super::settings::Upstream;
use crate::counters::{Counters, Limit};
use crate::departure::{Admission, Departure};
use crate::scheduler::Scheduler;
use crate::wake::Notifier;
use crate::{clock, lock};

/// Hands calls to idle connections, and queues them once there are `--upstream-connections`.
/// Each connection is known by the key that [`Pool::add`] gave it.
pub(crate) struct Pool {
    pub upstream: &'static Upstream,
    pub(super) scheduler: &'static Scheduler,
    pub(super) counters: &'static Counters,
    limit: usize,
    /// The index of the upstream's address that a new connection tries first.
    first_address: AtomicUsize,
    state: Mutex<State>,
}

/// The part of a pool that changes, under its lock.
#[derive(Default)]
struct State {
    /// Connections that are open or opening, and those that are about to be added.
    count: usize,
    connections: Slab<Entry>,
    /// The keys of idle connections. The last to have been used is used first, as it is the
    /// likeliest to be in cache.
    idle: Vec<usize>,
    /// Calls that wait for a connection, with their clients. It is empty unless `count` is at the limit.
    queue: VecDeque<(Call, Departure)>,
    /// Connections that wait for `--reply-memory`, in the order in which they will get it.
    memory_queue: VecDeque<usize>,
}

/// What the pool knows of one connection.
struct Entry {
    notifier: Arc<Notifier>,
    /// A call that was given to the connection while it idled, and that it has yet to take.
    handed: Option<Call>,
}

impl State {
    fn next_in_queue(&mut self) -> Option<Call> {
        let mut calls = std::iter::from_fn(|| self.queue.pop_front());
        calls.find_map(|(mut call, client)| {
            (!call.is_over(Waker::noop()) && !call.is_abandoned(&client)).then_some(call)
        })
    }
}

impl Pool {
    pub fn new(
        upstream: &'static Upstream,
        limit: usize,
        scheduler: &'static Scheduler,
        counters: &'static Counters,
    ) -> Self {
        Self {
            upstream,
            scheduler,
            counters,
            limit,
            first_address: AtomicUsize::new(0),
            state: Mutex::default(),
        }
    }

    /// Times out the calls in the queue. All have the same timeout, so the late ones are in front.
    pub fn sweep(&self) {
        let is_late = |(call, _): &mut (Call, _)| call.deadline_millis < clock::millis();
        let pop_late = || lock(&self.state).queue.pop_front_if(is_late);
        std::iter::from_fn(pop_late).for_each(|(mut call, _)| _ = call.has_timed_out());
    }

    /// Hands the call to an idle connection, or queues it. Returns it if it is to get a new one.
    pub(super) fn offer(&self, call: Call, client: &Departure) -> Result<Admission, Call> {
        let mut state = lock(&self.state);
        if let Some(key) = state.idle.pop() {
            state.connections[key].handed = Some(call);
            state.connections[key].notifier.notify();
        } else if state.count < self.limit {
            state.count += 1;
            return Err(call);
        } else {
            self.counters.reach(Limit::UpstreamConnections);
            state.queue.push_back((call, client.clone()));
            return Ok(Admission::Queued);
        }
        Ok(Admission::Started)
    }

    pub(super) fn add(&self, notifier: Arc<Notifier>) -> usize {
        let handed = None;
        lock(&self.state)
            .connections
            .insert(Entry { notifier, handed })
    }

    pub(super) fn take_handed(&self, key: usize) -> Option<Call> {
        lock(&self.state).connections[key].handed.take()
    }

    /// A connection has finished a call. Returns its next, or makes it idle.
    pub(super) fn release(&self, key: usize) -> Option<Call> {
        let mut state = lock(&self.state);
        let next = state.next_in_queue();
        if next.is_none() {
            state.idle.push(key);
        }
        next
    }

    /// A connection has ended, perhaps with a call still `unmade`. Returns the call for which a new
    /// one is to be opened in its place.
    pub(super) fn remove(&self, key: usize, unmade: Option<Call>) -> Option<Call> {
        let mut state = lock(&self.state);
        state.idle.retain(|&idle| idle != key);
        let handed = state.connections.remove(key).handed;
        let next = unmade.or(handed).or_else(|| state.next_in_queue());
        state.count -= usize::from(next.is_none());
        next
    }

    pub(super) fn first_address(&self) -> usize {
        self.first_address.load(Relaxed)
    }

    /// Notes that connecting to the address at `index` did not work. Returns the next to try.
    pub(super) fn skip_address(&self, index: usize) -> usize {
        let next = (index + 1) % self.upstream.addresses.len();
        self.first_address.store(next, Relaxed);
        next
    }

    /// Whether no other connection is ahead of this one in the wait for memory.
    pub(super) fn is_next_for_memory(&self, key: usize) -> bool {
        (lock(&self.state).memory_queue.front()).is_none_or(|&first| first == key)
    }

    pub(super) fn wait_for_memory(&self, key: usize) {
        self.counters.reach(Limit::ReplyMemory);
        lock(&self.state).memory_queue.push_back(key);
    }

    pub(super) fn stop_waiting_for_memory(&self, key: usize) {
        let mut state = lock(&self.state);
        state.memory_queue.retain(|&waiting| waiting != key);
        if let Some(&first) = state.memory_queue.front() {
            state.connections[first].notifier.notify();
        }
    }
}
