//! Bytes on their way to the peer.

use bytes::{Buf, Bytes};

/// Bodies up to this size are copied behind their head; larger ones are sent from where they lie.
pub(crate) const COPY_LIMIT: usize = 4 * 1024;

/// With this much waiting, no further request is taken until it has been sent.
const HIGH_WATER: usize = 64 * 1024;

/// Output that waits to be sent: heads and small bodies in one buffer, then at most one large body.
/// The caller owns it, so that it can move it into a write that outlives a future.
#[derive(Default)]
pub struct Output {
    buffer: Vec<u8>,
    sent: usize,
    large: Bytes,
}

impl Output {
    /// Whether all has been sent.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty() && self.large.is_empty()
    }

    /// What is left to send, in order. The first slice is empty only if both are.
    #[inline]
    pub fn slices(&self) -> [&[u8]; 2] {
        if self.buffer.is_empty() {
            [&self.large, &[]]
        } else {
            [&self.buffer[self.sent..], &self.large]
        }
    }

    /// Notes that the first `count` bytes were sent.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        let buffered = self.buffer.len() - self.sent;
        if count < buffered {
            self.sent += count;
            return;
        }
        self.buffer.clear();
        self.sent = 0;
        if count > buffered {
            self.large.advance(count - buffered);
            if self.large.is_empty() {
                self.large = Bytes::new();
            }
        }
    }

    /// Forgets what is unsent, and keeps the buffer for reuse.
    #[inline]
    pub fn clear(&mut self) {
        self.buffer.clear();
        self.sent = 0;
        if !self.large.is_empty() {
            self.large = Bytes::new();
        }
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.buffer.len() >= HIGH_WATER || !self.large.is_empty()
    }

    /// Adds bytes to be sent.
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        debug_assert!(self.large.is_empty(), "nothing may follow a large body");
        self.buffer.extend_from_slice(bytes);
    }

    /// Adds bytes that are sent from where they lie, however few. Nothing may follow them.
    #[inline]
    pub fn put_shared(&mut self, bytes: Bytes) {
        self.large = bytes;
    }

    pub(crate) fn put_body(&mut self, body: Bytes) {
        if body.len() <= COPY_LIMIT {
            self.put(&body);
        } else {
            self.large = body;
        }
    }

    #[inline(always)]
    pub(crate) fn put_fixed(&mut self, body: &'static [u8]) {
        if body.len() <= COPY_LIMIT {
            self.put(body);
        } else {
            self.large = Bytes::from_static(body);
        }
    }
}
