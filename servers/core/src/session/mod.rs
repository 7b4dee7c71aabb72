//! A client's connection, as a task. Everything that must cost the same on every model is decided
//! here: read sizes, deadlines, opening files, and how a connection ends.

mod endings;
mod files;
mod handler;
mod tls;
mod waits;

use std::fs::File;
use std::mem;
use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::task::Waker;
use std::time::Duration;

use ioduel_common::protocol::{Context, Event, Protocol, Step, Waiting};

use self::handler::HandlerRunner;
use self::tls::Tls;
use crate::buffers::{self, ReadSize, SendBuffer};
use crate::clock;
use crate::context::WorkerContext;
use crate::deadline::{Deadline, Expiry};
use crate::events::Subscription;
use crate::files::Transfer;
use crate::op::{Done, Expecting, HeldFile, Op};

/// A reply of up to this size has left the socket before a stray byte from the client could reset
/// the connection, so a close after it need not linger.
const PROMPT_BYTES: u16 = 8 * 1024;

/// What the session does once its output has been sent.
#[derive(Clone, Copy)]
enum Next {
    Read,
    /// Let the protocol go on with a reply, or with requests that have already come.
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

/// The operation in flight, other than a receive or the timer of a handler.
#[derive(Clone, Copy, PartialEq)]
enum InFlight {
    Nothing,
    /// A send or a sleep, which [`Op::Close`] cancels.
    Cancellable,
    /// A file read or a shutdown, which must end before the session closes.
    Uncancellable,
}

/// One client's connection. It feeds the HTTP [`Protocol`], and turns that protocol's steps into
/// [operations](crate::op) for a loop to execute.
pub(crate) struct Session {
    context: &'static WorkerContext,
    protocol: Protocol,
    /// Made for the first handler that waits, and kept for later ones.
    handler: Option<Box<HandlerRunner>>,
    subscription: Option<Box<Subscription>>,
    /// A file on its way to the socket, unless the loop has been given it.
    transfer: Option<Box<Transfer>>,
    tls: Option<Box<Tls>>,
    /// Bytes to send, before any encryption.
    output: Option<SendBuffer>,
    next: Next,
    /// Its waiter is also the one that the handler and the events notify.
    deadline: Deadline,
    /// When the head must be complete. Progress does not renew it.
    head_deadline: Option<NonZeroU64>,
    /// The open file, unless the loop has been given it.
    file: Option<File>,
    loop_holds_file: bool,
    receive_in_flight: bool,
    in_flight: InFlight,
    /// Bytes came while a reply was in progress, and wait in the protocol.
    has_early_input: bool,
    /// The client will send nothing more.
    peer_finished: bool,
    /// A connection counts as an error at most once.
    is_fault_counted: bool,
    /// How many bytes have been sent, any of which a reset could lose. It is set to the maximum
    /// where more input, and so a reset, is likely.
    bytes_a_reset_could_lose: u16,
    reads: ReadSize,
}

impl Session {
    #[inline]
    pub fn new(context: &'static WorkerContext) -> Self {
        let mut session = Self {
            context,
            protocol: Protocol::default(),
            handler: None,
            subscription: None,
            transfer: None,
            tls: context
                .server
                .tls
                .as_ref()
                .map(|tls| Tls::new(tls.accept())),
            output: None,
            next: Next::Read,
            deadline: context.scheduler.deadline(),
            head_deadline: None,
            file: None,
            loop_holds_file: false,
            receive_in_flight: false,
            in_flight: InFlight::Nothing,
            has_early_input: false,
            peer_finished: false,
            is_fault_counted: false,
            bytes_a_reset_could_lose: 0,
            reads: ReadSize::default(),
        };
        session.set_wait_deadline();
        session
    }

    /// The next operation to start; `None` until one has completed, or `waker` has been woken.
    #[inline(always)]
    pub fn poll_op(&mut self, waker: &Waker) -> Option<Op> {
        if self.deadline.waiter.poll(waker) {
            self.notified();
        }
        while self.in_flight == InFlight::Nothing {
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
                    if let ControlFlow::Break(op) = self.poll_handler() {
                        return op;
                    }
                }
                Next::Events => {
                    if let ControlFlow::Break(op) = self.poll_events() {
                        return op;
                    }
                }
                Next::SendFile => {
                    let transfer = self.transfer.take().expect("a transfer is under way");
                    return self.start(Op::SendFile(transfer));
                }
                Next::ReadFile { .. } if self.file.is_some() => {
                    self.loop_holds_file = true;
                    return Some(Op::HoldFile(self.file.take().map(HeldFile::Own)));
                }
                Next::ReadFile { offset, length } => {
                    return self.start(Op::ReadAt {
                        offset,
                        length,
                        is_direct: false,
                    });
                }
                Next::Finish
                    if self.bytes_a_reset_could_lose > PROMPT_BYTES && !self.peer_finished =>
                {
                    return self.start(Op::Shutdown);
                }
                Next::Finish | Next::Close => {
                    self.next = Next::Close;
                    return self.start(Op::Close);
                }
            }
        }
        match (self.next, self.in_flight) {
            (Next::Close, InFlight::Cancellable) => self.start(Op::Close),
            _ => None,
        }
    }

    /// Takes the outcome of an operation.
    #[inline(always)]
    pub fn complete(&mut self, done: Done<'_>) {
        match done {
            Done::Received(Ok(data)) => self.received(data),
            Done::Received(Err(error)) => self.receive_failed(&error),
            Done::Sent(out, Ok(count)) => self.sent(out, count),
            Done::Sent(_, Err(error)) | Done::ShutDown(Err(error)) => {
                self.in_flight = InFlight::Nothing;
                self.fail(&error);
            }
            Done::Slept => match (self.next, &mut self.handler) {
                (Next::AwaitHandler, Some(handler)) => handler.timer_fired(),
                (Next::Sleep(_), _) => self.waited(Event::Resume),
                _ => {}
            },
            Done::Read(chunk) => self.waited(Event::FileData(chunk)),
            Done::FileSent(transfer, result) => self.transferred(transfer, result),
            Done::ShutDown(Ok(())) => self.linger(),
            Done::Connected(_) | Done::Written(_) => unreachable!("it asks for no such operation"),
        }
    }

    pub fn deadline(&self) -> &Deadline {
        &self.deadline
    }

    /// Whether so much came unasked that the loop should stop receiving until it is asked again.
    #[inline]
    pub fn is_backlogged(&self) -> bool {
        self.protocol.is_backlogged()
    }

    /// Whether the send in flight is the last thing that it does before the next request.
    #[inline]
    pub fn only_receives_after_send(&self) -> bool {
        matches!(self.next, Next::Read)
            && self.output.is_none()
            && !(self.has_early_input || self.peer_finished)
    }

    /// Why its receive, if it has one, is in flight.
    #[inline]
    pub fn expecting(&self) -> Expecting {
        match (self.next, self.in_flight) {
            (Next::Read, InFlight::Nothing) if self.waiting() == Waiting::Request => {
                Expecting::NewRequest
            }
            (Next::Read | Next::Linger, InFlight::Nothing) => Expecting::MoreInput,
            _ => Expecting::Nothing,
        }
    }

    /// What the next read waits for. A TLS handshake counts as part of a head, and has its timeout.
    #[inline]
    fn waiting(&self) -> Waiting {
        if self.is_handshaking() {
            Waiting::RestOfHead
        } else {
            self.protocol.waiting()
        }
    }

    #[inline(always)]
    fn start(&mut self, op: Op) -> Option<Op> {
        self.in_flight = match op {
            Op::ReadAt { .. } | Op::Shutdown | Op::Close => InFlight::Uncancellable,
            _ => InFlight::Cancellable,
        };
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
            Next::Read if self.in_flight == InFlight::Nothing && self.output.is_none() => {
                self.has_early_input = false;
                match &self.context.server.floor {
                    None => self.advance(Event::Data(data)),
                    Some(reply) => self.output.insert(buffers::take()).put(reply),
                }
            }
            Next::Events | Next::Finish | Next::Linger | Next::Close => {
                self.bytes_a_reset_could_lose = u16::MAX
            }
            _ => {
                self.protocol.keep_for_later(data);
                self.has_early_input = true;
            }
        }
    }

    #[inline]
    fn sent(&mut self, mut out: SendBuffer, count: usize) {
        if !self.finish_op() {
            return;
        }
        out.advance(count);
        if let Some(subscription) = &self.subscription {
            subscription.note_progress();
        }
        self.bytes_a_reset_could_lose = self
            .bytes_a_reset_could_lose
            .saturating_add(count.try_into().unwrap_or(u16::MAX));
        match self.tls {
            None => self.settle(out),
            Some(_) => self.sent_encrypted(out),
        }
    }

    fn waited(&mut self, event: Event<'_>) {
        if self.finish_op() {
            self.advance(event);
        }
    }

    /// Notes that the operation in flight is over. Returns `false` if the session has been aborted
    /// meanwhile, so that its outcome no longer matters.
    #[inline]
    fn finish_op(&mut self) -> bool {
        self.in_flight = InFlight::Nothing;
        !matches!(self.next, Next::Close)
    }

    /// Runs the protocol up to a step that needs the loop.
    fn advance(&mut self, event: Event<'_>) {
        self.deadline.set(Expiry::WORKING);
        let (server, mut out) = (self.context.server, buffers::take());
        let context = Context {
            handler: server.handler,
            date: &clock::date(clock::millis()),
            uploads: &server.counters.upload_memory,
            draining: server.is_draining(),
            has_events: server.has_events(),
            is_secure: self.tls.is_some(),
        };
        let mut step = self.protocol.advance(event, &mut out, &context);
        self.next = loop {
            step = match step {
                Step::Read => break Next::Read,
                Step::Resume => break Next::Resume,
                Step::Sleep(duration) => {
                    // Nothing is read meanwhile, so input may lie unread at a close.
                    self.bytes_a_reset_could_lose = u16::MAX;
                    break Next::Sleep(duration);
                }
                Step::AwaitHandler => {
                    self.bytes_a_reset_could_lose = u16::MAX;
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
                    if let Some(transfer) = &mut self.transfer {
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
    fn settle(&mut self, out: SendBuffer) {
        if out.is_empty() {
            buffers::give_back(out);
            return self.set_wait_deadline();
        }
        (self.output, self.head_deadline) = (Some(out), None);
        self.set_send_deadline();
    }

    #[inline]
    fn set_send_deadline(&mut self) {
        self.deadline.set(Expiry::at(
            clock::millis() + self.context.server.idle_millis,
            true,
        ));
    }

    #[inline]
    fn set_wait_deadline(&mut self) {
        let (now, idle) = (clock::millis(), self.context.server.idle_millis);
        let expiry = match (self.next, self.waiting()) {
            (Next::Read, Waiting::Request) => Expiry::at(now + idle, false),
            (Next::Read, Waiting::Body) => Expiry::at(now + idle, true),
            (Next::Read, Waiting::RestOfHead) => {
                let due = NonZeroU64::MIN.saturating_add(now + self.context.server.header_millis);
                Expiry::at(self.head_deadline.get_or_insert(due).get(), false)
            }
            (Next::SendFile, _) => Expiry::at(now + idle, true),
            (Next::AwaitHandler | Next::Events, _) => Expiry::WORKING_UNTIL_SWEEP,
            _ => Expiry::WORKING,
        };
        self.deadline.set(expiry);
    }
}
