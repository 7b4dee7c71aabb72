//! The counts that are kept for the whole server, across its processes too.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{io, ptr};

use ioduel_common::protocol::UploadMemory;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

/// Why a connection ended in an error.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    Reset,
    Timeout,
    CutShort,
    Refused,
    FileShrank,
    FileUnreadable,
    Socket,
    Tls,
    Backlog,
}

/// In the order of [`Fault`].
const NAMES: [&str; 9] = [
    "reset",
    "timeout",
    "cut-short",
    "refused",
    "file-shrank",
    "file-unreadable",
    "socket",
    "tls",
    "backlog",
];

/// It holds only atomics, so that forked processes can share it.
pub(crate) struct Ledger {
    pub uploads: UploadMemory,
    /// The bytes that the log may still take.
    pub log_room: AtomicU64,
    faults: [AtomicU64; NAMES.len()],
}

impl Ledger {
    pub fn new(upload_memory: usize) -> io::Result<&'static Self> {
        let ledger = Self {
            uploads: UploadMemory::new(upload_memory),
            log_room: AtomicU64::new(0),
            faults: Default::default(),
        };
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is fresh, page-aligned, large enough, and never unmapped.
        unsafe {
            let page =
                mmap_anonymous(ptr::null_mut(), size_of::<Self>(), access, MapFlags::SHARED)?;
            page.cast::<Self>().write(ledger);
            Ok(&*page.cast())
        }
    }

    pub fn count(&self, fault: Fault) {
        self.faults[fault as usize].fetch_add(1, Relaxed);
    }

    /// As in `reset=2 timeout=1`, if there were any.
    pub fn faults(&self) -> Option<String> {
        let counts = self.faults.iter().map(|count| count.load(Relaxed));
        let seen = NAMES.iter().zip(counts).filter(|&(_, count)| count > 0);
        let pairs: Vec<_> = seen
            .map(|(name, count)| format!("{name}={count}"))
            .collect();
        (!pairs.is_empty()).then(|| pairs.join(" "))
    }
}
