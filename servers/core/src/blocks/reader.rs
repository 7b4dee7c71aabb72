//! The task that reads blocks of the data file.

use std::task::Waker;

use super::BlockReads;
use super::batch::Block;
use crate::op::{BackgroundTask, Done, HeldFile, Op};
use crate::wake::Waiter;

/// Reads one block at a time. It never ends, so a client that leaves cannot take a buffer away from
/// the kernel.
pub(super) struct Reader {
    reads: &'static BlockReads,
    /// The file, until the loop has been given it.
    file: Option<HeldFile>,
    waiter: Waiter,
    block: Option<Block>,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The queue lists it as idle, and will notify it.
    Idle,
    Ready,
    Reading,
}

impl Reader {
    pub fn new(reads: &'static BlockReads, waiter: Waiter) -> Self {
        Self {
            reads,
            file: Some(HeldFile::Data(&reads.data.file)),
            waiter,
            block: None,
            phase: Phase::Ready,
        }
    }
}

impl BackgroundTask for Reader {
    fn poll_op(&mut self, waker: &Waker) -> Option<Op> {
        if self.file.is_some() {
            return Some(Op::HoldFile(self.file.take()));
        }
        if self.waiter.poll(waker) {
            self.phase = Phase::Ready;
        }
        while self.phase == Phase::Ready {
            if let Some(block) = self.block.as_ref().filter(|block| block.is_wanted()) {
                let (offset, length) = block.rest();
                self.phase = Phase::Reading;
                let is_direct = self.reads.data.is_direct;
                return Some(Op::ReadAt {
                    offset,
                    length,
                    is_direct,
                });
            }
            self.block = self
                .reads
                .exchange(self.block.take(), self.waiter.notifier());
            if self.block.is_none() {
                self.phase = Phase::Idle;
            }
        }
        None
    }

    fn complete(&mut self, done: Done<'_>) {
        let (Done::Read(bytes), Some(block)) = (done, &mut self.block) else {
            unreachable!("a reader only reads")
        };
        block.take(bytes, self.reads.data);
        self.phase = Phase::Ready;
    }
}
