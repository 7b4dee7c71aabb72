//! A ring's provided buffers, for the bare programs.

use std::io;
use std::sync::atomic::{AtomicU16, Ordering::Release};

use io_uring::types::BufRingEntry;
use io_uring::{IoUring, cqueue};

const BUFFERS: usize = 1024;
const BUFFER_BYTES: usize = 2048;

#[repr(C, align(4096))]
struct Entries([BufRingEntry; BUFFERS]);

/// The buffers that the kernel receives into. Their memory is never freed.
pub struct Buffers {
    entries: *mut BufRingEntry,
    memory: *mut u8,
    tail: u16,
}

impl Buffers {
    pub fn register(ring: &IoUring) -> io::Result<Self> {
        let entries = Box::into_raw(Box::<Entries>::new_zeroed()).cast();
        let memory = vec![0; BUFFERS * BUFFER_BYTES].leak().as_mut_ptr();
        let submitter = ring.submitter();
        // SAFETY: the entries are aligned to a page, and live for ever.
        unsafe { submitter.register_buf_ring_with_flags(entries as u64, BUFFERS as u16, 0, 0)? };
        let mut buffers = Self {
            entries,
            memory,
            tail: 0,
        };
        (0..BUFFERS as u16).for_each(|id| buffers.provide(id));
        Ok(buffers)
    }

    fn address(&self, id: u16) -> *mut u8 {
        self.memory.wrapping_add(usize::from(id) * BUFFER_BYTES)
    }

    fn provide(&mut self, id: u16) {
        // SAFETY: the index is within the entries, and the kernel reads none at or past the tail.
        let entry = unsafe { &mut *self.entries.add(usize::from(self.tail) % BUFFERS) };
        entry.set_addr(self.address(id) as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the tail lies in the first entry, and only this thread writes it.
        unsafe { AtomicU16::from_ptr(BufRingEntry::tail(self.entries).cast_mut()) }
            .store(self.tail, Release);
    }

    /// Lends what a receive brought, if anything, and provides its buffer again.
    pub fn read<T>(
        &mut self,
        received: &cqueue::Entry,
        read: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let id = cqueue::buffer_select(received.flags())?;
        let length = received.result().max(0) as usize;
        // SAFETY: the kernel has filled that much of this buffer, which is ours until provided.
        let result = read(unsafe { std::slice::from_raw_parts(self.address(id), length) });
        self.provide(id);
        result
    }
}
