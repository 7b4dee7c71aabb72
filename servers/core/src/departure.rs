//! Lets queued work learn that its client has left.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Whether a connection's client has hung up. A client that has only shut down its writing looks the
/// same, so work is dropped for it only where that work would have to wait behind other work.
#[derive(Clone, Default)]
pub(crate) struct Departure(Arc<AtomicBool>);

/// Whether work could start at once.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Admission {
    Started,
    Queued,
}

impl Departure {
    pub const REASON: &str = "the client left while its request waited its turn";

    /// Returns whether that is news.
    pub fn note(&self) -> bool {
        !self.0.swap(true, Relaxed)
    }

    pub fn has_happened(&self) -> bool {
        self.0.load(Relaxed)
    }
}
