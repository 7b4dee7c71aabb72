//! Buffers, kept per thread so that an idle connection holds as little as its model allows.

use std::cell::Cell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem;
use std::ops::Deref;
use std::os::fd::AsFd;
use std::task::{Context, Poll};

use ioduel_common::protocol::Output;
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags};

use crate::spares::Spares;

/// The most that a connection asks of one read while its requests are small. A model that lends
/// a buffer to the kernel holds this much for every idle connection.
pub(crate) const SMALL_READ: usize = 2 * 1024;
/// The most that a connection asks of one read after a small read has filled its buffer.
pub(crate) const LARGE_READ: usize = 64 * 1024;

/// How many unused buffers of each kind a thread keeps.
const MOST_SPARE: usize = 1024;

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
pub type SendBuffer = Box<Output>;

thread_local! {
    static SPARE: Spares<SendBuffer, MOST_SPARE> = const { Spares::new() };
    static SPARE_READ_BUFFERS: Spares<Vec<u8>, MOST_SPARE> = const { Spares::new() };
    /// The one buffer of [`read_when_ready`]. It is empty until its first use, and while it is lent.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// An empty send buffer.
#[inline]
pub(crate) fn take() -> SendBuffer {
    SPARE.with(Spares::take).unwrap_or_default()
}

#[inline]
pub(crate) fn give_back(mut out: SendBuffer) {
    out.clear();
    SPARE.with(|spares| spares.give_back(out));
}

/// The bytes of one read. Dropping it keeps their buffer for the thread's next read.
pub struct Received {
    buffer: Vec<u8>,
    /// If the buffer is the thread's scratch buffer, how much of it the read has filled.
    scratch_count: Option<usize>,
}

/// One read of up to `most` bytes, for a runtime that reads only when a socket is ready.
/// `poll_read` is given the thread's one read buffer, so a connection that waits holds none.
#[inline]
pub fn read_when_ready(
    most: usize,
    mut poll_read: impl FnMut(&mut Context<'_>, &mut [u8]) -> Poll<io::Result<usize>>,
) -> impl Future<Output = io::Result<Received>> {
    poll_fn(move |context| {
        let mut received = Received {
            buffer: SCRATCH.take(),
            scratch_count: Some(0),
        };
        if received.buffer.is_empty() {
            received.buffer = vec![0; LARGE_READ];
        }
        poll_read(context, &mut received.buffer[..most]).map_ok(|count| {
            received.scratch_count = Some(count);
            received
        })
    })
}

/// An empty buffer with room for exactly `most` bytes, for a runtime that lends its buffer to the
/// kernel while it waits. Once filled, it converts into [`Received`].
#[inline]
pub fn read_buffer(most: usize) -> Vec<u8> {
    let mut buffer = SPARE_READ_BUFFERS.with(Spares::take).unwrap_or_default();
    prepare_for_read(&mut buffer, most);
    buffer
}

/// Empties `buffer`, and gives it room for exactly `most` bytes.
#[inline]
pub(crate) fn prepare_for_read(buffer: &mut Vec<u8>, most: usize) {
    buffer.clear();
    if buffer.capacity() != most {
        *buffer = Vec::with_capacity(most);
    }
}

impl From<Vec<u8>> for Received {
    #[inline]
    fn from(buffer: Vec<u8>) -> Self {
        let scratch_count = None;
        Self {
            buffer,
            scratch_count,
        }
    }
}

impl Deref for Received {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[..self.scratch_count.unwrap_or(self.buffer.len())]
    }
}

impl Drop for Received {
    #[inline]
    fn drop(&mut self) {
        let buffer = mem::take(&mut self.buffer);
        match self.scratch_count {
            Some(_) => SCRATCH.set(buffer),
            None => SPARE_READ_BUFFERS.with(|spares| spares.give_back(buffer)),
        }
    }
}

/// One system call that sends as much of `out` as the socket takes.
#[inline(always)]
pub(crate) fn send(socket: impl AsFd, out: &SendBuffer, flags: SendFlags) -> Result<usize, Errno> {
    let flags = flags | SendFlags::NOSIGNAL;
    match out.slices() {
        [only, []] => rustix::net::send(socket, only, flags),
        both => {
            let no_control = &mut SendAncillaryBuffer::default();
            rustix::net::sendmsg(socket, &both.map(IoSlice::new), no_control, flags)
        }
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
