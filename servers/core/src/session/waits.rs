//! A session that waits for something other than its socket: for its handler, or for events.
//! During a long wait it keeps a receive in flight, which is how it learns that the client has left.

use std::ops::ControlFlow;
use std::time::Duration;

use ioduel_common::protocol::{Event, LAST_CHUNK};

use super::handler::{HandlerRunner, HandlerStep};
use super::{InFlight, Next, Session};
use crate::buffers;
use crate::counters::Fault;
use crate::deadline::Expiry;
use crate::events::Delivery;
use crate::op::Op;

/// How long a stream may stay silent after its client has stopped sending. Only a write could tell
/// whether that client has left, or has shut down writing and still reads.
const SILENCE_AFTER_HANGUP: Duration = Duration::from_secs(2);

impl Session {
    /// Whether its handler may be waiting for `Io::blocking`.
    pub fn has_used_thread_pool(&self) -> bool {
        (self.handler.as_ref()).is_some_and(|handler| handler.has_used_thread_pool())
    }

    #[inline(always)]
    pub fn awaits_handler_or_events(&self) -> bool {
        matches!(self.next, Next::AwaitHandler | Next::Events)
    }

    /// Looks at each thing that the session can have been notified of.
    #[inline(never)]
    pub(super) fn notified(&mut self) {
        if self.deadline.is_past() {
            return self.time_out();
        }
        if let Some(handler) = &mut self.handler {
            handler.is_asleep = false;
        }
        if let Some(subscription) = &mut self.subscription {
            subscription.is_caught_up = false;
            // A send to a subscriber that has stopped reading would block for ever. Pending output
            // counts as sending, since it may be the rest of a partial write.
            let is_sending =
                self.in_flight != InFlight::Nothing || self.output.is_some() || self.tls.is_some();
            if is_sending && subscription.is_dropped() {
                self.abort(Some(Fault::Backlog));
            }
        }
    }

    /// Breaks with what `poll_op` returns, or continues if the session has moved on.
    #[inline(never)]
    pub(super) fn poll_handler(&mut self) -> ControlFlow<Option<Op>> {
        let timeout_after_hangup = self.peer_finished.then(|| {
            if self.protocol.is_streaming() {
                SILENCE_AFTER_HANGUP
            } else {
                Duration::from_millis(self.context.server.idle_millis)
            }
        });
        let waiter = &self.deadline.waiter;
        let handler =
            (self.handler).get_or_insert_with(|| HandlerRunner::new(self.context, waiter));
        match handler.poll(&mut self.protocol, waiter, timeout_after_hangup) {
            HandlerStep::Execute(op) => return ControlFlow::Break(Some(op)),
            // Most handlers answer soon, so no receive starts before the next check of the timeouts.
            // With io_uring, a receive that is submitted before the reply finds no data and costs a
            // wake-up, while one that is submitted afterwards often finds the next request.
            HandlerStep::Wait
                if self.deadline.get() == Expiry::WORKING_UNTIL_SWEEP && !handler.has_queued() =>
            {
                return ControlFlow::Break(None);
            }
            HandlerStep::Wait => return ControlFlow::Break(self.watch_for_hangup()),
            HandlerStep::GiveUp => self.abort(None),
            HandlerStep::Ready => {
                let stop_timer = handler.stop_timer();
                self.advance(Event::Resume);
                // The response may be asynchronous too and use the same `Io`, which then stays.
                if !matches!(self.next, Next::AwaitHandler | Next::Sleep(_)) {
                    self.handler = self.handler.take().and_then(HandlerRunner::recycle);
                }
                if stop_timer.is_some() {
                    return ControlFlow::Break(stop_timer);
                }
            }
        }
        ControlFlow::Continue(())
    }

    pub(super) fn subscribe(&mut self, chunked: bool) {
        let notifier = self.deadline.waiter.notifier().clone();
        self.subscription = Some(Box::new(self.context.feed.subscribe(notifier, chunked)));
        self.handler = None;
    }

    /// Breaks with what `poll_op` returns, or continues if the session has moved on.
    #[inline(never)]
    pub(super) fn poll_events(&mut self) -> ControlFlow<Option<Op>> {
        let subscription = self.subscription.as_mut().expect("it has subscribed");
        match subscription.next() {
            Delivery::Dropped => self.abort(Some(Fault::Backlog)),
            _ if self.peer_finished => self.abort(None),
            Delivery::Send(bytes) => {
                let mut out = buffers::take();
                out.put_shared(bytes);
                self.settle(out);
            }
            Delivery::Wait if self.context.server.is_draining() => {
                let mut out = buffers::take();
                if subscription.chunked {
                    out.put(LAST_CHUNK);
                }
                (self.subscription, self.next, self.bytes_a_reset_could_lose) =
                    (None, Next::Finish, u16::MAX);
                self.settle(out);
            }
            Delivery::Wait => return ControlFlow::Break(self.watch_for_hangup()),
        }
        ControlFlow::Continue(())
    }

    fn watch_for_hangup(&mut self) -> Option<Op> {
        if self.peer_finished || self.is_backlogged() {
            None
        } else {
            self.start_receive()
        }
    }
}
