//! One bound on the memory of all request bodies that are being collected.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

/// The bytes that unfinished request bodies may still take, on all connections together.
pub struct UploadMemory(AtomicUsize);

impl UploadMemory {
    /// Allows `limit` bytes in all.
    pub const fn new(limit: usize) -> Self {
        Self(AtomicUsize::new(limit))
    }
}

/// One body's part of the [`UploadMemory`], given back when dropped.
pub(crate) struct Claim {
    memory: &'static UploadMemory,
    bytes: usize,
}

impl Claim {
    pub fn new(memory: &'static UploadMemory) -> Self {
        Self { memory, bytes: 0 }
    }

    /// Returns whether that much was left.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let take = |left: usize| left.checked_sub(bytes - self.bytes);
        let granted = self.memory.0.try_update(Relaxed, Relaxed, take).is_ok();
        if granted {
            self.bytes = bytes;
        }
        granted
    }

    /// Makes the claim last as long as `reply` does.
    pub fn attach_to(self, reply: Bytes) -> Bytes {
        struct Claimed(
            Bytes,
            #[expect(dead_code, reason = "held to be dropped")] Claim,
        );
        impl AsRef<[u8]> for Claimed {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        Bytes::from_owner(Claimed(reply, self))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.memory.0.fetch_add(self.bytes, Relaxed);
    }
}
