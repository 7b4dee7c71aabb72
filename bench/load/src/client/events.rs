//! What an engine reports to the client, and what follows from it.

use std::sync::atomic::Ordering;
use std::{io, mem};

use super::slot::{Slot, SocketState};
use super::state::{Client, Command};
use crate::Nanos;
use crate::fetch::{SPEAKS_TLS, is_tls_alert};
use crate::recorder::Failure;
use crate::reply::CompleteReply;

impl Client {
    pub fn connected(&mut self, id: usize, result: io::Result<()>, now: Nanos) {
        let connection = &mut self.connections[id];
        if let Err(error) = result {
            return self.fail(id, error.into(), now);
        }
        if let SocketState::Connecting { since } =
            mem::replace(&mut connection.socket, SocketState::Open)
        {
            self.recorder.tally.connects += 1;
            self.recorder.tally.histograms.connect.record(now - since);
        }
        if self.spec.connect_only && self.connector.is_none() {
            connection.written = connection.queue.len();
            self.commands.push_back((id, Command::ShutDownWriting));
        } else {
            self.greet(id, now);
        }
    }

    /// The kernel took this many bytes of a send, which may be too few.
    #[inline]
    pub fn sent(&mut self, id: usize, result: io::Result<usize>, now: Nanos) {
        let Slot {
            sending, outbox, ..
        } = &mut self.connections[id];
        match result.map_err(Failure::from) {
            Ok(count) if outbox.is_some() => self.sent_owned(id, count),
            Ok(count) if count < sending.len() => {
                sending.start += count;
                self.commands
                    .push_back((id, Command::Send(sending.clone())));
            }
            Ok(_) => {
                *sending = 0..0;
                self.transmit(id, now);
            }
            // A reply may have come before the reset. The receiving side meets both, in order.
            Err(Failure::RESET) => {}
            Err(failure) => self.fail(id, failure, now),
        }
    }

    /// Handles bytes that arrived on a connection. `bytes` is not empty.
    #[inline]
    pub fn received(&mut self, id: usize, bytes: &[u8], now: Nanos) {
        match self.connections[id].tls {
            None => self.received_plain(id, bytes, now),
            Some(_) => self.received_encrypted(id, bytes, now),
        }
    }

    #[inline]
    pub(super) fn received_plain(&mut self, id: usize, mut bytes: &[u8], now: Nanos) {
        if id >= self.requesters {
            return self.received_events(id, bytes, now);
        }
        let all = bytes;
        while !bytes.is_empty() && !self.spec.connect_only {
            let connection = &mut self.connections[id];
            if !connection.replying && is_line_end(&bytes[0]) {
                self.stray_line_ends = true;
                bytes = &bytes[1..];
                continue;
            }
            let Some(oldest) = connection.queue.front().filter(|_| connection.written > 0) else {
                return self.unasked(id, bytes, now);
            };
            if !mem::replace(&mut connection.replying, true) {
                self.recorder
                    .tally
                    .histograms
                    .first_byte
                    .record(now - oldest.due);
            }
            let is_head = self.script.lines[oldest.line].is_head;
            let checksum = &mut connection.checksum;
            let see = |content: &[u8]| {
                if self.turn.bodies.is_some() {
                    *checksum = extended(*checksum, content);
                }
            };
            match connection.parser.feed(&mut bytes, is_head, see) {
                Ok(None) => return,
                // With more bytes than requests, there is no telling which reply was meant.
                Ok(Some(_)) if connection.written == 1 && !bytes.iter().all(is_line_end) => {
                    return self.fail(id, Failure::UNASKED, now);
                }
                Ok(Some(reply)) if self.complete(id, reply, now) => {}
                Ok(Some(_)) => {
                    self.stray_line_ends |= bytes.first().is_some_and(is_line_end);
                    return;
                }
                Err(_) if is_tls_alert(all) => {
                    return self.fail_tls(id, SPEAKS_TLS.to_owned(), now);
                }
                Err(fault) => return self.fail(id, fault.into(), now),
            }
        }
    }

    /// How many of the coming bytes the engine may discard unread.
    #[inline]
    pub fn skippable(&self, id: usize) -> u64 {
        match &self.connections[id] {
            Slot { tls: Some(_), .. } => 0,
            _ if self.turn.bodies.is_some() => 0,
            Slot { parser, .. } => parser.skippable(),
        }
    }

    pub fn skipped(&mut self, id: usize, count: usize, now: Nanos) {
        if let Some(reply) = self.connections[id].parser.skip(count as u64) {
            self.complete(id, reply, now);
        }
    }

    /// The server closed the connection, in good order or not.
    pub fn ended(&mut self, id: usize, result: io::Result<()>, now: Nanos) {
        if self.connections[id].tls.is_some() {
            return self.ended_encrypted(id, result, now);
        }
        let failure = result.err().map_or(Failure::CLOSED, Failure::from);
        self.ended_plain(id, failure, true, now);
    }

    /// Handles the end of a connection's plain text. The end can complete a reply that has no
    /// length only if `is_whole`.
    pub(super) fn ended_plain(&mut self, id: usize, failure: Failure, is_whole: bool, now: Nanos) {
        let connection = &self.connections[id];
        let reply = if self.spec.connect_only {
            Some(CompleteReply {
                closes: true,
                ..CompleteReply::default()
            })
        } else {
            connection.parser.end_of_stream()
        };
        match (failure, reply.filter(|_| is_whole)) {
            _ if connection.queue.is_empty() => self.close(id, now),
            (Failure::CLOSED, Some(reply)) => _ = self.complete(id, reply, now),
            (Failure::CLOSED, None) if connection.replying => {
                self.fail(id, Failure::TRUNCATED, now)
            }
            (Failure::CLOSED | Failure::RESET, _) if connection.proven && !connection.replying => {
                self.retry(id, failure, now);
            }
            _ => self.fail(id, failure, now),
        }
    }

    /// Settles the oldest request, and says whether the socket is still in use.
    #[inline]
    fn complete(&mut self, id: usize, reply: CompleteReply, now: Nanos) -> bool {
        let connection = &mut self.connections[id];
        let Some(pending) = connection.queue.pop_front() else {
            return true;
        };
        connection.written -= 1;
        connection.replying = false;
        connection.proven = true;
        connection.served = true;
        let line = &self.script.lines[pending.line];
        if line.stamp_at.is_some() && reply.status / 100 == 2 {
            self.script
                .publishing
                .accepted
                .fetch_add(1, Ordering::Relaxed);
        }
        if let Some(bodies) = &mut self.turn.bodies {
            let checksum = mem::take(&mut connection.checksum);
            // A refusal is counted as an error in any case.
            if let Some(expected) = line.expect_checksum.filter(|_| reply.status < 400) {
                bodies.checked += 1;
                bodies.wrong += u64::from(checksum != expected);
            }
        }
        let closes = reply.closes || line.closes;
        if line
            .expect_length
            .as_ref()
            .is_some_and(|lengths| !lengths.contains(&reply.length))
        {
            self.count_error(Failure::LENGTH, now);
        } else {
            self.in_flight -= 1;
            self.record_wait(line.group, pending.due..now, 1);
            self.recorder
                .reply(reply, self.turn.measured + now - self.turn.schedule.start);
            self.turn.last_reply = now;
        }
        if closes {
            self.retry(id, Failure::CLOSED, now);
        } else {
            self.release(id, now);
        }
        !closes
    }

    /// Moves the queue to a new socket, on the original clocks. A request that the server
    /// may have acted on goes again only if that is harmless (RFC 9112, 9.3.1).
    fn retry(&mut self, id: usize, failure: Failure, now: Nanos) {
        let written = self.connections[id].written;
        for position in 0..self.connections[id].queue.len() {
            let queue = &mut self.connections[id].queue;
            let Some(pending) = queue.pop_front() else {
                break;
            };
            if position >= written || self.script.lines[pending.line].idempotent {
                queue.push_back(pending);
                self.recorder.tally.retries += u64::from(position < written);
            } else {
                self.count_error(failure, now);
            }
        }
        self.close(id, now);
    }

    #[cold]
    fn unasked(&mut self, id: usize, bytes: &[u8], now: Nanos) {
        if !self.connections[id].queue.is_empty() {
            return self.fail(id, Failure::UNASKED, now);
        }
        // Some servers announce an idle timeout with a 408.
        self.connections[id].tainted = bytes.get(8..12) != Some(b" 408");
        self.close(id, now);
    }
}

#[cold]
fn extended(checksum: u32, content: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
    hasher.update(content);
    hasher.finalize()
}

/// Whether a byte is CR or LF. Some servers send a line end after each body, and curl and wrk skip
/// it.
#[inline]
fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}
