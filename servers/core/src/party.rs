//! The two kinds of connection that a hand-written loop runs.

use std::time::Instant;

use crate::session::{Done, Op, Session};
use crate::upstream::Link;

/// Who is at the other end.
pub(crate) enum Party {
    Client(Session),
    Upstream(Box<Link>),
}

impl Party {
    #[inline(always)]
    pub fn poll_op(&mut self) -> Option<Op> {
        match self {
            Self::Client(session) => session.poll_op(),
            Self::Upstream(link) => link.poll_op(),
        }
    }

    #[inline(always)]
    pub fn complete(&mut self, done: Done<'_>) {
        match self {
            Self::Client(session) => session.complete(done),
            Self::Upstream(link) => link.complete(done),
        }
    }

    /// Has its bell wake `key`. Returns a time at which it must be woken as well.
    pub fn listen_as_key(&mut self, key: usize) -> Option<Instant> {
        match self {
            Self::Client(session) => session.listen_as_key(key),
            Self::Upstream(link) => {
                link.ear.listen_as_key(key);
                None
            }
        }
    }

    #[inline(always)]
    pub fn is_backlogged(&self) -> bool {
        matches!(self, Self::Client(session) if session.is_backlogged())
    }

    pub fn is_subscriber(&self) -> bool {
        matches!(self, Self::Client(session) if session.is_subscriber())
    }

    /// Whether it waits for bytes that the peer owes.
    pub fn is_mid_stream(&self) -> bool {
        match self {
            Self::Client(session) => session.is_mid_stream(),
            Self::Upstream(link) => link.is_calling(),
        }
    }
}
