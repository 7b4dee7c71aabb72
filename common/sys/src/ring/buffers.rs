//! Provided buffers: the kernel picks one when bytes arrive, so an idle socket holds none.

use std::rc::Rc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::{io, ptr, slice};

use io_uring::cqueue;
use io_uring::types::BufRingEntry;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use super::Ring;

/// Page-aligned memory shared with the kernel: the ring of descriptors, then the buffers.
pub(super) struct Mapping {
    start: *mut u8,
    length: usize,
}

impl Mapping {
    fn new(length: usize) -> io::Result<Mapping> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a fresh mapping at an address of the kernel's choosing aliases nothing.
        let start = unsafe { mmap_anonymous(ptr::null_mut(), length, access, MapFlags::PRIVATE) }?;
        let start = start.cast();
        Ok(Mapping { start, length })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: both owners, the ring and the buffer ring, are gone.
        let _ = unsafe { munmap(self.start.cast(), self.length) };
    }
}

/// A ring's one group of receive buffers (Linux 5.19). It shares its memory with the
/// [`Ring`], so the two may be dropped in either order.
pub struct BufferRing {
    memory: Rc<Mapping>,
    buffers: *mut u8,
    count: u16,
    size: usize,
    tail: u16,
}

impl BufferRing {
    pub const GROUP: u16 = 0;

    /// Registers `count` buffers, a power of two, of `size` bytes each.
    pub fn new(ring: &Ring, count: u16, size: usize) -> io::Result<BufferRing> {
        if !count.is_power_of_two() || u32::try_from(size).is_err() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let descriptors = (usize::from(count) * size_of::<BufRingEntry>())
            .next_multiple_of(rustix::param::page_size());
        let memory = Rc::new(Mapping::new(descriptors + usize::from(count) * size)?);
        let (submitter, start) = (ring.submitter(), memory.start as u64);
        // SAFETY: the ring holds the mapping from here until it is dropped.
        unsafe { submitter.register_buf_ring_with_flags(start, count, Self::GROUP, 0) }?;
        ring.provided.borrow_mut().push(memory.clone());
        let mut this = BufferRing {
            buffers: memory.start.wrapping_add(descriptors),
            memory,
            count,
            size,
            tail: 0,
        };
        (0..count).for_each(|id| this.provide(id));
        Ok(this)
    }

    /// Lends the bytes of a completion (none if it carries no buffer), then gives the
    /// buffer back to the kernel. Call it exactly once for each receive's completion.
    #[inline]
    pub fn consume<R>(&mut self, cqe: &cqueue::Entry, f: impl FnOnce(&[u8]) -> R) -> R {
        let Some(id) = cqueue::buffer_select(cqe.flags()) else {
            return f(&[]);
        };
        let length = cqe.result().max(0) as usize;
        assert!(id < self.count && length <= self.size);
        // SAFETY: the range lies in one buffer, which is ours until it is provided again.
        let result = f(unsafe { slice::from_raw_parts(self.buffer(id), length) });
        self.provide(id);
        result
    }

    #[inline]
    fn buffer(&self, id: u16) -> *mut u8 {
        self.buffers.wrapping_add(usize::from(id) * self.size)
    }

    #[inline]
    fn provide(&mut self, id: u16) {
        let entries = self.memory.start.cast::<BufRingEntry>();
        // SAFETY: the index is masked into the ring, and the kernel stops reading at the tail.
        let entry = unsafe { &mut *entries.add(usize::from(self.tail & (self.count - 1))) };
        entry.set_addr(self.buffer(id) as u64);
        entry.set_len(self.size as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the tail is an aligned field of the first entry, which only we write.
        let tail = unsafe { AtomicU16::from_ptr(BufRingEntry::tail(entries).cast_mut()) };
        tail.store(self.tail, Ordering::Release);
    }
}
