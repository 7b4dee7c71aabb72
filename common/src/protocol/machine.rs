//! What a connection keeps between events.

use std::mem;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use super::pass::{Pass, State};
use super::step::{Context, Event, Step, Waiting};
use crate::handler::Body;
use crate::io::{Io, Services};
use crate::output::Output;

/// Past this many unused bytes, the caller should stop receiving.
const BACKLOG: usize = 64 * 1024;

/// One connection's state machine. The caller has one rule: **send the output, then do the
/// step**, then report what happened. It starts with [`Step::Read`].
///
/// Input is parsed where it lies. Between requests a connection holds no memory of its own.
#[derive(Default)]
pub struct Protocol {
    unfinished: Option<Box<Pending>>,
}

/// What a connection holds while a request or its reply is unfinished.
#[derive(Default)]
struct Pending {
    state: State,
    /// Input that has not been used, from `used` on.
    input: Vec<u8>,
    used: usize,
}

impl Protocol {
    /// Takes the outcome of the last step, and adds to `out` what is to be sent before the next.
    ///
    /// # Panics
    /// If `event` is not an outcome of the last step.
    #[inline]
    pub fn advance(&mut self, event: Event<'_>, out: &mut Output, context: &Context<'_>) -> Step {
        let (None, Event::Data(input)) = (&self.unfinished, &event) else {
            return self.advance_unfinished(event, out, context);
        };
        let mut pass = Pass {
            state: State::default(),
            input,
            out,
            context,
        };
        let step = pass.requests();
        match pass.state {
            State::Head { .. } if pass.input.is_empty() => {}
            state => self.set_aside(state, pass.input),
        }
        step
    }

    fn set_aside(&mut self, state: State, input: &[u8]) {
        self.unfinished = Some(Box::new(Pending {
            state,
            input: input.to_vec(),
            used: 0,
        }));
    }

    /// Handles every event but the usual one, which is new bytes on an idle connection.
    fn advance_unfinished(
        &mut self,
        event: Event<'_>,
        out: &mut Output,
        context: &Context<'_>,
    ) -> Step {
        let mut kept = self.unfinished.take().unwrap_or_default();
        let direct = match event {
            Event::Data(data) if kept.used == kept.input.len() => Some(data),
            Event::Data(data) => {
                kept.append(data);
                None
            }
            _ => None,
        };
        let mut pass = Pass {
            state: mem::take(&mut kept.state),
            input: direct.unwrap_or(&kept.input[kept.used..]),
            out,
            context,
        };
        let step = pass.proceed(event).unwrap_or_else(|| pass.requests());
        if !pass.is_idle() {
            let (state, unused) = (pass.state, pass.input.len());
            kept.state = state;
            match direct {
                Some(data) => kept.append(&data[data.len() - unused..]),
                None => kept.used = kept.input.len() - unused,
            }
            self.unfinished = Some(kept);
        }
        step
    }

    /// Runs a handler that waits, or its stream, as far as it can go. The handler is given
    /// `services` when it starts.
    ///
    /// # Panics
    /// If the last step was not [`Step::AwaitHandler`].
    pub fn poll_handler(
        &mut self,
        services: impl FnOnce() -> Arc<dyn Services>,
        context: &mut task::Context<'_>,
    ) -> Poll<()> {
        let state = self.unfinished.as_mut().map(|kept| &mut kept.state);
        let held = match state {
            Some(State::Held(held, _)) => held,
            Some(State::Streaming(pieces, _)) => return pieces.poll(context),
            _ => panic!("no response is held"),
        };
        let Body::Later(later) = &mut held.body else {
            panic!("the handler has answered")
        };
        *held = ready!(later.poll(|| Io(services()), context)).inherit(held);
        Poll::Ready(())
    }

    /// Keeps bytes that arrived while the step was not a read. In place of the next read, report
    /// [`Event::Resume`].
    pub fn keep_for_later(&mut self, data: &[u8]) {
        self.unfinished.get_or_insert_default().append(data);
    }

    /// Whether so much input is waiting that the caller should stop receiving.
    #[inline]
    pub fn is_backlogged(&self) -> bool {
        self.unfinished
            .as_ref()
            .is_some_and(|kept| kept.input.len() - kept.used >= BACKLOG)
    }

    /// Whether the file that was last opened will be read again.
    #[inline]
    pub fn needs_file(&self) -> bool {
        self.unfinished
            .as_ref()
            .is_some_and(|kept| matches!(kept.state, State::File(_)))
    }

    /// Whether the connection is sending a [`Response::stream`](crate::Response::stream).
    pub fn is_streaming(&self) -> bool {
        (self.unfinished.as_ref()).is_some_and(|kept| matches!(kept.state, State::Streaming(..)))
    }

    /// What a [`Step::Read`] waits for.
    #[inline]
    pub fn waiting(&self) -> Waiting {
        match self.unfinished.as_ref().map(|kept| &kept.state) {
            None => Waiting::Request,
            Some(State::Head { .. }) => Waiting::RestOfHead,
            Some(_) => Waiting::Body,
        }
    }
}

impl Pending {
    fn append(&mut self, data: &[u8]) {
        self.input.drain(..mem::take(&mut self.used));
        self.input.extend_from_slice(data);
    }
}
