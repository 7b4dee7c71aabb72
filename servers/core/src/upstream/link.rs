//! One pooled connection to an upstream, as a source of operations.

use std::task::Waker;
use std::{io, mem};

use ioduel_common::protocol::Progress;

use super::pool::{Call, Pool};
use super::settings::Upstream;
use crate::buffers::{self, Out, ReadSize};
use crate::hub::Hub;
use crate::session::{Done, Op};
use crate::wake::Ear;

/// Its loop connects a socket to [`Link::upstream`], and then runs it as it runs a session, with
/// two differences. The link is polled again whenever its [`Link::ear`] rings. And it may ask to
/// close with a send in flight, which the loop then ends.
pub(crate) struct Link {
    hub: &'static Hub,
    pool: &'static Pool,
    seat: usize,
    pub ear: Ear,
    waker: Waker,
    phase: Phase,
    /// It has carried a call before.
    is_reused: bool,
    unsent: Option<Out>,
    send_in_flight: bool,
    receive_in_flight: bool,
    /// An upstream may reply and close before it has read the request, so reading goes on.
    send_error: Option<io::Error>,
    reads: ReadSize,
}

enum Phase {
    Idle,
    /// None of the request has been sent.
    Assigned(Call),
    Calling(Call),
    /// The reply is whole, and the last send has yet to say whether it was all.
    Answered(Call),
    Closing,
    Closed,
}

impl Link {
    /// Gets `call` made, on an idle link, a new one, or the next that is free.
    pub fn submit(hub: &'static Hub, pool: &'static Pool, call: Call) {
        if let Some(call) = pool.offer_to_links(call) {
            Self::open(hub, pool, call);
        }
    }

    fn open(hub: &'static Hub, pool: &'static Pool, call: Call) {
        let ear = Ear::new(hub.door);
        hub.add_link(Self {
            hub,
            pool,
            seat: pool.add_seat(ear.bell().clone(), &call),
            waker: ear.waker(),
            ear,
            phase: Phase::Assigned(call),
            is_reused: false,
            unsent: None,
            send_in_flight: false,
            receive_in_flight: false,
            send_error: None,
            reads: ReadSize::default(),
        });
    }

    pub fn upstream(&self) -> &'static Upstream {
        self.pool.upstream
    }

    /// Whether connecting is still of use. Ask again when the ear rings.
    pub fn needs_socket(&mut self) -> bool {
        self.ear.heard();
        self.end_if_over();
        matches!(self.phase, Phase::Assigned(_))
    }

    pub fn fail_to_connect(&mut self, error: io::Error) {
        if let Some(call) = self.take_call() {
            call.lose_connection(Err(error), false);
            self.end(None);
        }
    }

    /// The next operation to start; `None` until one has completed, or the ear has rung.
    pub fn poll_op(&mut self) -> Option<Op> {
        if self.ear.heard() {
            match self.phase {
                Phase::Idle => self.assign(self.pool.take_handed(self.seat)),
                _ => self.end_if_over(),
            }
        }
        while let Phase::Assigned(_) = self.phase {
            self.start_call();
        }
        match self.phase {
            Phase::Closed => None,
            Phase::Closing => {
                self.phase = Phase::Closed;
                Some(Op::Close)
            }
            _ if let Some(out) = self.unsent.take() => {
                self.send_in_flight = true;
                Some(Op::Send(out))
            }
            _ => (!mem::replace(&mut self.receive_in_flight, true)).then(|| Op::Receive {
                most: self.reads.most(),
            }),
        }
    }

    /// Takes the outcome of an operation. Bytes may be reported unasked.
    pub fn complete(&mut self, done: Done<'_>) {
        match done {
            Done::Received(Ok([])) => self.disconnected(Ok(())),
            Done::Received(Ok(bytes)) => self.received(bytes),
            Done::Received(Err(error)) => self.disconnected(Err(error)),
            Done::Sent(out, count) => self.sent(out, count),
            Done::Slept | Done::FileRead(_) | Done::FileSent(..) | Done::ShutDown(_) => {
                unreachable!("a link asks for no such operation")
            }
        }
    }

    /// Whether it waits for a reply.
    pub fn is_calling(&self) -> bool {
        matches!(self.phase, Phase::Calling(_))
    }

    fn assign(&mut self, call: Option<Call>) {
        self.phase = call.map_or(Phase::Idle, Phase::Assigned);
    }

    fn start_call(&mut self) {
        let Some(mut call) = self.take_call() else {
            return;
        };
        if call.is_over(&self.waker) {
            return self.assign(self.pool.free_link(self.seat));
        }
        let mut out = buffers::take();
        (call.exchange).put_request(&self.pool.upstream.authority, &mut out);
        (self.unsent, self.phase) = (Some(out), Phase::Calling(call));
    }

    fn received(&mut self, bytes: &[u8]) {
        self.receive_in_flight = false;
        self.reads.note(bytes.len());
        let Phase::Calling(call) = &mut self.phase else {
            // No request has asked for these bytes, so the next reply could be anyone's.
            return self.disconnected(Ok(()));
        };
        match call.exchange.receive(bytes) {
            Progress::Unfinished => {}
            Progress::Reusable if self.send_in_flight => {
                self.phase = self.take_call().map_or(Phase::Closing, Phase::Answered);
            }
            Progress::Reusable if self.unsent.is_none() && self.send_error.is_none() => self.rest(),
            Progress::Reusable | Progress::Spent => self.end(None),
        }
    }

    fn sent(&mut self, mut out: Out, count: io::Result<usize>) {
        self.send_in_flight = false;
        match count {
            Ok(count) => out.advance(count),
            Err(error) => self.send_error = Some(error),
        }
        let is_whole = out.is_empty() && self.send_error.is_none();
        match self.phase {
            Phase::Answered(_) if is_whole => self.rest(),
            Phase::Answered(_) => self.end(None),
            Phase::Calling(_) if !is_whole && self.send_error.is_none() => {
                return self.unsent = Some(out);
            }
            _ => {}
        }
        buffers::give_back(out);
    }

    fn disconnected(&mut self, end: io::Result<()>) {
        self.receive_in_flight = false;
        let end = self.send_error.take().map_or(end, Err);
        let unmade = match mem::replace(&mut self.phase, Phase::Closed) {
            Phase::Assigned(call) if self.is_reused => Some(call),
            Phase::Assigned(call) | Phase::Calling(call) => {
                call.lose_connection(end, self.is_reused)
            }
            Phase::Idle | Phase::Answered(_) => None,
            ended @ (Phase::Closing | Phase::Closed) => return self.phase = ended,
        };
        self.end(unmade);
    }

    fn end_if_over(&mut self) {
        if let Phase::Assigned(call) | Phase::Calling(call) | Phase::Answered(call) =
            &mut self.phase
            && call.is_over(&self.waker)
        {
            self.end(None);
        }
    }

    fn rest(&mut self) {
        self.is_reused = true;
        self.assign(self.pool.free_link(self.seat));
    }

    fn end(&mut self, unmade: Option<Call>) {
        (self.phase, self.unsent) = (Phase::Closing, None);
        if let Some(call) = self.pool.remove_seat(self.seat, unmade) {
            Self::open(self.hub, self.pool, call);
        }
    }

    /// The caller sets the next phase.
    fn take_call(&mut self) -> Option<Call> {
        match mem::replace(&mut self.phase, Phase::Closing) {
            Phase::Assigned(call) | Phase::Calling(call) | Phase::Answered(call) => Some(call),
            other => {
                self.phase = other;
                None
            }
        }
    }
}
