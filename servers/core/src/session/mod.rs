//! The one interpreter of the protocol. Everything that must cost the same on every model is
//! decided here: read sizes, deadlines, opening files, and how a connection ends.

mod endings;
mod files;
mod op;
#[cfg(test)]
mod tests;
mod tls;
mod waiter;
mod waits;

use std::fs::File;
use std::mem;
use std::num::NonZeroU64;
use std::time::Duration;

use ioduel_common::protocol::{Context, Event, Protocol, Step, Waiting};

pub(crate) use self::op::{Done, Op, Streak};
use self::tls::Tls;
use self::waiter::Waiter;
use crate::buffers::{self, Out, ReadSize};
use crate::clock;
use crate::deadline::{Deadline, Stamp};
use crate::feed::Subscription;
use crate::files::Transfer;
use crate::hub::Hub;

/// This much has left the socket before a stray byte from the client could reset it.
const PROMPT_BYTES: u16 = 8 * 1024;

/// What comes once the output has been sent.
#[derive(Clone, Copy)]
enum Next {
    Read,
    Resume,
    Sleep(Duration),
    AwaitHandler,
    Events,
    SendFile,
    ReadFile {
        offset: u64,
        length: usize,
    },
    /// Close; but first shut down and linger, if input could still cause a reset that loses output.
    Finish,
    /// Discard input until the peer hangs up.
    Linger,
    Close,
}

/// What a reply that is out of the ordinary keeps while it lasts.
#[derive(Default)]
enum Aside {
    #[default]
    Nothing,
    Handler(Box<Waiter>),
    Events(Box<Subscription>),
    Transfer(Box<Transfer>),
}

impl Aside {
    fn take_waiter(&mut self) -> Option<Box<Waiter>> {
        match mem::take(self) {
            Self::Handler(waiter) => return Some(waiter),
            other => *self = other,
        }
        None
    }
}

/// One connection, as a source of operations. Its loop calls [`Session::poll_op`] until that
/// gives `None`, reports each outcome to [`Session::complete`], and polls again.
///
/// A receive and one other operation may be in flight together, and complete in either order.
/// Bytes may also be reported unasked, as a multishot receive delivers them.
pub(crate) struct Session {
    hub: &'static Hub,
    protocol: Protocol,
    aside: Aside,
    tls: Option<Box<Tls>>,
    /// Never encrypted.
    output: Option<Out>,
    next: Next,
    deadline: Deadline,
    /// When the head must be complete. Progress does not renew it.
    head_deadline: Option<NonZeroU64>,
    /// The open file, unless the loop has been given it.
    file: Option<File>,
    loop_holds_file: bool,
    receive_in_flight: bool,
    other_in_flight: bool,
    /// Bytes came unasked, and wait in the protocol.
    has_early_input: bool,
    peer_finished: bool,
    /// An error has been counted.
    faulted: bool,
    /// Bytes sent, any of which a reset could lose; the maximum where more input is likely.
    at_risk: u16,
    reads: ReadSize,
}

impl Session {
    #[inline]
    pub fn new(hub: &'static Hub, deadline: Deadline) -> Self {
        let mut session = Self {
            hub,
            protocol: Protocol::default(),
            aside: Aside::Nothing,
            tls: hub.server.tls.as_ref().map(|tls| Tls::new(tls.accept())),
            output: None,
            next: Next::Read,
            deadline,
            head_deadline: None,
            file: None,
            loop_holds_file: false,
            receive_in_flight: false,
            other_in_flight: false,
            has_early_input: false,
            peer_finished: false,
            faulted: false,
            at_risk: 0,
            reads: ReadSize::default(),
        };
        session.stamp_wait();
        session
    }

    /// The next operation to start; `None` until one that is in flight has completed.
    #[inline(always)]
    pub fn poll_op(&mut self) -> Option<Op> {
        while !self.other_in_flight {
            if self.loop_holds_file && !self.protocol.needs_file() {
                self.loop_holds_file = false;
                return Some(Op::HoldFile(None));
            }
            if self.tls.is_some()
                && let Some(send) = self.poll_encrypted()
            {
                return Some(send);
            }
            if let Some(out) = self.output.take() {
                return self.start(Op::Send(out));
            }
            match self.next {
                Next::Read if mem::take(&mut self.has_early_input) => self.advance(Event::Resume),
                Next::Read if self.peer_finished => self.advance(Event::Eof),
                Next::Linger if self.peer_finished => self.next = Next::Close,
                Next::Read | Next::Linger => return self.start_receive(),
                Next::Resume => self.advance(Event::Resume),
                Next::Sleep(duration) => return self.start(Op::Sleep(duration)),
                Next::AwaitHandler => {
                    if let Some(wait) = self.poll_handler() {
                        return Some(wait);
                    }
                }
                Next::Events => {
                    if let Some(wait) = self.poll_events() {
                        return Some(wait);
                    }
                }
                Next::SendFile => match mem::take(&mut self.aside) {
                    Aside::Transfer(transfer) => return self.start(Op::SendFile(transfer)),
                    _ => unreachable!("a transfer is under way"),
                },
                Next::ReadFile { .. } if self.file.is_some() => {
                    self.loop_holds_file = true;
                    return Some(Op::HoldFile(self.file.take()));
                }
                Next::ReadFile { offset, length } => {
                    return self.start(Op::ReadFile { offset, length });
                }
                Next::Finish if self.at_risk > PROMPT_BYTES && !self.peer_finished => {
                    return self.start(Op::Shutdown);
                }
                Next::Finish | Next::Close => {
                    self.next = Next::Close;
                    return self.start(Op::Close);
                }
            }
        }
        None
    }

    /// Takes the outcome of an operation.
    #[inline(always)]
    pub fn complete(&mut self, done: Done<'_>) {
        match done {
            Done::Received(Ok(data)) => self.received(data),
            Done::Received(Err(error)) => self.fail(&error),
            Done::Sent(out, Ok(count)) => self.sent(out, count),
            Done::Sent(_, Err(error)) | Done::ShutDown(Err(error)) => {
                self.other_in_flight = false;
                self.fail(&error);
            }
            Done::Slept => self.waited(Event::Resume),
            Done::FileRead(chunk) => self.waited(Event::FileData(chunk)),
            Done::FileSent(transfer, result) => self.transferred(transfer, result),
            Done::ShutDown(Ok(())) => self.linger(),
        }
    }

    /// Its deadline, for a loop that sweeps its own connections.
    pub fn stamp(&self) -> Stamp {
        self.deadline.get()
    }

    /// Whether so much came unasked that the loop should stop receiving until it is asked again.
    #[inline]
    pub fn is_backlogged(&self) -> bool {
        self.protocol.is_backlogged()
    }

    /// Whether it waits for more of what the peer has begun to send.
    pub fn is_mid_stream(&self) -> bool {
        match self.next {
            Next::Read => !self.other_in_flight && self.waiting() != Waiting::Request,
            next => matches!(next, Next::Linger),
        }
    }

    /// A handshake has the time that a head has.
    #[inline]
    fn waiting(&self) -> Waiting {
        match self.is_handshaking() {
            true => Waiting::RestOfHead,
            false => self.protocol.waiting(),
        }
    }

    #[inline(always)]
    fn start(&mut self, op: Op) -> Option<Op> {
        self.other_in_flight = true;
        Some(op)
    }

    #[inline(always)]
    fn start_receive(&mut self) -> Option<Op> {
        let most = self.reads.most();
        (!mem::replace(&mut self.receive_in_flight, true)).then_some(Op::Receive { most })
    }

    /// Every byte from the peer comes through here.
    #[inline]
    fn received(&mut self, data: &[u8]) {
        self.receive_in_flight = false;
        if data.is_empty() {
            return self.peer_finishes();
        }
        self.reads.note(data.len());
        match self.tls {
            None => self.take_input(data),
            Some(_) => self.decrypt(data),
        }
    }

    #[inline(always)]
    fn take_input(&mut self, data: &[u8]) {
        match self.next {
            Next::Read if !self.other_in_flight && self.output.is_none() => {
                self.has_early_input = false;
                match &self.hub.server.floor {
                    None => self.advance(Event::Data(data)),
                    Some(reply) => self.output.insert(buffers::take()).put(reply),
                }
            }
            Next::Events | Next::Finish | Next::Linger | Next::Close => self.at_risk = u16::MAX,
            _ => {
                self.protocol.keep_for_later(data);
                self.has_early_input = true;
            }
        }
    }

    #[inline]
    fn sent(&mut self, mut out: Out, count: usize) {
        if !self.goes_on() {
            return;
        }
        out.advance(count);
        self.at_risk = self
            .at_risk
            .saturating_add(count.try_into().unwrap_or(u16::MAX));
        match self.tls {
            None => self.settle(out),
            Some(_) => self.sent_encrypted(out),
        }
    }

    fn waited(&mut self, event: Event<'_>) {
        if self.goes_on() {
            self.advance(event);
        }
    }

    /// Notes that the operation other than a receive is over. An error may have come meanwhile.
    #[inline]
    fn goes_on(&mut self) -> bool {
        self.other_in_flight = false;
        !matches!(self.next, Next::Close)
    }

    /// Runs the protocol up to a step that needs the loop.
    fn advance(&mut self, event: Event<'_>) {
        self.deadline.set(Stamp::WORKING);
        let (server, mut out) = (self.hub.server, buffers::take());
        let context = Context {
            handler: server.handler,
            date: &clock::date(clock::millis()),
            uploads: &server.ledger.uploads,
            draining: server.is_draining(),
            has_events: server.has_events(),
        };
        let mut step = self.protocol.advance(event, &mut out, &context);
        self.next = loop {
            step = match step {
                Step::Read => break Next::Read,
                Step::Resume => break Next::Resume,
                Step::Sleep(duration) => {
                    // Nothing is read meanwhile, so input may lie unread at a close.
                    self.at_risk = u16::MAX;
                    break Next::Sleep(duration);
                }
                Step::AwaitHandler => {
                    self.at_risk = u16::MAX;
                    break Next::AwaitHandler;
                }
                Step::End(ending) => break self.end(ending),
                Step::Subscribe { chunked } => {
                    self.subscribe(chunked);
                    break Next::Events;
                }
                Step::ReadFile { offset, length } => {
                    match self.read_inline(offset, length, &mut out, &context) {
                        Some(step) => step,
                        None => break Next::ReadFile { offset, length },
                    }
                }
                Step::Open(path) => {
                    let step = self.open_file(&path, &mut out, &context);
                    if let Aside::Transfer(transfer) = &mut self.aside {
                        mem::swap(transfer.head(), &mut out);
                        break Next::SendFile;
                    }
                    step
                }
            };
        };
        if self.file.is_some() && !self.protocol.needs_file() {
            self.file = None;
        }
        self.settle(out);
    }

    /// Keeps what is left to send, and sets the deadline of what comes next. It reads the clock
    /// afresh, as the handler may have taken longer than a timeout.
    #[inline]
    fn settle(&mut self, out: Out) {
        if out.is_empty() {
            buffers::give_back(out);
            return self.stamp_wait();
        }
        (self.output, self.head_deadline) = (Some(out), None);
        self.stamp_send();
    }

    #[inline]
    fn stamp_send(&mut self) {
        self.deadline.set(Stamp::new(
            clock::millis() + self.hub.server.idle_millis,
            true,
        ));
    }

    #[inline]
    fn stamp_wait(&mut self) {
        let (now, idle) = (clock::millis(), self.hub.server.idle_millis);
        let stamp = match (self.next, self.waiting()) {
            (Next::Read, Waiting::Request) => Stamp::new(now + idle, false),
            (Next::Read, Waiting::Body) => Stamp::new(now + idle, true),
            (Next::Read, Waiting::RestOfHead) => {
                let due = NonZeroU64::MIN.saturating_add(now + self.hub.server.header_millis);
                Stamp::new(self.head_deadline.get_or_insert(due).get(), false)
            }
            (Next::SendFile, _) => Stamp::new(now + idle, true),
            _ => Stamp::WORKING,
        };
        self.deadline.set(stamp);
    }
}
