//! Buffers, kept per thread so that an idle connection holds as little as its model allows.

use std::cell::RefCell;

use ioduel_common::protocol::Output;

/// The most that a connection asks of one read while its requests are small. A model that lends
/// a buffer to the kernel holds this much for every idle connection.
pub(crate) const SMALL_READ: usize = 2 * 1024;
/// The most that it asks once a read has been filled.
pub(crate) const LARGE_READ: usize = 64 * 1024;

/// Reads stay large until this many in a row were small, so that a steady load has one size.
const SMALL_READS_TO_SHRINK: u8 = 16;

/// How much a connection asks of its next read.
#[derive(Default)]
pub(crate) struct ReadSize {
    large_reads_left: u8,
}

impl ReadSize {
    #[inline(always)]
    pub fn most(&self) -> usize {
        if self.large_reads_left > 0 {
            LARGE_READ
        } else {
            SMALL_READ
        }
    }

    #[inline(always)]
    pub fn note(&mut self, received: usize) {
        self.large_reads_left = if received >= SMALL_READ {
            SMALL_READS_TO_SHRINK
        } else {
            self.large_reads_left.saturating_sub(1)
        };
    }
}

/// Bytes to send. Boxed, so that it moves cheaply and its bytes stay put while the kernel has them.
pub type Out = Box<Output>;

thread_local! {
    static SPARE: RefCell<Vec<Out>> = const { RefCell::new(Vec::new()) };
    static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; LARGE_READ]);
}

/// The output that was used last, and so is the likeliest to be in cache.
#[inline]
pub(crate) fn take() -> Out {
    SPARE.with_borrow_mut(Vec::pop).unwrap_or_default()
}

#[inline]
pub(crate) fn give_back(mut out: Out) {
    out.clear();
    SPARE.with_borrow_mut(|spare| {
        if spare.len() < 1024 {
            spare.push(out);
        }
    });
}

/// Lends `most` bytes of the thread's one read buffer, for a model that reads only when a socket
/// is ready.
#[inline]
pub fn with_scratch<R>(most: usize, read: impl FnOnce(&mut [u8]) -> R) -> R {
    SCRATCH.with_borrow_mut(|scratch| read(&mut scratch[..most]))
}

/// Takes a connection's own read buffer, emptied and with room for exactly `most` bytes, for a
/// model that lends it to the kernel while it waits.
#[inline]
pub fn lend(buffer: &mut Vec<u8>, most: usize) -> Vec<u8> {
    let mut buffer = std::mem::take(buffer);
    buffer.clear();
    if buffer.capacity() == most {
        buffer
    } else {
        Vec::with_capacity(most)
    }
}

/// A slice as a vectored write takes it.
#[inline]
pub fn iovec(slice: &[u8]) -> libc::iovec {
    libc::iovec {
        iov_base: slice.as_ptr().cast_mut().cast(),
        iov_len: slice.len(),
    }
}
