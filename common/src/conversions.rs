//! The responses that the outcomes of a wait convert into.

use crate::call::{CallError, Reply};
use crate::failure::Failure;
use crate::handler::{Body, Response};

impl From<Failure> for Response {
    fn from(failure: Failure) -> Self {
        Self::error(failure.status(), failure)
    }
}

impl From<CallError> for Response {
    fn from(error: CallError) -> Self {
        let status = match error {
            CallError::NoSuchUpstream(_) | CallError::Invalid(_) => 500,
            CallError::Failed(_) => 502,
            CallError::TimedOut => 504,
            CallError::Unavailable => 501,
        };
        Self::error(status, error)
    }
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        let body = match reply.head_only_length {
            Some(length) if reply.body.is_empty() => Body::HeadOnly(length),
            _ => Body::Memory(reply.body),
        };
        Self {
            headers: Some(reply.headers),
            ..Self::with("", body).status(reply.status)
        }
    }
}
