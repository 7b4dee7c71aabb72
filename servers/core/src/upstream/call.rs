//! One call to an upstream, with its timeout.

use std::io;
use std::task::Waker;

use ioduel_common::CallError;
use ioduel_common::protocol::Exchange;

use crate::clock;
use crate::departure::Departure;
use crate::op::is_unimplemented;

/// The coarse clock can be this far behind, and a call must not time out early.
const TICK_MILLIS: u64 = 10;

/// A request and its reply, and when they time out. Time in the pool's queue counts.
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

    /// Whether its client has left, in which case its handler is told. Only a call that changes
    /// nothing is given up, so that a handler's work is not cut in half.
    pub fn is_abandoned(&mut self, client: &Departure) -> bool {
        let is_abandoned = client.has_happened() && self.exchange.is_safe();
        if is_abandoned {
            self.exchange
                .fail(CallError::Failed(Departure::REASON.to_owned()));
        }
        is_abandoned
    }

    /// Whether it has timed out, in which case its handler is told.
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
            Err(error) if is_unimplemented(&error) => self.exchange.fail(CallError::Unavailable),
            Err(error) => self.exchange.fail(CallError::Failed(error.to_string())),
        }
        None
    }
}
