//! The task that writes a log's commits.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use bytes::Buf;

use super::queue::{Commit, Queue};
use crate::files::write_at;
use crate::op::{BackgroundTask, Done, FileWrite, HeldFile, Op};
use crate::wake::Waiter;

/// Makes one commit at a time, on a descriptor of its own. It never ends.
pub(super) struct Writer {
    queue: Arc<Queue>,
    /// The file, until the loop has been given it. With `writes=inline` it stays here.
    file: Option<File>,
    waiter: Waiter,
    phase: Phase,
    /// The queue has woken or spawned it for a record, and it has yet to ask for that.
    is_summoned: bool,
    commit: Option<Commit>,
}

/// Where a log's writer is in its cycle of waiting, gathering records and writing them.
#[derive(Clone, Copy)]
enum Phase {
    Idle,
    /// Records wait. The connections that are ready go first, so that theirs can join the group.
    Gathering,
    /// It is about to write a new commit, or the rest of one whose write was short.
    Ready,
    Writing,
}

impl Writer {
    pub fn new(queue: Arc<Queue>, file: File, waiter: Waiter) -> Self {
        Self {
            queue,
            file: Some(file),
            waiter,
            phase: Phase::Ready,
            is_summoned: true,
            commit: None,
        }
    }

    /// Returns the write for the loop to execute, unless there is none or it was made inline.
    fn write(&mut self) -> Option<Op> {
        if self.commit.is_none() {
            let was_summoned = mem::take(&mut self.is_summoned);
            self.commit = self.queue.begin(self.waiter.notifier(), was_summoned);
        }
        match (&self.commit, &self.file) {
            (None, _) => self.phase = Phase::Idle,
            (Some(commit), Some(file)) => {
                let FileWrite {
                    bytes,
                    offset,
                    sync,
                } = &commit.write;
                self.written(write_at(file, bytes, *offset, *sync));
            }
            (Some(commit), None) => {
                self.phase = Phase::Writing;
                return Some(Op::WriteAt(Box::new(commit.write.clone())));
            }
        }
        None
    }

    fn written(&mut self, count: io::Result<usize>) {
        let mut commit = self.commit.take().expect("a commit was being written");
        self.phase = Phase::Ready;
        let outcome = match count {
            Ok(count) if count >= commit.write.bytes.len() => Ok(()),
            Ok(0) => Err(ErrorKind::WriteZero.into()),
            Ok(count) => {
                commit.write.bytes.advance(count);
                commit.write.offset += count as u64;
                self.commit = Some(commit);
                return;
            }
            Err(error) => Err(error),
        };
        if self.queue.finish(commit, outcome) {
            self.phase = Phase::Gathering;
        }
    }
}

impl BackgroundTask for Writer {
    fn poll_op(&mut self, waker: &Waker) -> Option<Op> {
        let policy = self.queue.policy;
        if let Some(file) = self.file.take_if(|_| !policy.is_inline) {
            return Some(Op::HoldFile(Some(HeldFile::Own(file))));
        }
        loop {
            match self.phase {
                Phase::Idle if self.waiter.poll(waker) => {
                    (self.phase, self.is_summoned) = (Phase::Gathering, true);
                }
                Phase::Idle | Phase::Writing => return None,
                Phase::Gathering => {
                    self.phase = Phase::Ready;
                    if policy.is_grouped {
                        return Some(Op::Yield);
                    }
                }
                Phase::Ready => {
                    if let Some(write) = self.write() {
                        return Some(write);
                    }
                }
            }
        }
    }

    fn complete(&mut self, done: Done<'_>) {
        let Done::Written(count) = done else {
            unreachable!("a writer only writes")
        };
        self.written(count);
    }
}
