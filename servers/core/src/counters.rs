//! The budgets and counts that are kept for the whole server, across its processes too.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{io, ptr};

use ioduel_common::protocol::MemoryBudget;
use ioduel_sys::console::say;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

use crate::announcement::Announcement;

/// Declares an enum, and its variants' names as the server prints them.
macro_rules! named {
    ($(#[$doc:meta])* $enum:ident { $($variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(crate) enum $enum { $($variant,)* }

        impl $enum {
            const NAMES: &[&str] = &[$($name,)*];
        }
    };
}

named! {
    /// Why a connection ended in an error.
    Fault {
        Reset = "reset",
        Timeout = "timeout",
        CutShort = "cut-short",
        Refused = "refused",
        FileShrank = "file-shrank",
        FileUnreadable = "file-unreadable",
        Socket = "socket",
        Tls = "tls",
        Backlog = "backlog",
    }
}

named! {
    /// A limit of the server's own that a workload can reach. Its name is that of its flag.
    Limit {
        UpstreamConnections = "upstream-connections",
        UploadMemory = "upload-memory",
        ReplyMemory = "reply-memory",
        EventMemory = "event-memory",
        ReadMemory = "read-memory",
        HelperThreads = "helper-threads",
        Log = "log-limit",
        CommitsInFlight = "commits-in-flight",
        PipeSize = "pipe-size",
        CachedFiles = "cached-files",
        Descriptors = "descriptors",
    }
}

/// The server's budgets and counts. It holds only numbers, so that forked processes can share it.
pub(crate) struct Counters {
    pub upload_memory: MemoryBudget,
    pub reply_memory: MemoryBudget,
    pub read_memory: MemoryBudget,
    /// The bytes that the log may still take.
    pub log_room: AtomicU64,
    faults: [AtomicU64; Fault::NAMES.len()],
    limits: [AtomicU64; Limit::NAMES.len()],
}

impl Counters {
    pub fn new(
        upload_memory: usize,
        reply_memory: usize,
        read_memory: usize,
    ) -> io::Result<&'static Self> {
        let counters = Self {
            upload_memory: MemoryBudget::new(upload_memory),
            reply_memory: MemoryBudget::new(reply_memory),
            read_memory: MemoryBudget::new(read_memory),
            log_room: AtomicU64::new(0),
            faults: Default::default(),
            limits: Default::default(),
        };
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is fresh, page-aligned, large enough, and never unmapped.
        unsafe {
            let page =
                mmap_anonymous(ptr::null_mut(), size_of::<Self>(), access, MapFlags::SHARED)?;
            page.cast::<Self>().write(counters);
            Ok(&*page.cast())
        }
    }

    #[cfg(target_env = "gnu")]
    pub fn memory_budgets(&self) -> [&MemoryBudget; 3] {
        [&self.upload_memory, &self.reply_memory, &self.read_memory]
    }

    pub fn count(&self, fault: Fault) {
        self.faults[fault as usize].fetch_add(1, Relaxed);
    }

    /// Counts that a limit has held something up or refused it. It says so whenever the count has
    /// doubled, which shows the first time at once and keeps the output short.
    #[cold]
    pub fn reach(&self, limit: Limit) {
        let count = self.limits[limit as usize].fetch_add(1, Relaxed) + 1;
        if count.is_power_of_two() {
            say_reached(Limit::NAMES[limit as usize], count);
        }
    }

    /// Counts the limit on descriptors, if that is what caused `error`.
    pub fn note_shortage(&self, error: &io::Error) {
        if let Some(libc::EMFILE | libc::ENFILE) = error.raw_os_error() {
            self.reach(Limit::Descriptors);
        }
    }

    /// The faults so far, as in `reset=2 timeout=1`. It is empty if there were none.
    pub fn faults(&self) -> String {
        let pair = |(name, count)| format!("{name}={count}");
        nonzero(Fault::NAMES, &self.faults)
            .map(pair)
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Prints the totals, as the server exits.
    pub fn report(&self) {
        nonzero(Limit::NAMES, &self.limits).for_each(|(name, count)| say_reached(name, count));
        let faults = self.faults();
        if !faults.is_empty() {
            say(format_args!("connections that ended in an error: {faults}"));
        }
    }
}

fn nonzero<'a>(names: &[&'a str], counts: &[AtomicU64]) -> impl Iterator<Item = (&'a str, u64)> {
    let counts = counts.iter().map(|count| count.load(Relaxed));
    (names.iter().copied().zip(counts)).filter(|&(_, count)| count > 0)
}

fn say_reached(limit: &str, count: u64) {
    let limit = limit.to_owned();
    say(format_args!(
        "{}",
        Announcement::LimitReached { limit, count }
    ));
}
