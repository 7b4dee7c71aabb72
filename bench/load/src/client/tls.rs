//! A connection's TLS: its handshake, and what comes through it.

use std::{io, mem};

use super::slot::SocketState;
use super::state::Client;
use crate::Nanos;
use crate::blocking::{HUNG_UP, NO_CLOSE_NOTIFY};
use crate::recorder::Failure;

impl Client {
    /// Starts the handshake on a socket that has just connected.
    pub(super) fn secure(&mut self, id: usize, now: Nanos) {
        let Some(connector) = &self.connector else {
            return;
        };
        match connector.connect() {
            Ok(channel) => {
                self.connections[id].socket = SocketState::Handshaking { since: now };
                self.connections[id].tls = Some(Box::new(channel));
                self.transmit_owned(id);
            }
            Err(error) => self.fail_tls(id, format!("{error:#}"), now),
        }
    }

    /// How many connections are in their handshake.
    pub fn handshaking(&self) -> usize {
        let states = self.connections.iter().map(|connection| connection.socket);
        states
            .filter(|state| matches!(state, SocketState::Handshaking { .. }))
            .count()
    }

    #[inline(never)]
    pub(super) fn received_encrypted(&mut self, id: usize, bytes: &[u8], now: Nanos) {
        let (connection, mut plain) = (&mut self.connections[id], mem::take(&mut self.decrypted));
        let Some(tls) = &mut connection.tls else {
            return;
        };
        plain.clear();
        let outcome = tls.receive(bytes, |chunk| plain.extend_from_slice(chunk));
        if let SocketState::Handshaking { since } = connection.socket
            && !tls.is_handshaking()
            && outcome.is_ok()
        {
            let tally = &mut self.recorder.tally;
            tally.histograms.handshake.record(now - since);
            tally.resumed += u64::from(tls.is_resumed());
            connection.socket = SocketState::Open;
            if self.spec.connect_only {
                connection.written = connection.queue.len();
                tls.close();
                connection
                    .outbox
                    .iter_mut()
                    .for_each(|outbox| outbox.is_closing = true);
            }
        }
        if tls.wants_flush() && outcome.is_ok()
            || connection.written < connection.queue.len()
            || !connection.sending.is_empty()
        {
            self.transmit_owned(id);
        }
        self.received_plain(id, &plain, now);
        self.decrypted = plain;
        match outcome {
            // The reply was the socket's last, and it has been closed.
            _ if self.connections[id].tls.is_none() => {}
            Ok(false) => {}
            Ok(true) => self.ended_plain(id, Failure::CLOSED, true, now),
            Err(error) => self.fail_tls(id, format!("{error:#}"), now),
        }
    }

    /// Handles the end of the socket. With TLS, only `close_notify` can end a body that has no length
    /// (RFC 9112, section 9.8).
    pub(super) fn ended_encrypted(&mut self, id: usize, result: io::Result<()>, now: Nanos) {
        let failure = result.err().map_or(Failure::CLOSED, Failure::from);
        let connection = &self.connections[id];
        if failure == Failure::CLOSED && connection.parser.end_of_stream().is_some() {
            let cause = &mut self.recorder.tally.tls_error;
            cause.get_or_insert_with(|| NO_CLOSE_NOTIFY.to_owned());
        }
        match connection.socket {
            SocketState::Handshaking { .. } if failure == Failure::CLOSED => {
                self.fail_tls(id, HUNG_UP.to_owned(), now);
            }
            _ => self.ended_plain(id, failure, self.spec.connect_only, now),
        }
    }

    #[cold]
    pub(super) fn fail_tls(&mut self, id: usize, cause: String, now: Nanos) {
        self.recorder.tally.tls_error.get_or_insert(cause);
        self.fail(id, Failure::TLS, now);
    }
}
