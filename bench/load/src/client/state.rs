//! Which request goes out on which connection.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use ioduel_results::Histogram;
use ioduel_tls::Connector;

use super::current_turn::CurrentTurn;
use super::outbox::{Outbox, OwnedBuffer};
use super::slot::{Pending, Slot, SocketState};
use super::subscriber::{DeliveryCheck, Subscriber};
use super::tallies::Shelf;
use crate::recorder::{Failure, Recorder};
use crate::schedule::{ConnectionKind, Share};
use crate::script::Script;
use crate::{MILLISECOND, NEVER, Nanos, SECOND, Spec, Totals, Turn, nanos};

/// How long after the end of a turn overdue requests may still be sent.
const GRACE: Nanos = 100 * MILLISECOND;
/// A request is slow once it has waited this much longer than twice the lowest latency of its group.
const SLACK: Nanos = MILLISECOND;

/// What an engine is to do with a connection.
#[derive(Debug)]
pub enum Command {
    Connect,
    /// Send this range of the script's bytes.
    Send(Range<usize>),
    /// Send this buffer, and return it with [`Client::take_back`] unless the socket is closed
    /// first.
    SendOwned(Box<OwnedBuffer>),
    ShutDownWriting,
    Close,
}

/// The state machine of one load thread: it assigns requests to connections and counts their
/// outcomes. It does no I/O, but queues [`Command`]s for an engine.
pub struct Client {
    pub commands: VecDeque<(usize, Command)>,
    pub(super) spec: Arc<Spec>,
    pub(super) script: Arc<Script>,
    pub(super) connector: Option<Arc<Connector>>,
    /// A scratch buffer for decrypted bytes, kept so that its allocation is reused.
    pub(super) decrypted: Vec<u8>,
    pub(super) share: Share,
    /// How many connections send requests. Those with a higher index are subscribers.
    pub(super) requesters: usize,
    pub(super) delivery_check: DeliveryCheck,
    timeout: Nanos,
    pub(super) connections: Vec<Slot>,
    /// Connections that had room when listed, by their kind, longest waiting first.
    free: [VecDeque<usize>; 2],
    /// How many connections are hot. They have the lowest indices.
    hot: usize,
    /// Connections that wait after a failure, each with the time at which it becomes free.
    pub(super) resting: VecDeque<(Nanos, usize)>,
    pub(super) in_flight: usize,
    /// No request times out before this.
    pub(super) next_timeout: Nanos,
    pub(super) stray_line_ends: bool,
    /// The recorder that is counting. The others are on the `shelf`.
    pub recorder: Recorder,
    pub(super) shelf: Shelf,
    /// The latencies of the latest turn, if it was in open loop.
    pub(super) turn_latencies: Histogram,
    /// By mix and by group, the lowest latency so far in open loop.
    lowest_latencies: Vec<Vec<Option<Nanos>>>,
    pub(super) turn: CurrentTurn,
}

impl Client {
    pub fn new(
        spec: Arc<Spec>,
        script: Arc<Script>,
        connector: Option<Arc<Connector>>,
        share: Share,
    ) -> Client {
        let count = share.of(spec.connections as u64) as usize;
        let hot = share.of(spec.hot_connections as u64) as usize;
        let listed = |_| Slot {
            listed: true,
            ..Slot::default()
        };
        let subscriber = |_| Slot {
            listed: true,
            subscriber: Some(Subscriber::new(spec.connections)),
            ..Slot::default()
        };
        let subscribers = (0..share.of(spec.subscribers as u64)).map(subscriber);
        let recorder = Recorder::default();
        Client {
            commands: VecDeque::new(),
            timeout: nanos(spec.timeout),
            connections: (0..count).map(listed).chain(subscribers).collect(),
            requesters: count,
            delivery_check: DeliveryCheck::default(),
            free: [(hot..count).collect(), (0..hot).collect()],
            hot,
            resting: VecDeque::new(),
            in_flight: 0,
            next_timeout: NEVER,
            stray_line_ends: false,
            turn: CurrentTurn::new(&Turn::default(), &spec, share, 0, 0, &recorder),
            recorder,
            shelf: Shelf::default(),
            turn_latencies: Histogram::default(),
            lowest_latencies: (script.mixes.iter())
                .map(|mix| vec![None; mix.groups.len()])
                .collect(),
            spec,
            script,
            connector,
            decrypted: Vec::new(),
            share,
        }
    }

    /// The connections that are to be opened before the clock starts.
    pub fn unopened(&self) -> Vec<usize> {
        let first = if self.spec.connects_per_request() {
            self.requesters
        } else {
            0
        };
        let ids = first..self.connections.len();
        ids.filter(|&id| self.connections[id].socket == SocketState::Closed)
            .collect()
    }

    /// Notes a connection that was opened before the clock started.
    pub fn adopt(&mut self, id: usize, now: Nanos) {
        let connection = &mut self.connections[id];
        (connection.socket, connection.proven) = (SocketState::Open, true);
        if connection.subscriber.is_some() {
            connection.sending = self.script.subscription.clone();
        }
        self.greet(id, now);
    }

    /// Starts to use a socket that has just connected.
    pub(super) fn greet(&mut self, id: usize, now: Nanos) {
        if self.connector.is_some() || self.spec.subscribers > 0 {
            self.connections[id].outbox = Some(Outbox::new());
        }
        match self.connector {
            Some(_) => self.secure(id, now),
            None => self.transmit(id, now),
        }
    }

    /// Requests that have a connection and no outcome yet.
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Starts a turn at `start`, after `measured` time in earlier ones.
    pub fn begin(&mut self, turn: &Turn, start: Nanos, measured: Nanos) {
        self.turn_latencies.clear();
        self.turn = CurrentTurn::new(
            turn,
            &self.spec,
            self.share,
            start,
            measured,
            &self.recorder,
        );
    }

    /// Does what has fallen due, and says how many requests that started.
    #[inline]
    pub fn tick(&mut self, now: Nanos) -> u64 {
        if now >= self.next_timeout {
            self.expire(now);
        }
        while let Some((_, id)) = self.resting.pop_front_if(|(until, _)| *until <= now) {
            self.free[self.kind(id) as usize].push_back(id);
        }
        if now >= self.turn.schedule.end.saturating_add(GRACE) {
            self.write_off_backlog(now);
        }
        let before = self.recorder.tally.scheduled;
        for kind in ConnectionKind::BOTH {
            while self
                .turn
                .schedule
                .due_on(kind, now)
                .is_some_and(|due| due <= now)
                && let Some(id) = self.free[kind as usize].pop_front()
            {
                self.fill(id, kind, now);
            }
        }
        self.recorder.tally.scheduled - before
    }

    /// When the next request is due, if a connection is there to take it.
    #[inline]
    pub fn next_send(&self, now: Nanos) -> Option<Nanos> {
        let has_room = |kind: &ConnectionKind| !self.free[*kind as usize].is_empty();
        let kinds = ConnectionKind::BOTH.into_iter().filter(has_room);
        kinds
            .filter_map(|kind| self.turn.schedule.due_on(kind, now))
            .min()
    }

    #[inline]
    fn kind(&self, id: usize) -> ConnectionKind {
        ConnectionKind::BOTH[usize::from(id < self.hot)]
    }

    /// When to tick again if nothing happens.
    #[inline]
    pub fn wake(&self, now: Nanos) -> Nanos {
        let end = self.turn.schedule.end;
        let ends = [end, end.saturating_add(GRACE)];
        let end = ends.into_iter().find(|&end| end > now).unwrap_or(NEVER);
        let rested = self.resting.front().map_or(NEVER, |&(until, _)| until);
        self.next_send(now)
            .unwrap_or(NEVER)
            .min(self.next_timeout)
            .min(rested)
            .min(end)
    }

    /// The turn's totals, once it is over.
    #[inline]
    pub fn totals(&self, now: Nanos) -> Option<Totals> {
        let CurrentTurn { schedule, .. } = &self.turn;
        let counted_out = schedule.left == 0;
        if self.in_flight > 0
            || schedule.due(now).is_some()
            || !(counted_out || now >= schedule.end)
        {
            return None;
        }
        // Waiting out a timeout after the end is not time in which replies could come.
        let end = if counted_out {
            self.turn.last_error.min(schedule.end)
        } else {
            schedule.end
        };
        Some(Totals {
            stalled_seconds: 0.0,
            stray_line_ends: self.stray_line_ends,
            delivery_errors: 0,
            bodies: self.turn.bodies.unwrap_or_default(),
            replies: self.recorder.tally.requests - self.turn.replies_before,
            errors: self.recorder.failed - self.turn.errors_before,
            seconds: (if self.turn.ended_calm {
                end
            } else {
                end.max(self.turn.last_reply)
            } - schedule.start) as f64
                / SECOND as f64,
        })
    }

    /// Whether a request is late, an event is still on its way, or the turn is too young for the
    /// queue that its slowest kind of request builds up.
    pub fn is_behind(&self, now: Nanos) -> bool {
        let schedule = &self.turn.schedule;
        let mut oldest = self.connections[..self.requesters]
            .iter()
            .filter_map(|connection| connection.queue.front());
        let lowest = &self.lowest_latencies[self.turn.mix];
        let longest = lowest.iter().flatten().copied().max().unwrap_or(0);
        schedule.due(now).is_some_and(|due| due + MILLISECOND < now)
            || longest > schedule.mean_gap() && now < schedule.start + 20 * longest
            || self.awaits_events()
            || oldest.any(|pending| {
                let group = self.script.lines[pending.line].group;
                now - pending.due > SLACK + 2 * lowest[group].unwrap_or(0)
            })
    }

    pub fn end_calm(&mut self, now: Nanos) {
        self.turn.schedule.end = self.turn.schedule.end.min(now);
        self.turn.ended_calm = true;
    }

    /// Replies and events so far, of any turn.
    #[inline]
    pub fn replies(&self) -> u64 {
        self.recorder.tally.requests + self.recorder.tally.deliveries
    }

    #[inline]
    pub fn replies_in_turn(&self) -> u64 {
        self.recorder.tally.requests - self.turn.replies_before
    }

    /// Gives a free connection one request in open loop, or all that it can hold.
    #[inline]
    fn fill(&mut self, id: usize, kind: ConnectionKind, now: Nanos) {
        let connection = &mut self.connections[id];
        let CurrentTurn {
            schedule,
            random,
            mix,
            ..
        } = &mut self.turn;
        connection.listed = false;
        while connection.has_room(self.spec.pipeline)
            && let Some(due) = schedule.due_on(kind, now)
        {
            schedule.advance(kind);
            connection.carried += 1;
            let last = self.spec.requests_per_connection == Some(connection.carried);
            let line = self.script.mixes[*mix].pick(random, last);
            let deadline = now + self.timeout;
            connection.queue.push_back(Pending {
                due,
                deadline,
                line,
            });
            connection.has_last_request = self.script.lines[line].closes;
            connection.asked = true;
            self.next_timeout = self.next_timeout.min(deadline);
            self.in_flight += 1;
            self.recorder.tally.scheduled += 1;
            if schedule.is_open_loop() {
                let lateness = now - due.max(connection.free_since);
                self.recorder.tally.histograms.lateness.record(lateness);
                break;
            }
        }
        if mem::take(&mut connection.tainted) {
            return self.fail(id, Failure::UNASKED, now);
        }
        let free_since = connection.free_since;
        self.transmit(id, now);
        self.release(id, free_since);
    }

    /// Moves a connection's queued requests towards the server.
    #[inline]
    pub(super) fn transmit(&mut self, id: usize, now: Nanos) {
        let connection = &mut self.connections[id];
        if connection.outbox.is_some() {
            self.transmit_owned(id);
        } else if let Some(range) = connection.start_send(&self.script) {
            self.commands.push_back((id, Command::Send(range)));
        } else if connection.socket == SocketState::Closed && !connection.queue.is_empty() {
            connection.socket = SocketState::Connecting { since: now };
            self.commands.push_back((id, Command::Connect));
        }
    }

    /// Lists a connection as free, if it has room.
    #[inline]
    pub(super) fn release(&mut self, id: usize, since: Nanos) {
        let connection = &mut self.connections[id];
        if !connection.listed && connection.has_room(self.spec.pipeline) {
            connection.listed = true;
            connection.free_since = since;
            self.free[self.kind(id) as usize].push_back(id);
        }
    }

    /// Closes the socket, and opens another if requests are still queued.
    pub(super) fn close(&mut self, id: usize, now: Nanos) {
        self.end_subscription(id);
        self.connections[id].reset(&self.script);
        self.commands.push_back((id, Command::Close));
        self.transmit(id, now);
        self.release(id, now);
    }

    #[inline]
    pub(super) fn record_wait(&mut self, group: usize, time: Range<Nanos>, count: u64) {
        let latency = time.end - time.start;
        self.recorder.latency(group, latency, count);
        if self.turn.schedule.is_open_loop() {
            // The windows get one sample whatever the count, which exceeds 1 only when a backlog is
            // written off.
            self.recorder.windows.record(latency);
            self.turn_latencies.record_many(latency, count);
            let lowest = &mut self.lowest_latencies[self.turn.mix][group];
            *lowest = Some(lowest.map_or(latency, |lowest| lowest.min(latency)));
        }
    }
}
