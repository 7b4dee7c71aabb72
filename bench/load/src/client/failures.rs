//! When a request is given up, and what it is counted as.

use std::mem;

use super::slot::SocketState;
use super::state::Client;
use crate::recorder::Failure;
use crate::{MILLISECOND, NEVER, Nanos};

/// In closed loop a connection waits this long after a failure. Otherwise a dead server, which
/// fails at once, would be sent requests without pause.
const REST: Nanos = 10 * MILLISECOND;

impl Client {
    /// Fails the oldest request, and with it all those behind it.
    pub(super) fn fail(&mut self, id: usize, failure: Failure, now: Nanos) {
        let connection = &mut self.connections[id];
        let unanswerable = connection.socket == SocketState::Open;
        let rests = !self.turn.schedule.is_open_loop() && failure != Failure::TIMEOUT;
        if rests && !mem::replace(&mut connection.listed, true) {
            self.resting.push_back((now + REST, id));
        }
        let mut kind = failure;
        while let Some(pending) = self.connections[id].queue.pop_front() {
            if failure == Failure::TIMEOUT {
                let group = self.script.lines[pending.line].group;
                self.record_wait(group, pending.due..now, 1);
                kind = if pending.deadline <= now {
                    failure
                } else {
                    kind
                };
            }
            self.count_error(kind, now);
            kind = if unanswerable {
                Failure::ABORTED
            } else {
                failure
            };
        }
        self.close(id, now);
    }

    pub(super) fn count_error(&mut self, failure: Failure, now: Nanos) {
        self.in_flight -= 1;
        self.recorder.error(failure, 1);
        self.turn.last_error = now;
    }

    #[cold]
    pub(super) fn expire(&mut self, now: Nanos) {
        let mut earliest = NEVER;
        for id in 0..self.connections.len() {
            match self.connections[id].queue.front() {
                Some(oldest) if oldest.deadline <= now => self.fail(id, Failure::TIMEOUT, now),
                Some(oldest) => earliest = earliest.min(oldest.deadline),
                None => {}
            }
        }
        // Wait at least a millisecond, so that timeouts that are close together share one scan.
        self.next_timeout = earliest.max(now + MILLISECOND);
    }

    #[cold]
    pub(super) fn write_off_backlog(&mut self, now: Nanos) {
        while let Some((count, due)) = self.turn.schedule.discard_overdue_batch() {
            let line = self.script.mixes[self.turn.mix].pick(&mut self.turn.random, false);
            self.recorder.tally.scheduled += count;
            self.record_wait(self.script.lines[line].group, due..now, count);
            self.recorder.error(Failure::UNSENT, count);
            self.turn.last_error = now;
        }
    }
}
