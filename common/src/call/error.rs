//! Why a call gave no reply.

use std::fmt;

use crate::failure::UNAVAILABLE;

/// Why a call to an upstream gave no reply. It converts into the [`Response`](crate::Response) that a gateway gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum CallError {
    /// No `--upstream` has this name (500).
    NoSuchUpstream(String),
    /// The request breaks a rule of HTTP, and was not sent (500).
    Invalid(&'static str),
    /// The connection failed, or what came was no whole reply (502).
    Failed(String),
    /// `--upstream-timeout` passed (504).
    TimedOut,
    /// The model cannot call other servers (501).
    Unavailable,
}

impl fmt::Display for CallError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSuchUpstream(name) => write!(
                formatter,
                "there is no upstream `{name}`; give --upstream {name}=HOST:PORT"
            ),
            Self::Invalid(reason) => write!(formatter, "the call was not sent: {reason}"),
            Self::Failed(reason) => write!(formatter, "the call to the upstream failed: {reason}"),
            Self::Unavailable => write!(
                formatter,
                "{UNAVAILABLE}this model cannot call other servers"
            ),
            Self::TimedOut => {
                formatter.write_str("the upstream did not answer within --upstream-timeout")
            }
        }
    }
}

impl std::error::Error for CallError {}
