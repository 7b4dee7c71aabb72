//! Why an append, a read or a publish did not happen.

use std::fmt;

/// What starts the body of a 501 for something that the model cannot do.
pub const UNAVAILABLE: &str = "unavailable: ";

/// Why [`Io::append`](crate::Io::append), [`Io::read_at`](crate::Io::read_at) or
/// [`Io::publish`](crate::Io::publish) failed. It converts into the [`Response`](crate::Response)
/// that says so.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    status: u16,
    reason: String,
}

impl Failure {
    /// A failure that is to be answered with this status.
    pub fn new(status: u16, reason: impl fmt::Display) -> Self {
        let reason = reason.to_string();
        Self { status, reason }
    }

    /// The HTTP status: for example 507 if the log is full, 500 if the disk failed, and 501 if the
    /// model lacks the feature.
    pub fn status(&self) -> u16 {
        self.status
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.reason)
    }
}

impl std::error::Error for Failure {}
