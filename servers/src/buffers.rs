//! Buffers, kept per thread so that an idle connection holds as little as its model allows.

use std::cell::RefCell;

use ioduel_common::Output;

/// The most that one read takes.
pub(crate) const READ_SIZE: usize = 64 * 1024;

/// Boxed, so that it moves cheaply and its bytes stay put while the kernel has them.
pub(crate) type Out = Box<Output>;

thread_local! {
    static SPARE: RefCell<Vec<Out>> = const { RefCell::new(Vec::new()) };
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

/// Readies the buffer that a connection lends to the kernel for a read. It is small until a read
/// fills it, since an idle connection holds it too.
#[inline]
pub(crate) fn for_next_read(mut buffer: Vec<u8>) -> Vec<u8> {
    const SMALL: usize = 2048;
    let wanted = if buffer.len() < SMALL {
        SMALL
    } else {
        READ_SIZE
    };
    buffer.clear();
    if buffer.capacity() == wanted {
        buffer
    } else {
        Vec::with_capacity(wanted)
    }
}

pub(crate) fn iovec(slice: &[u8]) -> libc::iovec {
    libc::iovec {
        iov_base: slice.as_ptr().cast_mut().cast(),
        iov_len: slice.len(),
    }
}
