//! A session's TLS: between its protocol and its operations, so that no loop knows of it.

use ioduel_tls::Channel;

use super::{Next, Session};
use crate::buffers::{self, SendBuffer};
use crate::counters::Fault;
use crate::op::Op;

/// One connection's TLS state.
pub(super) struct Tls {
    channel: Channel,
    /// Encrypted bytes that the socket has yet to take.
    unsent: Option<SendBuffer>,
}

impl Tls {
    pub fn new(channel: Channel) -> Box<Self> {
        let unsent = None;
        Box::new(Self { channel, unsent })
    }
}

impl Session {
    #[inline]
    pub(super) fn is_handshaking(&self) -> bool {
        (self.tls.as_ref()).is_some_and(|tls| tls.channel.is_handshaking())
    }

    #[inline(never)]
    pub(super) fn decrypt(&mut self, data: &[u8]) {
        let is_ending = matches!(self.next, Next::Finish | Next::Linger | Next::Close);
        let Some(tls) = self
            .tls
            .as_mut()
            .filter(|_| !is_ending && !self.peer_finished)
        else {
            self.bytes_a_reset_could_lose = u16::MAX;
            return;
        };
        // The whole read is decrypted first, so that its replies go out in one write.
        let (mut plain, was_handshaking) = (buffers::take(), tls.channel.is_handshaking());
        let outcome = tls.channel.receive(data, |chunk| plain.put(chunk));
        if was_handshaking && !tls.channel.is_handshaking() {
            self.head_deadline = None;
            self.set_wait_deadline();
        }
        if !plain.is_empty() {
            self.take_input(plain.slices()[0]);
        }
        buffers::give_back(plain);
        match outcome {
            Ok(has_closed) => self.peer_finished = has_closed,
            // The channel has an alert to send, and the protocol sees the end of its input.
            Err(_) => {
                self.count(Some(Fault::Tls));
                self.peer_finished = true;
            }
        }
    }

    /// The next send, if there is anything for the wire. A large output is encrypted piece by piece.
    #[inline(never)]
    pub(super) fn poll_encrypted(&mut self) -> Option<Op> {
        let tls = self
            .tls
            .as_mut()
            .filter(|_| !matches!(self.next, Next::Close))?;
        if let Some(unsent) = tls.unsent.take() {
            return self.start(Op::Send(unsent));
        }
        let had_output = self.output.is_some();
        if let Some(mut plain) = self.output.take() {
            plain.advance(tls.channel.send(plain.slices()));
            if plain.is_empty() {
                buffers::give_back(plain)
            } else {
                self.output = Some(plain)
            }
        }
        if matches!(self.next, Next::Finish)
            && self.output.is_none()
            && !tls.channel.is_handshaking()
        {
            tls.channel.close();
            // A client that has left without waiting for `close_notify` has lost nothing, so a failure
            // to send that is no error.
            self.is_fault_counted |= !had_output && self.peer_finished;
        }
        if !tls.channel.wants_flush() {
            // A broken channel encrypts nothing.
            self.output = None;
            return None;
        }
        let mut wire = buffers::take();
        tls.channel.flush(|bytes| wire.put(bytes));
        if matches!(self.next, Next::Finish) {
            self.set_send_deadline();
        }
        self.start(Op::Send(wire))
    }

    #[inline(never)]
    pub(super) fn sent_encrypted(&mut self, wire: SendBuffer) {
        let Some(tls) = &mut self.tls else { return };
        if wire.is_empty() {
            buffers::give_back(wire)
        } else {
            tls.unsent = Some(wire)
        }
        // The handshake's deadline stands, whatever progress it makes.
        if (tls.unsent.is_some() || self.output.is_some()) && !tls.channel.is_handshaking() {
            self.set_send_deadline();
        } else {
            self.set_wait_deadline();
        }
    }
}
