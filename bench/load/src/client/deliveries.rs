//! Connections on `/events`, and whether each gets every event once and in order.

use std::sync::atomic::Ordering;

use super::slot::SocketState;
use super::state::Client;
use super::subscriber::{Subscriber, SubscriberState};
use crate::Nanos;
use crate::publishing::EventStamp;
use crate::recorder::Failure;

/// Once this many events are missing, one that comes late is counted as doubled, not reordered.
const MAX_MISSING: usize = 100_000;

impl Client {
    /// Handles bytes that came on a subscriber's connection.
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
            accounted,
        } = subscriber;
        let (recorder, check) = (&mut self.recorder, &mut self.delivery_check);
        let own_token = self.script.publishing.token;
        let mut deliver = |EventStamp {
                               token,
                               publisher,
                               number,
                               due,
                           }| {
            recorder.tally.deliveries += 1;
            // An event from another load host costs the server as much, but only that host can time it.
            let Some(next) = next.get_mut(publisher).filter(|_| token == own_token) else {
                return;
            };
            if number >= *next {
                let passed_over = (*next..number).take(MAX_MISSING - check.missing.len());
                check
                    .missing
                    .extend(passed_over.map(|number| (id, publisher, number)));
                *next = number.saturating_add(1);
            } else if check.missing.remove(&(id, publisher, number)) {
                check.count(recorder, Failure::REORDERED, 1);
            } else {
                return check.count(recorder, Failure::DOUBLED, 1);
            }
            // An event of an earlier turn must not make up for one that this turn loses.
            *accounted += u64::from(due >= check.closed_until);
            recorder
                .tally
                .histograms
                .delivery
                .record(now.saturating_sub(due));
        };
        let fed = parser.feed(&mut bytes, false, |content| {
            scanner.feed(content, &mut deliver)
        });
        let finished = fed.ok().flatten().map(|reply| reply.status);
        match (*state, finished.or(parser.status())) {
            (SubscriberState::Subscribing, Some(200)) => *state = SubscriberState::Listening,
            (SubscriberState::Subscribing, Some(status)) => {
                *state = SubscriberState::Refused(status)
            }
            _ => {}
        }
        if fed != Ok(None) || matches!(state, SubscriberState::Refused(_)) {
            self.close(id, now);
        }
    }

    /// Notes that a connection is being closed, in case it is a subscriber's.
    pub(super) fn end_subscription(&mut self, id: usize) {
        let Some(subscriber) = &mut self.connections[id].subscriber else {
            return;
        };
        match subscriber.state {
            SubscriberState::Listening => {
                self.delivery_check
                    .count(&mut self.recorder, Failure::DROPPED, 1)
            }
            SubscriberState::Subscribing => {}
            SubscriberState::Refused(_) | SubscriberState::Ended => return,
        }
        subscriber.state = SubscriberState::Ended;
    }

    /// The state of each subscriber that has been connected.
    pub fn subscriber_states(&self) -> impl Iterator<Item = SubscriberState> {
        let slots = self.connections[self.requesters..].iter();
        slots.filter_map(|slot| {
            let state = slot.subscriber.as_ref()?.state;
            (state != SubscriberState::Subscribing || slot.socket != SocketState::Closed)
                .then_some(state)
        })
    }

    /// Forgets the deliveries so far, which a server may have replayed from an earlier run.
    pub fn discard_deliveries(&mut self) {
        self.recorder.tally.deliveries = 0;
    }

    /// Whether a subscriber that is still listening lacks an event that the server has accepted.
    pub fn awaits_events(&self) -> bool {
        let accepted = self.script.publishing.accepted.load(Ordering::Relaxed);
        let slots = self.connections[self.requesters..].iter().rev();
        let mut subscribers = slots.flat_map(|slot| &slot.subscriber);
        subscribers.any(|own| own.state == SubscriberState::Listening && own.accounted < accepted)
    }

    /// At the end of a turn, counts each accepted event that a subscriber lacks as lost. A subscriber
    /// that was dropped, in whichever turn, goes on losing every event.
    pub fn count_lost_events(&mut self, now: Nanos) {
        let accepted = self.script.publishing.accepted.load(Ordering::Relaxed);
        let subscribers = self
            .connections
            .iter_mut()
            .flat_map(|slot| &mut slot.subscriber);
        let lost: u64 = subscribers
            .map(|own| accepted.saturating_sub(std::mem::replace(&mut own.accounted, accepted)))
            .sum();
        if lost > 0 {
            self.delivery_check
                .count(&mut self.recorder, Failure::LOST, lost);
        }
        self.delivery_check.closed_until = now;
    }

    /// How many events were lost, doubled or reordered, and subscribers dropped, since the last call.
    pub fn take_delivery_errors(&mut self) -> u64 {
        std::mem::take(&mut self.delivery_check.errors)
    }
}
