//! A bound on the memory that all connections together may use for one purpose.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

/// A number of bytes that connections reserve from before they allocate. It holds no pointer, so
/// processes can share it.
pub struct MemoryBudget {
    limit: usize,
    free: AtomicUsize,
}

impl MemoryBudget {
    /// Allows `limit` bytes in all.
    pub const fn new(limit: usize) -> Self {
        let free = AtomicUsize::new(limit);
        Self { limit, free }
    }
}

/// One body's part of a [`MemoryBudget`], given back when dropped.
pub struct Reservation {
    budget: &'static MemoryBudget,
    bytes: usize,
}

impl Reservation {
    /// An empty reservation.
    pub fn new(budget: &'static MemoryBudget) -> Self {
        Self { budget, bytes: 0 }
    }

    /// Makes it at least `bytes` large. Returns whether the budget had that much left.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        self.grow_leaving(bytes, 0)
    }

    /// As [`Reservation::grow_to`], but only while half of the budget stays free.
    pub fn grow_within_half(&mut self, bytes: usize) -> bool {
        self.grow_leaving(bytes, self.budget.limit / 2)
    }

    fn grow_leaving(&mut self, bytes: usize, must_remain: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let take = |free: usize| free.checked_sub(more).filter(|&free| free >= must_remain);
        let granted = more == 0 || self.budget.free.try_update(Relaxed, Relaxed, take).is_ok();
        if granted {
            self.bytes += more;
        }
        granted
    }

    /// Gives back whatever it holds beyond `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let spare = self.bytes.saturating_sub(bytes);
        self.budget.free.fetch_add(spare, Relaxed);
        self.bytes -= spare;
    }

    /// Returns the same bytes, which now keep this reservation until their last copy is dropped.
    pub fn attach_to(self, bytes: Bytes) -> Bytes {
        struct Reserved {
            bytes: Bytes,
            _reservation: Reservation,
        }
        impl AsRef<[u8]> for Reserved {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }
        let _reservation = self;
        Bytes::from_owner(Reserved {
            bytes,
            _reservation,
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
