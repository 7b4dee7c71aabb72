//! The state of a connection on `/events`.

use std::collections::HashSet;

use crate::Nanos;
use crate::recorder::{Failure, Recorder};
use crate::reply::Parser;
use crate::sse::EventScanner;

/// A connection that reads `/events`.
pub struct Subscriber {
    pub(super) state: SubscriberState,
    pub(super) parser: Parser,
    pub(super) scanner: EventScanner,
    /// For each publishing connection, the number of the event that should come next.
    pub(super) next: Vec<u32>,
    /// How many of this generator's events it has received, or has been charged with losing.
    pub(super) accounted: u64,
}

/// How far a subscriber's request for `/events` has come.
#[derive(Clone, Copy, PartialEq)]
pub enum SubscriberState {
    /// The head of the reply to `GET /events` has not come yet.
    Subscribing,
    Listening,
    /// The reply had this status, and not 200.
    Refused(u16),
    /// The connection has closed. A subscriber never reconnects.
    Ended,
}

/// What one thread's subscribers share in checking their deliveries.
#[derive(Default)]
pub struct DeliveryCheck {
    /// The events that were passed over by later ones: by subscriber, publisher and number.
    pub(super) missing: HashSet<(usize, usize, u32)>,
    /// Events that were due before this belong to a turn whose losses have been counted.
    pub(super) closed_until: Nanos,
    /// The errors since the last turn's totals.
    pub(super) errors: u64,
}

impl DeliveryCheck {
    pub(super) fn count(&mut self, recorder: &mut Recorder, failure: Failure, count: u64) {
        self.errors += count;
        recorder.delivery_error(failure, count);
    }
}

impl Subscriber {
    pub fn new(publishers: usize) -> Box<Self> {
        Box::new(Self {
            state: SubscriberState::Subscribing,
            parser: Parser::default(),
            scanner: EventScanner::default(),
            next: vec![0; publishers],
            accounted: 0,
        })
    }
}
