//! Requests that cannot be sent straight from their pre-encoded bytes, as they are first encrypted,
//! or stamped with what identifies a published event.

use std::mem;

use super::outbox::{Outbox, OwnedBuffer};
use super::slot::SocketState;
use super::state::{Client, Command};
use crate::publishing::EventStamp;

/// The most request bytes that are copied or encrypted for one send.
const PIECE: usize = 256 << 10;

impl Client {
    /// Packs the next piece of the queued requests, unless a send is in progress.
    #[inline(never)]
    pub(super) fn transmit_owned(&mut self, id: usize) {
        let connection = &mut self.connections[id];
        let is_free = |outbox: &&mut Box<Outbox>| !outbox.is_sending;
        let Some(mut owned) = connection
            .outbox
            .as_mut()
            .filter(is_free)
            .and_then(|outbox| outbox.owned.take())
        else {
            return;
        };
        let started = connection
            .start_send(&self.script)
            .and_then(|_| connection.queue.get(connection.written - 1));
        let mut plain = match connection.socket {
            SocketState::Open => &self.script.bytes[connection.sending.clone()],
            _ => &[],
        };
        let stamped;
        if let Some(pending) = started
            && let Some(at) = self.script.lines[pending.line].stamp_at
        {
            let mut bytes = plain[..plain.len().min(at + PIECE)].to_vec();
            let stamp = EventStamp {
                token: self.script.publishing.token,
                publisher: self.share.index + id * self.share.threads,
                number: connection.published,
                due: pending.due,
            };
            stamp.write(&mut bytes[at..]);
            connection.published = connection.published.wrapping_add(1);
            stamped = bytes;
            plain = &stamped;
        } else {
            plain = &plain[..plain.len().min(PIECE)];
        }
        connection.sending.start += plain.len();
        owned.sent = 0;
        owned.bytes.clear();
        match &mut connection.tls {
            None => owned.bytes.extend_from_slice(plain),
            Some(tls) => {
                while !plain.is_empty() {
                    plain = &plain[tls.send([plain, &[]])..];
                }
                tls.flush(|bytes| owned.bytes.extend_from_slice(bytes));
            }
        }
        let Some(outbox) = &mut connection.outbox else {
            return;
        };
        outbox.is_sending = !owned.bytes.is_empty();
        if outbox.is_sending {
            return self.commands.push_back((id, Command::SendOwned(owned)));
        }
        outbox.owned = Some(owned);
        if mem::take(&mut outbox.is_closing) {
            self.commands.push_back((id, Command::ShutDownWriting));
        }
    }

    /// Takes back what an engine was given to send, before it reports how that went.
    #[inline]
    pub fn take_back(&mut self, id: usize, owned: Box<OwnedBuffer>) {
        if let Some(outbox) = &mut self.connections[id].outbox {
            outbox.owned = Some(owned);
        }
    }

    #[inline(never)]
    pub(super) fn sent_owned(&mut self, id: usize, count: usize) {
        let Some(outbox) = &mut self.connections[id].outbox else {
            return;
        };
        let has_more = |owned: &mut Box<OwnedBuffer>| {
            owned.sent += count;
            !owned.unsent().is_empty()
        };
        if let Some(owned) = outbox.owned.take_if(has_more) {
            return self.commands.push_back((id, Command::SendOwned(owned)));
        }
        outbox.is_sending = false;
        self.transmit_owned(id);
    }
}
