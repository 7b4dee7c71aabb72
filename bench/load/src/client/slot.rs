//! One connection's requests, from being queued to being answered.

use std::collections::VecDeque;
use std::ops::Range;

use ioduel_tls::Channel;

use super::outbox::Outbox;
use super::subscribers::Subscriber;
use crate::Nanos;
use crate::reply::Parser;
use crate::script::Script;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum SocketState {
    /// The next request opens it.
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

#[derive(Clone, Copy)]
pub struct Pending {
    /// Latency counts from here.
    pub due: Nanos,
    /// The timeout counts from when the request got its connection. Counted from `due`,
    /// it would have a backlog tear down the connections of a server that is answering.
    pub deadline: Nanos,
    pub line: usize,
}

/// A place for one connection at a time. It outlives the sockets that fill it.
#[derive(Default)]
pub struct Slot {
    pub socket: SocketState,
    pub tls: Option<Box<Channel>>,
    pub outbox: Option<Box<Outbox>>,
    /// For a slot that sends no requests but the one for `/events`.
    pub subscriber: Option<Box<Subscriber>>,
    /// How many publishes it has sent, on any socket.
    pub published: u32,
    pub parser: Parser,
    /// Oldest first.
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
    /// It is among the free or the resting connections.
    pub listed: bool,
    pub free_since: Nanos,
    pub asked: bool,
    pub served: bool,
}

impl Slot {
    #[inline]
    pub fn has_room(&self, pipeline: usize) -> bool {
        !self.has_last_request && self.queue.len() < pipeline
    }

    /// The next run of like requests, unless a send is in progress: two could reorder.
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
        self.parser = Parser::default();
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
