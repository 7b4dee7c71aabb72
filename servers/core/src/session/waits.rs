//! A session that waits for something other than its socket: for its handler, or for events.

use std::time::Instant;

use ioduel_common::protocol::{Event, LAST_CHUNK};

use super::waiter::Waiter;
use super::{Aside, Next, Op, Session};
use crate::buffers;
use crate::feed::Delivery;
use crate::ledger::Fault;
use crate::wake::Ear;

impl Session {
    /// For [`Op::Wait`]: what rings when there is something to do, and a time at which there is.
    pub fn awaited(&self) -> (&Ear, Option<Instant>) {
        match &self.aside {
            Aside::Handler(waiter) => (&waiter.ear, waiter.alarm()),
            Aside::Events(subscription) => (&subscription.ear, None),
            Aside::Nothing | Aside::Transfer(_) => unreachable!("it does not wait"),
        }
    }

    /// [`Op::Wait`] in a hand-written loop. Returns any alarm that the loop has not been told of.
    #[inline]
    pub fn listen_as_key(&mut self, key: usize) -> Option<Instant> {
        self.awaited().0.listen_as_key(key);
        match &mut self.aside {
            Aside::Handler(waiter) => waiter.new_alarm(),
            _ => None,
        }
    }

    /// [`Op::Wait`] on a blocking model.
    pub fn block(&self) {
        if let Aside::Handler(waiter) = &self.aside {
            waiter.work_here();
        }
        let (ear, alarm) = self.awaited();
        ear.park(alarm);
    }

    /// If so, a loop whose sockets the feed cannot see keeps a receive in flight, to find a hangup.
    #[inline]
    pub fn is_subscriber(&self) -> bool {
        matches!(self.next, Next::Events)
    }

    /// For such a loop's sweep. The loop then ends the send that is in flight.
    pub fn drop_if_past_backlog(&mut self) -> bool {
        let is_past = matches!(&self.aside, Aside::Events(own) if own.is_past_backlog());
        if is_past {
            self.abort(Some(Fault::Backlog));
        }
        is_past
    }

    #[inline(never)]
    pub(super) fn poll_handler(&mut self) -> Option<Op> {
        if !matches!(self.aside, Aside::Handler(_)) {
            self.aside = Aside::Handler(Waiter::new(self.hub));
        }
        if let Aside::Handler(waiter) = &mut self.aside
            && waiter.poll(&mut self.protocol).is_pending()
        {
            return Some(Op::Wait);
        }
        self.advance(Event::Resume);
        // What the handler gave may wait in its turn, through the same `Io`.
        if !matches!(self.next, Next::AwaitHandler | Next::Sleep(_))
            && let Some(waiter) = self.aside.take_waiter()
        {
            waiter.retire();
        }
        None
    }

    pub(super) fn subscribe(&mut self, chunked: bool) {
        let ear = Ear::new(self.hub.door);
        // SAFETY: a session is dropped before its socket is closed.
        let subscription = unsafe {
            self.hub
                .feed
                .subscribe(ear, self.deadline.socket(), chunked)
        };
        self.aside = Aside::Events(Box::new(subscription));
    }

    #[inline(never)]
    pub(super) fn poll_events(&mut self) -> Option<Op> {
        let Aside::Events(subscription) = &self.aside else {
            unreachable!("it has subscribed")
        };
        match subscription.next() {
            Delivery::Dropped => self.abort(Some(Fault::Backlog)),
            Delivery::Left => self.abort(None),
            _ if self.peer_finished => self.abort(None),
            Delivery::Send(bytes) => {
                let mut out = buffers::take();
                out.put_shared(bytes);
                self.settle(out);
            }
            Delivery::Wait if self.hub.server.is_draining() => {
                let mut out = buffers::take();
                out.put(if subscription.chunked {
                    LAST_CHUNK
                } else {
                    b""
                });
                (self.aside, self.next, self.at_risk) = (Aside::Nothing, Next::Finish, u16::MAX);
                self.settle(out);
            }
            Delivery::Wait => return Some(Op::Wait),
        }
        None
    }
}
