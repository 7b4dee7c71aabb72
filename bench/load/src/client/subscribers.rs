//! Connections on `/events`, and whether each gets every event once and in order.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use super::slot::SocketState;
use super::state::Client;
use crate::Nanos;
use crate::publishing::Stamp;
use crate::recorder::Failure;
use crate::reply::Parser;
use crate::sse::Scanner;

/// Past this many, an event that comes late is taken for one that came twice.
const MOST_SKIPPED: usize = 100_000;

pub struct Subscriber {
    pub state: Subscription,
    parser: Parser,
    scanner: Scanner,
    /// For each publisher, the number of the event that is to come next.
    next: Vec<u32>,
    /// This generator's events that have come, or have been counted as lost.
    settled: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Subscription {
    Asking,
    Listening,
    /// With the reply's status, if that was the cause.
    Ended(Option<u16>),
}

/// The events that a subscriber has yet to get although it has had later ones: by subscriber,
/// publisher and number.
pub type Skipped = HashSet<(usize, usize, u32)>;

impl Subscriber {
    pub fn new(publishers: usize) -> Box<Self> {
        Box::new(Self {
            state: Subscription::Asking,
            parser: Parser::default(),
            scanner: Scanner::NEW,
            next: vec![0; publishers],
            settled: 0,
        })
    }
}

impl Client {
    #[inline(never)]
    pub(super) fn received_events(&mut self, id: usize, mut bytes: &[u8], now: Nanos) {
        let Some(subscriber) = self.connections[id].subscriber.as_deref_mut() else {
            return;
        };
        let Subscriber {
            state,
            parser,
            scanner,
            next,
            settled,
        } = subscriber;
        let (recorder, skipped, token) = (
            &mut self.recorder,
            &mut self.skipped,
            self.script.publishing.token,
        );
        let mut deliver = |data: &[u8]| {
            recorder.tally.deliveries += 1;
            let stamp = Stamp::parse(data).filter(|stamp| stamp.token == token);
            let Some(Stamp {
                publisher,
                number,
                due,
                ..
            }) = stamp
            else {
                return;
            };
            let Some(next) = next.get_mut(publisher) else {
                return;
            };
            if number >= *next {
                let room = MOST_SKIPPED - skipped.len();
                skipped.extend(
                    (*next..number)
                        .take(room)
                        .map(|number| (id, publisher, number)),
                );
                *next = number.saturating_add(1);
            } else if skipped.remove(&(id, publisher, number)) {
                recorder.delivery_error(Failure::REORDERED, 1);
            } else {
                return recorder.delivery_error(Failure::DOUBLED, 1);
            }
            *settled += 1;
            recorder
                .tally
                .histograms
                .delivery
                .record(now.saturating_sub(due));
        };
        let fed = parser.feed(&mut bytes, false, |content| {
            scanner.feed(content, &mut deliver)
        });
        let status = fed
            .ok()
            .flatten()
            .map(|reply| reply.status)
            .or(parser.status());
        match (*state, status) {
            (Subscription::Asking, Some(200)) => *state = Subscription::Listening,
            (Subscription::Asking, Some(_)) => *state = Subscription::Ended(status),
            _ => {}
        }
        if fed != Ok(None) || matches!(state, Subscription::Ended(_)) {
            self.close(id, now);
        }
    }

    /// Its socket is being closed, and it gets no other.
    pub(super) fn lose_subscriber(&mut self, id: usize) {
        let Some(subscriber) = &mut self.connections[id].subscriber else {
            return;
        };
        match subscriber.state {
            Subscription::Listening => self.recorder.delivery_error(Failure::DROPPED, 1),
            Subscription::Asking => {}
            Subscription::Ended(_) => return,
        }
        subscriber.state = Subscription::Ended(None);
    }

    /// Of those that have had a socket.
    pub fn subscriptions(&self) -> impl Iterator<Item = Subscription> {
        let slots = self.connections[self.requesters..].iter();
        slots.filter_map(|slot| {
            let state = slot.subscriber.as_ref()?.state;
            (state != Subscription::Asking || slot.socket != SocketState::Closed).then_some(state)
        })
    }

    /// Whether any subscriber has yet to get an event that the server has accepted.
    pub fn awaits_events(&self) -> bool {
        let accepted = self.script.publishing.accepted.load(Ordering::Relaxed);
        let mut subscribers = self.connections[self.requesters..]
            .iter()
            .rev()
            .flat_map(|slot| &slot.subscriber);
        subscribers.any(|own| own.state == Subscription::Listening && own.settled < accepted)
    }

    /// Counts those events as lost.
    pub fn write_off_events(&mut self) {
        let accepted = self.script.publishing.accepted.load(Ordering::Relaxed);
        let subscribers = self
            .connections
            .iter_mut()
            .flat_map(|slot| &mut slot.subscriber);
        for own in
            subscribers.filter(|own| own.state == Subscription::Listening && own.settled < accepted)
        {
            self.recorder
                .delivery_error(Failure::LOST, accepted - own.settled);
            own.settled = accepted;
        }
    }
}
