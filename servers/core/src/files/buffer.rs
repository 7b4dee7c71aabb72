//! The buffers that files are read into.

use std::fs::File;
use std::ops::{Deref, Range};
use std::os::fd::AsRawFd;
use std::{io, mem};

use crate::spares::Spares;

/// `O_DIRECT` wants a buffer to start at a multiple of the disk's block size, which is at most this.
const ALIGNMENT: usize = 4096;
/// How many unused buffers a thread keeps, and the largest. No limit on memory counts them.
const MOST_SPARE: usize = 256;
const LARGEST_SPARE: usize = 2 * ALIGNMENT;

thread_local! {
    static SPARE: Spares<Vec<u8>, MOST_SPARE> = const { Spares::new() };
}

/// Room for one read of a file, aligned as `O_DIRECT` needs it. It dereferences to the bytes that
/// were read. Dropping a small one keeps its memory for the thread's next read.
pub struct FileBuffer {
    /// Padding up to the first aligned address, and then the bytes that were read.
    bytes: Vec<u8>,
    length: usize,
}

impl FileBuffer {
    pub(crate) fn new(length: usize) -> Self {
        let mut bytes = SPARE.with(Spares::take).unwrap_or_default();
        if bytes.capacity() < length + ALIGNMENT {
            bytes = Vec::with_capacity(length + ALIGNMENT);
        }
        bytes.resize(padding(&bytes), 0);
        Self { bytes, length }
    }

    /// The most bytes that are to be read.
    pub fn length(&self) -> usize {
        self.length
    }

    /// For a runtime that reads into a slice of a `Vec`: the vector, and the range of it to read
    /// into. Once filled, the vector converts back.
    pub fn into_vec(mut self) -> (Vec<u8>, Range<usize>) {
        let start = self.bytes.len();
        (mem::take(&mut self.bytes), start..start + self.length)
    }

    /// Fills it with one blocking read.
    pub fn read(mut self, file: &File, offset: u64) -> io::Result<Self> {
        let room = &mut self.bytes.spare_capacity_mut()[..self.length];
        let count = rustix::io::pread(file, room, offset)?.0.len();
        // SAFETY: the kernel has written this many bytes.
        unsafe { self.set_filled(count) };
        Ok(self)
    }

    /// Reads what the page cache has at `offset`, and returns whether that was anything. The file
    /// must not be open with `O_DIRECT`, since the call would then wait for the disk.
    pub(crate) fn read_if_cached(&mut self, file: &File, offset: u64) -> bool {
        let room = libc::iovec {
            iov_base: self.room().cast(),
            iov_len: self.length,
        };
        // SAFETY: the vector has this much spare capacity.
        let count =
            unsafe { libc::preadv2(file.as_raw_fd(), &room, 1, offset as _, libc::RWF_NOWAIT) };
        // SAFETY: the kernel has written this many bytes.
        unsafe { self.set_filled(count.max(0) as usize) };
        // Linux 5.9 and 5.10 can return 0 before the end of the file.
        count > 0
    }

    /// The address that the kernel is to write to.
    pub(crate) fn room(&mut self) -> *mut u8 {
        self.bytes.spare_capacity_mut().as_mut_ptr().cast()
    }

    /// # Safety
    /// `count` bytes, and at most [`Self::length`], have been written at [`Self::room`].
    pub(crate) unsafe fn set_filled(&mut self, count: usize) {
        // SAFETY: the padding is initialised, and the caller vouches for what follows it.
        unsafe { self.bytes.set_len(self.bytes.len() + count) };
    }
}

fn padding(bytes: &[u8]) -> usize {
    bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT
}

impl From<Vec<u8>> for FileBuffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, length: 0 }
    }
}

impl Deref for FileBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[padding(&self.bytes)..]
    }
}

impl Drop for FileBuffer {
    fn drop(&mut self) {
        if (1..=LARGEST_SPARE).contains(&self.bytes.capacity()) {
            SPARE.with(|spares| spares.give_back(mem::take(&mut self.bytes)));
        }
    }
}
