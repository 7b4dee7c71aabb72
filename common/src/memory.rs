//! A bound on the memory that all connections together may use for one purpose.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

/// A number of bytes that connections reserve from before they allocate. It points to no data,
/// so forked processes can share it.
pub struct MemoryBudget {
    limit: usize,
    free: AtomicUsize,
    /// The sum of all that has been reserved or outgrown so far.
    turnover: AtomicUsize,
    watcher: OnceLock<fn(&Self)>,
}

impl MemoryBudget {
    /// Allows `limit` bytes in all.
    pub const fn new(limit: usize) -> Self {
        Self {
            limit,
            free: AtomicUsize::new(limit),
            turnover: AtomicUsize::new(0),
            watcher: OnceLock::new(),
        }
    }

    /// The bytes that are not reserved at the moment.
    pub fn free(&self) -> usize {
        self.free.load(Relaxed)
    }

    /// Whether more than a sixteenth of the limit is reserved at the moment.
    pub fn is_in_use(&self) -> bool {
        self.limit - self.free() > self.step()
    }

    /// Has `watcher` called each time that another sixteenth of the limit has been reserved or
    /// outgrown. For a reservation, that is before its memory is allocated.
    pub fn watch(&self, watcher: fn(&Self)) {
        let _ = self.watcher.set(watcher);
    }

    fn step(&self) -> usize {
        (self.limit / 16).max(1)
    }

    fn count_turnover(&self, bytes: usize) {
        let step = self.step();
        let before = self.turnover.fetch_add(bytes, Relaxed);
        if before % step + bytes >= step
            && let Some(watcher) = self.watcher.get()
        {
            watcher(self);
        }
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
        if granted && more > 0 {
            self.bytes += more;
            self.budget.count_turnover(more);
        }
        granted
    }

    /// Tells the budget's watcher that a body has left a buffer of this size for a larger one.
    pub fn note_outgrown(&self, bytes: usize) {
        self.budget.count_turnover(bytes);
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
