//! One connection's requests, from being queued to being answered.

use std::collections::VecDeque;
use std::ops::Range;

use ioduel_tls::Channel;

use super::outbox::Outbox;
use super::subscriber::Subscriber;
use crate::Nanos;
use crate::reply::Parser;
use crate::script::Script;

/// How far a connection's socket has come in being opened.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum SocketState {
    /// There is no socket. The next request opens one.
    #[default]
    Closed,
    Connecting {
        since: Nanos,
    },
    Handshaking {
        since: Nanos,
    },
    Open,
}

/// A request that has been given to a connection and has no outcome yet.
#[derive(Clone, Copy)]
pub struct Pending {
    /// When the request was scheduled to be sent. Its latency counts from here.
    pub due: Nanos,
    /// The timeout counts from when the request got its connection. Counted from `due`,
    /// it would have a backlog tear down the connections of a server that is answering.
    pub deadline: Nanos,
    /// The request's index in the script's `lines`.
    pub line: usize,
}

/// A place for one connection at a time. It outlives the sockets that fill it.
#[derive(Default)]
pub struct Slot {
    pub socket: SocketState,
    pub tls: Option<Box<Channel>>,
    pub outbox: Option<Box<Outbox>>,
    /// Set if this connection is a subscriber, whose only request is for `/events`.
    pub subscriber: Option<Box<Subscriber>>,
    /// How many publishes this slot has sent, over all its sockets.
    pub published: u32,
    pub parser: Parser,
    /// The CRC-32 of the current reply's body so far, in a turn that checks bodies.
    pub checksum: u32,
    /// The requests that have no outcome yet, oldest first.
    pub queue: VecDeque<Pending>,
    /// How many of `queue` have been given to the engine.
    pub written: usize,
    /// What remains of the one send in progress.
    pub sending: Range<usize>,
    /// Requests given to the current socket.
    pub carried: u64,
    /// The current socket has been given its last request.
    pub has_last_request: bool,
    /// The socket has been seen to work, so a close may be an idle timeout that crossed
    /// a request.
    pub proven: bool,
    /// Some of the oldest request's reply has come.
    pub replying: bool,
    /// Bytes came that nobody had asked for. The next request takes the blame.
    pub tainted: bool,
    /// Whether the slot is in the client's list of free connections, or in that of resting ones.
    pub listed: bool,
    pub free_since: Nanos,
    /// Whether the slot has been given a request since the last tally was taken.
    pub asked: bool,
    /// Whether the slot has had a reply since the last tally was taken.
    pub served: bool,
}

impl Slot {
    #[inline]
    pub fn has_room(&self, pipeline: usize) -> bool {
        !self.has_last_request && self.queue.len() < pipeline
    }

    /// The script's bytes for the next run of identical requests. `None` while a send is in
    /// progress, since two sends could be reordered.
    #[inline]
    pub fn start_send(&mut self, script: &Script) -> Option<Range<usize>> {
        if self.socket != SocketState::Open || !self.sending.is_empty() {
            return None;
        }
        let index = self.queue.get(self.written)?.line;
        let line = &script.lines[index];
        let waiting = self.queue.range(self.written..).take(line.copies);
        let copies = waiting.take_while(|pending| pending.line == index).count();
        self.written += copies;
        self.sending = line.batch(copies);
        Some(self.sending.clone())
    }

    /// Forgets the socket. What is still queued will go out on the next one.
    pub fn reset(&mut self, script: &Script) {
        self.socket = SocketState::Closed;
        (self.tls, self.outbox) = (None, None);
        (self.parser, self.checksum) = (Parser::default(), 0);
        self.written = 0;
        self.sending = 0..0;
        self.carried = self.queue.len() as u64;
        self.has_last_request = self
            .queue
            .back()
            .is_some_and(|last| script.lines[last.line].closes);
        self.proven = false;
        self.replying = false;
    }
}
