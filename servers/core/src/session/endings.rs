//! How a connection ends, and which endings count as errors.

use std::io::{self, ErrorKind};
use std::mem;

use ioduel_common::protocol::Ending;

use super::{Next, Session};
use crate::clock;
use crate::counters::{Fault, Limit};
use crate::deadline::Expiry;
use crate::op::Expecting;

/// How long a connection that has sent its last reply waits for the client to hang up.
const LINGER_MILLIS: u64 = 2000;

impl Session {
    /// Gives up on the peer, whose deadline has passed. That is an error unless it was idle.
    pub(super) fn time_out(&mut self) {
        let is_idle = !self.deadline.get().is_busy() && self.expecting() != Expecting::MoreInput;
        self.abort((!is_idle).then_some(Fault::Timeout));
    }

    /// Handles the end of the input. On a blocking model a timeout looks the same, because the
    /// periodic check of the timeouts ends a blocked call by shutting its socket down.
    pub(super) fn peer_finishes(&mut self) {
        self.peer_finished = true;
        if self.deadline.is_past() {
            self.time_out();
        }
    }

    #[cold]
    pub(super) fn receive_failed(&mut self, error: &io::Error) {
        self.receive_in_flight = false;
        let (next, is_streaming) = (self.next, self.protocol.is_streaming());
        self.fail(error);
        // A handler that has yet to answer runs on, so that a reset cannot cut its work in half.
        if matches!(next, Next::AwaitHandler) && !is_streaming {
            (self.next, self.peer_finished) = (next, true);
        }
    }

    /// Aborts after an error on the socket, and counts it by its cause.
    #[cold]
    pub(super) fn fail(&mut self, error: &io::Error) {
        use ErrorKind::{BrokenPipe, ConnectionReset, NotConnected};
        match error.kind() {
            _ if self.deadline.is_past() => self.time_out(),
            // A subscriber has no other way to leave.
            ConnectionReset | BrokenPipe if self.subscription.is_some() => self.abort(None),
            ErrorKind::TimedOut => self.abort(Some(Fault::Timeout)),
            ConnectionReset | BrokenPipe | NotConnected => self.abort(Some(Fault::Reset)),
            _ => self.abort(Some(Fault::Socket)),
        }
    }

    /// Closes the connection at once, and drops what it has yet to send.
    pub(super) fn abort(&mut self, fault: Option<Fault>) {
        // A lingering connection has already sent all its replies.
        if !matches!(self.next, Next::Linger | Next::Close) {
            self.count(fault);
        }
        (self.output, self.next) = (None, Next::Close);
    }

    pub(super) fn count(&mut self, fault: Option<Fault>) {
        if let Some(fault) = fault
            && !mem::replace(&mut self.is_fault_counted, true)
        {
            self.context.server.counters.count(fault);
        }
    }

    /// Handles the outcome of the shutdown, and starts to discard input.
    pub(super) fn linger(&mut self) {
        if !self.finish_op() {
            return;
        }
        self.next = Next::Linger;
        self.deadline
            .set(Expiry::at(clock::millis() + LINGER_MILLIS, true));
    }

    /// Handles the protocol's reason for ending the connection.
    pub(super) fn end(&mut self, ending: Ending) -> Next {
        if ending != Ending::AsAsked {
            self.bytes_a_reset_could_lose = u16::MAX;
        }
        self.count(match ending {
            Ending::AsAsked | Ending::Early | Ending::HungUp => None,
            Ending::CutShort => Some(Fault::CutShort),
            Ending::Refused => Some(Fault::Refused),
            Ending::OutOfMemory => {
                self.context.server.counters.reach(Limit::UploadMemory);
                Some(Fault::Refused)
            }
            Ending::FileShrank => Some(Fault::FileShrank),
            Ending::FileUnreadable => Some(Fault::FileUnreadable),
        });
        Next::Finish
    }
}
