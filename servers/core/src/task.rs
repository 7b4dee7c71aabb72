//! The one kind of thing that a loop runs.

use std::task::Waker;

use crate::deadline::Deadline;
use crate::op::{BackgroundTask, Done, Expecting, Op};
use crate::session::Session;

/// A state machine that asks for [operations](crate::op), and is told their outcomes. A client has
/// a variant of its own, so that the usual request is inlined into the loop. The methods are those
/// of [`BackgroundTask`].
pub(crate) enum Task {
    Client(Session),
    Background(Box<dyn BackgroundTask>),
}

impl Task {
    #[inline(always)]
    pub fn poll_op(&mut self, waker: &Waker) -> Option<Op> {
        match self {
            Self::Client(session) => session.poll_op(waker),
            Self::Background(task) => task.poll_op(waker),
        }
    }

    #[inline(always)]
    pub fn complete(&mut self, done: Done<'_>) {
        match self {
            Self::Client(session) => session.complete(done),
            Self::Background(task) => task.complete(done),
        }
    }

    #[inline]
    pub fn expecting(&self) -> Expecting {
        match self {
            Self::Client(session) => session.expecting(),
            Self::Background(task) => task.expecting(),
        }
    }

    #[inline(always)]
    pub fn is_backlogged(&self) -> bool {
        match self {
            Self::Client(session) => session.is_backlogged(),
            Self::Background(task) => task.is_backlogged(),
        }
    }

    #[inline(always)]
    pub fn only_receives_after_send(&self) -> bool {
        match self {
            Self::Client(session) => session.only_receives_after_send(),
            Self::Background(task) => task.only_receives_after_send(),
        }
    }

    /// Whether it is a client that waits for its handler or for events, and so reads only to learn
    /// that its peer has left.
    #[inline(always)]
    pub fn awaits_handler_or_events(&self) -> bool {
        matches!(self, Self::Client(session) if session.awaits_handler_or_events())
    }

    pub fn deadline(&self) -> Option<&Deadline> {
        match self {
            Self::Client(session) => Some(session.deadline()),
            Self::Background(task) => task.deadline(),
        }
    }
}
