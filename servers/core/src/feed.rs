//! One worker's subscribers, and the recent events that they share.

use std::collections::VecDeque;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use ioduel_common::protocol::ServerEvent;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::Shutdown;
use slab::Slab;

use crate::wake::{Bell, Ear};
use crate::{clock, lock};

/// A subscriber that falls this far behind, beyond what its socket holds, is dropped.
const BACKLOG_BYTES: usize = 4 << 20;
/// What an event takes besides its bytes.
const OVERHEAD: usize = 96;
/// A subscriber that is behind gets events joined up to this size, in one write.
const JOINED_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Feed(Mutex<State>);

#[derive(Default)]
struct State {
    /// Events are numbered from 0. This is the number of the oldest that is kept.
    first: u64,
    events: VecDeque<ServerEvent>,
    bytes: usize,
    /// Subscribers mostly lag alike, so the last events to be joined serve the next one too.
    joined: Option<Joined>,
    seats: Slab<Seat>,
    last_event_millis: u64,
}

struct Joined {
    from: u64,
    to: u64,
    chunked: bool,
    bytes: Bytes,
}

struct Seat {
    bell: Arc<Bell>,
    /// The number of the next event that it is owed.
    next: u64,
    /// `None` where its loop watches the socket itself.
    socket: Option<RawFd>,
    has_left: bool,
}

/// What a subscriber is to do next.
pub(crate) enum Delivery {
    Send(Bytes),
    Wait,
    /// It is past the backlog.
    Dropped,
    Left,
}

pub(crate) struct Subscription {
    feed: &'static Feed,
    seat: usize,
    pub chunked: bool,
    pub ear: Ear,
}

impl Feed {
    /// # Safety
    /// The subscription is dropped before `socket` is closed.
    pub unsafe fn subscribe(
        &'static self,
        ear: Ear,
        socket: Option<RawFd>,
        chunked: bool,
    ) -> Subscription {
        let state = &mut *lock(&self.0);
        if state.seats.is_empty() {
            state.last_event_millis = clock::millis();
        }
        let seat = state.seats.insert(Seat {
            bell: Arc::clone(ear.bell()),
            next: state.first + state.events.len() as u64,
            socket,
            has_left: false,
        });
        Subscription {
            feed: self,
            seat,
            chunked,
            ear,
        }
    }

    pub fn publish(&self, event: &ServerEvent) {
        lock(&self.0).publish(event);
    }

    /// Finds the subscribers that have hung up, and ends a silence of `quiet_millis`. With
    /// `wake_all`, each looks again at what it waits for.
    pub fn sweep(&self, quiet_millis: u64, wake_all: bool) {
        let state = &mut *lock(&self.0);
        let mut watched: Vec<_> = (state.seats.iter())
            .filter_map(|(_, seat)| {
                Some(PollFd::from_borrowed_fd(seat.socket()?, PollFlags::RDHUP))
            })
            .collect();
        if !watched.is_empty() {
            let _ = rustix::event::poll(&mut watched, Some(&Timespec::default()));
        }
        let have_left: Vec<_> = watched
            .iter()
            .map(|socket| !socket.revents().is_empty())
            .collect();
        let mut have_left = have_left.into_iter();
        for (_, seat) in &mut state.seats {
            seat.has_left |= seat.socket.is_some() && have_left.next() == Some(true);
            if seat.has_left || wake_all {
                seat.bell.ring();
            }
        }
        // Its write also finds a peer that has vanished.
        if state.last_event_millis + quiet_millis <= clock::millis() {
            state.publish(&ServerEvent::heartbeat());
        }
    }
}

impl Seat {
    fn socket(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: a seat is removed, under the feed's lock, before its socket is closed.
        self.socket
            .map(|socket| unsafe { BorrowedFd::borrow_raw(socket) })
    }
}

impl State {
    fn publish(&mut self, event: &ServerEvent) {
        self.last_event_millis = clock::millis();
        self.bytes += event.size() + OVERHEAD;
        self.events.push_back(event.clone());
        let kept_from = self.first;
        while self.bytes > BACKLOG_BYTES {
            self.forget_oldest();
        }
        let mut needed_from = u64::MAX;
        for (_, seat) in &self.seats {
            if seat.next >= self.first {
                needed_from = needed_from.min(seat.next);
            } else if let Some(socket) = seat.socket().filter(|_| seat.next >= kept_from) {
                // It may be in a write that nothing else would end.
                let _ = rustix::net::shutdown(socket, Shutdown::Both);
            }
            seat.bell.ring();
        }
        while self.first < needed_from && !self.events.is_empty() {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        self.bytes -= self
            .events
            .pop_front()
            .map_or(0, |event| event.size() + OVERHEAD);
        self.first += 1;
    }

    /// The events from the number `from` on, and the number after them.
    fn events_from(&mut self, from: u64, chunked: bool) -> Option<(Bytes, u64)> {
        let mut owed = self.events.range((from - self.first) as usize..);
        let oldest = owed.next()?;
        if owed
            .next()
            .is_none_or(|next| oldest.size() + next.size() > JOINED_BYTES)
        {
            return Some((oldest.bytes(chunked), from + 1));
        }
        let is_known = |joined: &Joined| (joined.from, joined.chunked) == (from, chunked);
        let joined = self.joined.take().filter(is_known).unwrap_or_else(|| {
            let (mut bytes, mut to) = (Vec::new(), from);
            for event in self.events.range((from - self.first) as usize..) {
                if bytes.len() + event.size() > JOINED_BYTES {
                    break;
                }
                bytes.extend_from_slice(&event.bytes(chunked));
                to += 1;
            }
            Joined {
                from,
                to,
                chunked,
                bytes: bytes.into(),
            }
        });
        let joined = self.joined.insert(joined);
        Some((joined.bytes.clone(), joined.to))
    }
}

impl Subscription {
    #[inline]
    pub fn next(&self) -> Delivery {
        self.ear.heard();
        let state = &mut *lock(&self.feed.0);
        let Seat { next, has_left, .. } = state.seats[self.seat];
        if next < state.first {
            return Delivery::Dropped;
        } else if has_left {
            return Delivery::Left;
        }
        let Some((bytes, next)) = state.events_from(next, self.chunked) else {
            return Delivery::Wait;
        };
        state.seats[self.seat].next = next;
        Delivery::Send(bytes)
    }

    pub fn is_past_backlog(&self) -> bool {
        let state = lock(&self.feed.0);
        state.seats[self.seat].next < state.first
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        lock(&self.feed.0).seats.remove(self.seat);
    }
}
