//! Timeouts that cost every model the same: a connection stamps its deadline here, and one coarse
//! sweep shuts down the sockets that are past theirs. No runtime's timer is involved, and no
//! operation in flight is ever dropped.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use crate::clock;

pub(crate) const MAX_DESCRIPTORS: usize = 1 << 21;
const CHUNK: usize = 256;

/// A slot per descriptor number, made as the numbers come into use.
static TABLE: [OnceLock<Box<[Slot]>>; MAX_DESCRIPTORS / CHUNK] = [const { OnceLock::new() }; _];

/// A cache line each, as neighbouring descriptors belong to different workers.
#[derive(Default)]
#[repr(align(64))]
struct Slot {
    stamp: AtomicU64,
    number: RawFd,
    /// Held to shut the socket down and to leave, or a reused descriptor could kill a stranger.
    lock: Mutex<()>,
}

/// A deadline, and whether a reply is in progress.
#[derive(Clone, Copy)]
pub(crate) struct Stamp(u64);

impl Stamp {
    const VACANT: u64 = 0;
    /// The server, not the peer, is taking its time.
    pub const WORKING: Self = Self(u64::MAX);

    #[inline]
    pub fn new(deadline_millis: u64, busy: bool) -> Self {
        Self(deadline_millis << 1 | u64::from(busy))
    }

    pub fn is_busy(self) -> bool {
        self.0 & 1 == 1
    }

    pub fn is_past(self, now_millis: u64) -> bool {
        self.0 != Self::VACANT && self.0 >> 1 < now_millis
    }
}

/// One connection's deadline.
pub(crate) struct Deadline(Place);

enum Place {
    Swept(&'static Slot),
    Own(Stamp),
}

impl Deadline {
    /// A deadline that [`sweep`] enforces.
    ///
    /// # Safety
    /// It is dropped before the socket is closed.
    pub unsafe fn swept(socket: BorrowedFd<'_>) -> Self {
        let number = socket.as_raw_fd() as usize;
        let slot = |index| Slot {
            number: (number / CHUNK * CHUNK + index) as RawFd,
            ..Slot::default()
        };
        let chunk = TABLE[number / CHUNK].get_or_init(|| (0..CHUNK).map(slot).collect());
        Self(Place::Swept(&chunk[number % CHUNK]))
    }

    /// For a socket that `shutdown` cannot reach, such as a direct descriptor: its loop checks.
    pub fn own() -> Self {
        Self(Place::Own(Stamp::WORKING))
    }

    #[inline]
    pub fn set(&mut self, stamp: Stamp) {
        match &mut self.0 {
            Place::Swept(slot) => slot.stamp.store(stamp.0, Relaxed),
            Place::Own(own) => *own = stamp,
        }
    }

    /// The descriptor, if it is one that the sweep can reach.
    pub fn socket(&self) -> Option<RawFd> {
        match self.0 {
            Place::Swept(slot) => Some(slot.number),
            Place::Own(_) => None,
        }
    }

    pub fn get(&self) -> Stamp {
        match self.0 {
            Place::Swept(slot) => Stamp(slot.stamp.load(Relaxed)),
            Place::Own(own) => own,
        }
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        if let Place::Swept(slot) = self.0 {
            let _held = slot.lock.lock();
            slot.stamp.store(Stamp::VACANT, Relaxed);
        }
    }
}

/// Shuts down expired sockets, which ends whatever their owners wait in. Returns whether any
/// connection has a reply in progress.
pub(crate) fn sweep() -> bool {
    let (now, mut busy) = (clock::millis(), false);
    for chunk in TABLE.iter().filter_map(OnceLock::get) {
        for slot in chunk {
            let stamp = || Stamp(slot.stamp.load(Relaxed));
            busy |= stamp().is_busy();
            if stamp().is_past(now)
                && let _held = slot.lock.lock()
                && stamp().is_past(now)
            {
                // SAFETY: the slot is taken, and its owner cannot leave and close while we hold the lock.
                let socket = unsafe { BorrowedFd::borrow_raw(slot.number) };
                let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Both);
            }
        }
    }
    busy
}
