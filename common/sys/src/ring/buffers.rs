//! Provided buffers: the kernel picks one when bytes arrive, so an idle socket holds none.

use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::{io, ptr, slice};

use io_uring::cqueue;
use io_uring::types::BufRingEntry;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// Page-aligned memory shared with the kernel: a ring of descriptors, then the buffers.
pub(super) struct BufferRing {
    start: *mut u8,
    length: usize,
    buffers: *mut u8,
    count: u16,
    size: usize,
    tail: Cell<u16>,
}

impl BufferRing {
    pub fn new(count: u16, size: usize) -> io::Result<BufferRing> {
        if !count.is_power_of_two() || u32::try_from(size).is_err() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let descriptors = (usize::from(count) * size_of::<BufRingEntry>())
            .next_multiple_of(rustix::param::page_size());
        let length = descriptors + usize::from(count) * size;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a fresh mapping at an address of the kernel's choosing aliases nothing.
        let start = unsafe { mmap_anonymous(ptr::null_mut(), length, access, MapFlags::PRIVATE) }?;
        let start = start.cast::<u8>();
        let this = BufferRing {
            start,
            length,
            buffers: start.wrapping_add(descriptors),
            count,
            size,
            tail: Cell::new(0),
        };
        (0..count).for_each(|id| this.provide(id));
        Ok(this)
    }

    pub fn address(&self) -> u64 {
        self.start as u64
    }

    /// The buffer that a completion carries, if any.
    ///
    /// # Safety
    /// The completion is from the ring that these buffers are registered with, and is taken once.
    #[inline]
    pub unsafe fn take(self: &Rc<Self>, completion: &cqueue::Entry) -> Option<FilledBuffer> {
        let id = cqueue::buffer_select(completion.flags())?;
        let length = completion.result().max(0) as u32;
        assert!(id < self.count && length as usize <= self.size);
        let buffers = Rc::clone(self);
        Some(FilledBuffer {
            buffers,
            id,
            length,
        })
    }

    #[inline]
    fn buffer(&self, id: u16) -> *mut u8 {
        self.buffers.wrapping_add(usize::from(id) * self.size)
    }

    #[inline]
    fn provide(&self, id: u16) {
        let (entries, tail) = (self.start.cast::<BufRingEntry>(), self.tail.get());
        // SAFETY: the index is masked into the ring, and the kernel stops reading at the tail.
        let entry = unsafe { &mut *entries.add(usize::from(tail & (self.count - 1))) };
        entry.set_addr(self.buffer(id) as u64);
        entry.set_len(self.size as u32);
        entry.set_bid(id);
        self.tail.set(tail.wrapping_add(1));
        // SAFETY: the tail is an aligned field of the first entry, which only we write.
        let shared = unsafe { AtomicU16::from_ptr(BufRingEntry::tail(entries).cast_mut()) };
        shared.store(self.tail.get(), Ordering::Release);
    }
}

impl Drop for BufferRing {
    fn drop(&mut self) {
        // SAFETY: no buffer is lent, and the ring lets go only once the kernel has.
        let _ = unsafe { munmap(self.start.cast(), self.length) };
    }
}

/// The bytes that a receive left in a provided buffer. Dropping it gives the buffer back.
pub struct FilledBuffer {
    buffers: Rc<BufferRing>,
    id: u16,
    length: u32,
}

impl Deref for FilledBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the range lies in one buffer, which is ours until it is provided again.
        unsafe { slice::from_raw_parts(self.buffers.buffer(self.id), self.length as usize) }
    }
}

impl Drop for FilledBuffer {
    #[inline]
    fn drop(&mut self) {
        self.buffers.provide(self.id);
    }
}
