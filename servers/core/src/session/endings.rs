//! How a connection ends, and which endings count as errors.

use std::io::{self, ErrorKind};
use std::mem;

use ioduel_common::protocol::Ending;

use super::{Next, Session};
use crate::clock;
use crate::deadline::Stamp;
use crate::ledger::Fault;

const LINGER_MILLIS: u64 = 2000;

impl Session {
    /// Gives up on the peer, whose deadline has passed. The loop cancels what is in flight.
    pub fn time_out(&mut self) {
        let owes_nothing = !self.stamp().is_busy() && !self.is_mid_stream();
        self.abort((!owes_nothing).then_some(Fault::Timeout));
    }

    /// The shared sweep ends a wait by shutting the socket down, which looks like the peer's doing.
    pub(super) fn peer_finishes(&mut self) {
        self.peer_finished = true;
        if self.stamp().is_past(clock::millis()) {
            self.time_out();
        }
    }

    #[cold]
    pub(super) fn fail(&mut self, error: &io::Error) {
        use ErrorKind::{BrokenPipe, ConnectionReset, NotConnected};
        match error.kind() {
            _ if self.drop_if_past_backlog() => {}
            _ if self.stamp().is_past(clock::millis()) => self.time_out(),
            // That is how a subscriber leaves.
            ConnectionReset | BrokenPipe if self.is_subscriber() => self.abort(None),
            ErrorKind::TimedOut => self.abort(Some(Fault::Timeout)),
            ConnectionReset | BrokenPipe | NotConnected => self.abort(Some(Fault::Reset)),
            _ => self.abort(Some(Fault::Socket)),
        }
    }

    pub(super) fn abort(&mut self, fault: Option<Fault>) {
        // A lingering connection has sent all that it owed.
        if !matches!(self.next, Next::Linger | Next::Close) {
            self.count(fault);
        }
        (self.output, self.next) = (None, Next::Close);
    }

    pub(super) fn count(&mut self, fault: Option<Fault>) {
        if let Some(fault) = fault
            && !mem::replace(&mut self.faulted, true)
        {
            self.hub.server.ledger.count(fault);
        }
    }

    pub(super) fn linger(&mut self) {
        if !self.goes_on() {
            return;
        }
        self.next = Next::Linger;
        self.deadline
            .set(Stamp::new(clock::millis() + LINGER_MILLIS, true));
    }

    pub(super) fn end(&mut self, ending: Ending) -> Next {
        if ending != Ending::AsAsked {
            self.at_risk = u16::MAX;
        }
        self.count(match ending {
            Ending::AsAsked | Ending::Early | Ending::HungUp => None,
            Ending::CutShort => Some(Fault::CutShort),
            Ending::Refused => Some(Fault::Refused),
            Ending::FileShrank => Some(Fault::FileShrank),
            Ending::FileUnreadable => Some(Fault::FileUnreadable),
        });
        Next::Finish
    }
}
