//! A connection's TLS: between the client's requests and the engine's commands.

use std::{io, mem};

use ioduel_tls::Channel;

use super::slot::SocketState;
use super::state::{Client, Command};
use crate::Nanos;
use crate::blocking::HUNG_UP;
use crate::recorder::Failure;

/// Bytes for the wire, which the engine holds while it sends them.
#[derive(Debug, Default)]
pub struct Sealed {
    bytes: Vec<u8>,
    sent: usize,
}

impl Sealed {
    #[inline]
    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }
}

pub struct Secured {
    channel: Channel,
    /// `None` while the engine has it.
    wire: Option<Box<Sealed>>,
    /// From being given to the engine until it has all been sent.
    is_sending: bool,
    /// With `--connect-only`: writing is to be shut down, once all has been sent.
    is_closing: bool,
}

impl Client {
    /// Starts the handshake on a socket that has just connected.
    pub(super) fn secure(&mut self, id: usize, now: Nanos) {
        let Some(connector) = &self.connector else {
            return;
        };
        match connector.connect() {
            Ok(channel) => {
                self.connections[id].socket = SocketState::Handshaking { since: now };
                self.connections[id].tls = Some(Box::new(Secured {
                    channel,
                    wire: Some(Box::default()),
                    is_sending: false,
                    is_closing: false,
                }));
                self.transmit_sealed(id);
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

    /// Encrypts the next piece of the queued requests, unless a send is in progress.
    #[inline(never)]
    pub(super) fn transmit_sealed(&mut self, id: usize) {
        let connection = &mut self.connections[id];
        if connection.tls.as_ref().is_none_or(|tls| tls.is_sending) {
            return;
        }
        connection.start_send(&self.script);
        let Some(tls) = &mut connection.tls else {
            return;
        };
        if !connection.sending.is_empty() {
            let plain = &self.script.bytes[connection.sending.clone()];
            connection.sending.start += tls.channel.send([plain, &[]]);
        }
        if let Some(mut wire) = tls.wire.take_if(|_| tls.channel.wants_flush()) {
            (wire.sent, tls.is_sending) = (0, true);
            wire.bytes.clear();
            tls.channel
                .flush(|bytes| wire.bytes.extend_from_slice(bytes));
            self.commands.push_back((id, Command::SendSealed(wire)));
        } else if mem::take(&mut tls.is_closing) {
            self.commands.push_back((id, Command::ShutDownWriting));
        }
    }

    /// Takes back what an engine was given to send, before it reports how that went.
    #[inline]
    pub fn take_back(&mut self, id: usize, wire: Box<Sealed>) {
        if let Some(tls) = &mut self.connections[id].tls {
            tls.wire = Some(wire);
        }
    }

    #[inline(never)]
    pub(super) fn sent_sealed(&mut self, id: usize, count: usize) {
        let Some(tls) = &mut self.connections[id].tls else {
            return;
        };
        let has_more = |wire: &mut Box<Sealed>| {
            wire.sent += count;
            !wire.unsent().is_empty()
        };
        if let Some(wire) = tls.wire.take_if(has_more) {
            return self.commands.push_back((id, Command::SendSealed(wire)));
        }
        tls.is_sending = false;
        self.transmit_sealed(id);
    }

    #[inline(never)]
    pub(super) fn received_sealed(&mut self, id: usize, bytes: &[u8], now: Nanos) {
        let (connection, mut plain) = (&mut self.connections[id], mem::take(&mut self.decrypted));
        let Some(tls) = &mut connection.tls else {
            return;
        };
        plain.clear();
        let outcome = tls
            .channel
            .receive(bytes, |chunk| plain.extend_from_slice(chunk));
        if let SocketState::Handshaking { since } = connection.socket
            && !tls.channel.is_handshaking()
            && outcome.is_ok()
        {
            let tally = &mut self.recorder.tally;
            tally.histograms.handshake.record(now - since);
            tally.resumed += u64::from(tls.channel.is_resumed());
            connection.socket = SocketState::Open;
            if self.spec.connect_only {
                connection.written = connection.queue.len();
                tls.channel.close();
                tls.is_closing = true;
            }
        }
        if tls.channel.wants_flush() && outcome.is_ok()
            || connection.written < connection.queue.len()
        {
            self.transmit_sealed(id);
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

    /// The socket has ended. Only TLS's own close can be the end of a body.
    pub(super) fn ended_sealed(&mut self, id: usize, result: io::Result<()>, now: Nanos) {
        let failure = result.err().map_or(Failure::CLOSED, Failure::from);
        match self.connections[id].socket {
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
