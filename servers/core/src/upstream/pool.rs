//! One worker's connections to one upstream, and the calls that wait for one.

use std::collections::VecDeque;
use std::io;
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use ioduel_common::CallError;
use ioduel_common::protocol::Exchange;
use slab::Slab;

use super::settings::Upstream;
use crate::wake::Bell;
use crate::{clock, lock};

/// The coarse clock can be this far behind, and a call must not time out early.
const TICK_MILLIS: u64 = 10;

/// An exchange, and when it times out. Time in the queue counts.
pub(crate) struct Call {
    pub exchange: Exchange,
    pub deadline_millis: u64,
}

impl Call {
    pub fn new(exchange: Exchange, timeout_millis: u64) -> Self {
        Self {
            exchange,
            deadline_millis: clock::millis() + timeout_millis + TICK_MILLIS,
        }
    }

    /// Whether it has timed out, which its handler is told, or been given up. If neither, `waker`
    /// is woken should it be given up.
    pub fn is_over(&mut self, waker: &Waker) -> bool {
        self.has_timed_out() || self.exchange.is_given_up(waker)
    }

    /// If so, its handler is told.
    pub fn has_timed_out(&mut self) -> bool {
        let is_late = self.deadline_millis < clock::millis();
        if is_late {
            self.exchange.fail(CallError::TimedOut);
        }
        is_late
    }

    /// Takes the end of its connection, orderly or not. Returns the call if it is to be made again
    /// on a new one: a connection that was `pooled` may have been closed before the request came.
    pub fn lose_connection(mut self, end: io::Result<()>, pooled: bool) -> Option<Self> {
        match end {
            _ if self.has_timed_out() => {}
            _ if pooled && self.exchange.can_be_repeated() => return Some(self),
            Ok(()) => self.exchange.receive_end(),
            Err(error) => self.exchange.fail(CallError::Failed(error.to_string())),
        }
        None
    }
}

pub(crate) struct Pool {
    pub upstream: &'static Upstream,
    limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Connections that are open or opening.
    count: usize,
    /// Empty unless `count` is at the limit and none is idle.
    queue: VecDeque<Call>,
    seats: Slab<Seat>,
    /// The last to have been used is used first, as it is the likeliest to be in cache.
    idle_links: Vec<usize>,
    idle_sockets: Vec<TcpStream>,
}

/// What the pool knows of a link.
struct Seat {
    bell: Arc<Bell>,
    /// Given to the link while it idled, and not yet taken.
    handed: Option<Call>,
    /// That of its call.
    deadline_millis: Option<u64>,
}

impl State {
    /// Returns the call if it may open a connection.
    fn admit(&mut self, call: Call, limit: usize) -> Option<Call> {
        if self.count < limit {
            self.count += 1;
            return Some(call);
        }
        self.queue.push_back(call);
        None
    }

    fn next_in_queue(&mut self) -> Option<Call> {
        let mut calls = std::iter::from_fn(|| self.queue.pop_front());
        calls.find_map(|mut call| (!call.is_over(Waker::noop())).then_some(call))
    }

    /// A connection has closed. Returns the call that opens one in its place.
    fn replace_connection(&mut self, first: Option<Call>) -> Option<Call> {
        let next = first.or_else(|| self.next_in_queue());
        self.count -= usize::from(next.is_none());
        next
    }
}

impl Pool {
    pub fn new(upstream: &'static Upstream, limit: usize) -> Self {
        Self {
            upstream,
            limit,
            state: Mutex::default(),
        }
    }

    /// Times out the calls in the queue, and tells the links whose call is late.
    pub fn sweep(&self) {
        let (mut state, now) = (lock(&self.state), clock::millis());
        state.queue.retain_mut(|call| !call.is_over(Waker::noop()));
        for (_, seat) in &state.seats {
            if seat.deadline_millis.is_some_and(|deadline| deadline < now) {
                seat.bell.ring();
            }
        }
    }

    /// Hands the call to an idle link, or queues it. Returns it if a new link is to make it.
    pub(super) fn offer_to_links(&self, call: Call) -> Option<Call> {
        let mut state = lock(&self.state);
        let Some(key) = state.idle_links.pop() else {
            return state.admit(call, self.limit);
        };
        let seat = &mut state.seats[key];
        seat.deadline_millis = Some(call.deadline_millis);
        seat.handed = Some(call);
        seat.bell.ring();
        None
    }

    pub(super) fn add_seat(&self, bell: Arc<Bell>, call: &Call) -> usize {
        lock(&self.state).seats.insert(Seat {
            bell,
            handed: None,
            deadline_millis: Some(call.deadline_millis),
        })
    }

    pub(super) fn take_handed(&self, seat: usize) -> Option<Call> {
        lock(&self.state).seats[seat].handed.take()
    }

    /// A link is free. Returns its next call, or makes it idle.
    pub(super) fn free_link(&self, seat: usize) -> Option<Call> {
        let mut state = lock(&self.state);
        let next = state.next_in_queue();
        state.seats[seat].deadline_millis = next.as_ref().map(|call| call.deadline_millis);
        if next.is_none() {
            state.idle_links.push(seat);
        }
        next
    }

    /// A link has ended, perhaps with a call still `unmade`. Returns the call for a new link.
    pub(super) fn remove_seat(&self, seat: usize, unmade: Option<Call>) -> Option<Call> {
        let mut state = lock(&self.state);
        state.idle_links.retain(|&idle| idle != seat);
        let handed = state.seats.remove(seat).handed;
        state.replace_connection(unmade.or(handed))
    }

    /// Returns the call, with an idle socket if there is one; or queues it.
    pub(super) fn lease_socket(&self, call: Call) -> Option<(Call, Option<TcpStream>)> {
        let mut state = lock(&self.state);
        match state.idle_sockets.pop() {
            Some(socket) => Some((call, Some(socket))),
            None => Some((state.admit(call, self.limit)?, None)),
        }
    }

    /// Ends a lease, with the socket if that is still of use. Returns the next lease.
    pub(super) fn return_socket(
        &self,
        socket: Option<TcpStream>,
    ) -> Option<(Call, Option<TcpStream>)> {
        let mut state = lock(&self.state);
        let Some(socket) = socket else {
            return Some((state.replace_connection(None)?, None));
        };
        let Some(next) = state.next_in_queue() else {
            state.idle_sockets.push(socket);
            return None;
        };
        Some((next, Some(socket)))
    }
}
