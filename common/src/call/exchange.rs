//! One call, as bytes out and bytes in.

use std::mem;
use std::task::{Context, Waker};

use bytes::Bytes;
use futures_channel::oneshot::{self, Receiver, Sender};

use super::error::CallError;
use super::reader::{Reader, SMALL_BODY, into_bytes};
use super::reply::Reply;
use super::request::Call;
use crate::head::Refusal;
use crate::limits;
use crate::memory::{MemoryBudget, Reservation};
use crate::output::Output;

/// How a call ended: with the upstream's reply, or with the reason why there was none.
pub(crate) type Outcome = Result<Reply, CallError>;
/// A handler's function that finds the end of a reply in its own protocol.
pub(crate) type Framer = Box<dyn FnMut(&[u8]) -> Result<Option<usize>, String> + Send>;

/// One request and its reply. The caller sends what [`Exchange::put_request`] writes, and reports
/// what comes until the exchange is over. The handler learns the outcome from the exchange itself.
pub struct Exchange {
    /// Boxed, since an exchange is moved several times on its way to a connection.
    kind: Box<Kind>,
    has_reply_begun: bool,
    /// Where the handler waits. It is taken when the exchange is over.
    handler: Option<Sender<Outcome>>,
    /// Covers a large reply, and passes to its body once that is whole.
    reservation: Option<Reservation>,
}

/// The request, and the state of reading its reply.
enum Kind {
    Http(Call, Reader),
    Framed(Bytes, Framer, Vec<u8>),
}

/// Where an [`Exchange`] stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// More of the reply is to come.
    Unfinished,
    /// It is over, and its connection can carry another once the whole request has been sent.
    Reusable,
    /// It is over, and its connection must be closed.
    MustClose,
}

impl Exchange {
    pub(crate) fn http(call: Call) -> Result<(Self, Receiver<Outcome>), CallError> {
        match call.fault() {
            Some(reason) => Err(CallError::Invalid(reason)),
            None => Ok(Self::new(Kind::Http(call, Reader::default()))),
        }
    }

    pub(crate) fn framed(request: Bytes, frame: Framer) -> (Self, Receiver<Outcome>) {
        Self::new(Kind::Framed(request, frame, Vec::new()))
    }

    fn new(kind: Kind) -> (Self, Receiver<Outcome>) {
        let (sender, outcome) = oneshot::channel();
        let exchange = Self {
            kind: Box::new(kind),
            has_reply_begun: false,
            handler: Some(sender),
            reservation: None,
        };
        (exchange, outcome)
    }

    /// Writes the request for the upstream at `authority`, as in `localhost:80`.
    pub fn put_request(&self, authority: &str, out: &mut Output) {
        match &*self.kind {
            Kind::Http(call, _) => call.put(authority, out),
            Kind::Framed(request, ..) => out.put_body(request.clone()),
        }
    }

    /// Reserves memory for more of the reply. Call it before each read, and do not read while it
    /// returns `false`. `budget` is asked for only if the reply is large, and gives `None` to make it
    /// wait its turn. The budget must allow two of the largest replies.
    #[inline]
    pub fn reserve(&mut self, budget: impl FnOnce() -> Option<&'static MemoryBudget>) -> bool {
        let body = match &mut *self.kind {
            Kind::Http(_, reader) => reader.body(),
            Kind::Framed(.., kept) => Some((kept, None)),
        };
        let is_large = |(body, length): &(&mut Vec<u8>, Option<usize>)| {
            length.unwrap_or(body.len()) > SMALL_BODY
        };
        let Some((body, length)) = body.filter(is_large) else {
            return true;
        };
        if self.reservation.is_none() {
            self.reservation = budget().map(Reservation::new);
        }
        let Some(reservation) = &mut self.reservation else {
            return false;
        };
        let Some(length) = length else {
            // Replies that each hold a part and wait for more could block one another for ever.
            // So only half of the budget is given out in parts, and the rest in whole replies.
            let part = (2 * body.len()).next_power_of_two().min(limits::BODY);
            return reservation.grow_within_half(part) || reservation.grow_to(limits::BODY);
        };
        // A limit on the process's memory can refuse what the budget allows. That too is a wait.
        reservation.grow_to(length) && body.try_reserve_exact(length - body.len()).is_ok()
    }

    /// Takes bytes from the upstream.
    pub fn receive(&mut self, mut input: &[u8]) -> Progress {
        self.has_reply_begun = true;
        let whole = match &mut *self.kind {
            Kind::Http(call, reader) => (reader.feed(&mut input, call.is_head()))
                .map(|whole| whole.map(|(reply, persists)| (reply, persists && input.is_empty())))
                .map_err(|Refusal(_, reason)| reason.to_owned()),
            Kind::Framed(_, frame, kept) => {
                kept.extend_from_slice(input);
                take_frame(frame, kept)
            }
        };
        let (outcome, progress) = match whole {
            Ok(None) => return Progress::Unfinished,
            Ok(Some((reply, true))) => (Ok(reply), Progress::Reusable),
            Ok(Some((reply, false))) => (Ok(reply), Progress::MustClose),
            Err(reason) => (Err(CallError::Failed(reason)), Progress::MustClose),
        };
        self.conclude(outcome);
        progress
    }

    /// Takes the orderly end of the connection, which ends the exchange too.
    pub fn receive_end(&mut self) {
        let reply = match &mut *self.kind {
            Kind::Http(_, reader) => reader.finish(),
            Kind::Framed(..) => Ok(None),
        };
        let reason = match reply {
            Ok(Some(reply)) => return self.conclude(Ok(reply)),
            Ok(None) if self.has_reply_begun => {
                "it closed the connection before the end of its reply"
            }
            Ok(None) => "it closed the connection without a reply",
            Err(Refusal(_, reason)) => reason,
        };
        self.fail(CallError::Failed(reason.to_owned()));
    }

    /// Ends the exchange, unless it is over.
    pub fn fail(&mut self, error: CallError) {
        self.conclude(Err(error));
    }

    /// Whether the request may be sent again, should its connection have failed just now.
    pub fn can_be_repeated(&self) -> bool {
        !self.has_reply_begun && matches!(&*self.kind, Kind::Http(call, _) if call.is_idempotent())
    }

    /// Whether the request only reads (RFC 9110, 9.2.1).
    pub fn is_safe(&self) -> bool {
        matches!(&*self.kind, Kind::Http(call, _) if call.is_safe())
    }

    /// Whether the handler has stopped waiting. If not, `waker` is woken when it does.
    pub fn is_given_up(&mut self, waker: &Waker) -> bool {
        let context = &mut Context::from_waker(waker);
        (self.handler.as_mut()).is_some_and(|handler| handler.poll_canceled(context).is_ready())
    }

    fn conclude(&mut self, mut outcome: Outcome) {
        if let (Ok(reply), Some(mut reservation)) = (&mut outcome, self.reservation.take()) {
            reservation.shrink_to(reply.body.len());
            reply.body = reservation.attach_to(mem::take(&mut reply.body));
        }
        if let Some(handler) = self.handler.take() {
            let _ = handler.send(outcome);
        }
    }
}

/// The reply once it is whole, and whether nothing follows it.
fn take_frame(frame: &mut Framer, kept: &mut Vec<u8>) -> Result<Option<(Reply, bool)>, String> {
    let length = frame(kept).map_err(|error| format!("the reply is malformed: {error}"))?;
    if length.unwrap_or(kept.len()) > limits::BODY {
        return Err("the reply is larger than 16 MiB".to_owned());
    }
    Ok(length.filter(|&length| length <= kept.len()).map(|length| {
        let (is_all, mut reply) = (length == kept.len(), Reply::default());
        kept.truncate(length);
        reply.body = into_bytes(mem::take(kept));
        (reply, is_all)
    }))
}
