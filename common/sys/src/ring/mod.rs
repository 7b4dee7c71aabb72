//! One thread's io_uring, as the `uring` server and the load generator both drive it.

mod buffers;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use io_uring::types::{CancelBuilder, SubmitArgs, Timespec};
use io_uring::{Builder, EnterFlags, IoUring, Parameters, Submitter, cqueue, opcode, squeue};

pub use buffers::BufferRing;

/// The `user_data` of the timeout that bounds a wait before Linux 5.11.
const WAIT_TIMEOUT: u64 = u64::MAX;

/// A ring that never loses a submission, and cancels what is in flight when dropped.
///
/// Declare it before the memory that its operations borrow, so that it drops first.
/// The `user_data` value `u64::MAX` is reserved.
pub struct Ring {
    /// Borrows `ring`, so it comes first. The registered descriptor lives in this one value.
    submitter: Submitter<'static>,
    ring: Rc<IoUring>,
    registered: bool,
    wait_flags: EnterFlags,
    wait_timeout: Box<Timespec>,
    /// Completions moved aside so that the kernel would take more submissions.
    reaped: VecDeque<cqueue::Entry>,
    /// Provided buffers, which the kernel may write for as long as the ring lives.
    provided: RefCell<Vec<Rc<buffers::Mapping>>>,
}

impl Ring {
    /// Builds the ring. Call it on the thread that will use it.
    pub fn new(builder: &Builder, entries: u32) -> io::Result<Ring> {
        let ring = Rc::new(builder.build(entries)?);
        // SAFETY: the ring sits on the heap, is never borrowed mutably, and outlives the
        // submitter, which is dropped first and only lent out for the life of `self`.
        let mut submitter = unsafe { &*Rc::as_ptr(&ring) }.submitter();
        let registered = submitter.register_ring_fd().is_ok();
        let mut wait_flags = EnterFlags::empty();
        wait_flags.set(EnterFlags::NO_IOWAIT, ring.params().is_feature_no_iowait());
        Ok(Ring {
            submitter,
            ring,
            registered,
            wait_flags,
            wait_timeout: Box::default(),
            reaped: VecDeque::new(),
            provided: RefCell::default(),
        })
    }

    /// Whether the kernel let the ring's own descriptor be registered (Linux 5.18).
    pub fn is_registered(&self) -> bool {
        self.registered
    }

    pub fn submitter(&self) -> &Submitter<'_> {
        &self.submitter
    }

    pub fn params(&self) -> &Parameters {
        self.ring.params()
    }

    /// Queues an operation, first submitting earlier ones if the queue is full.
    ///
    /// # Safety
    /// What the entry points to must stay valid until its last completion, or until
    /// this ring is dropped.
    ///
    /// # Panics
    /// If the kernel rejects the ring itself, after which no operation could complete.
    #[inline]
    pub unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: the caller vouches for the entry.
        while unsafe { self.submissions().push(entry) }.is_err() {
            self.make_room().expect("io_uring_enter failed");
        }
    }

    #[cold]
    fn make_room(&mut self) -> io::Result<()> {
        forgive(self.submitter.submit())?;
        if self.submissions().is_full() {
            // Older kernels take nothing while completions overflow.
            while let Some(completion) = self.pop() {
                self.reaped.push_back(completion);
            }
            if self.params().is_setup_sqpoll() {
                forgive(self.submitter.squeue_wait())?;
            }
        }
        Ok(())
    }

    /// Submits what is queued and waits for `want` completions, in one system call.
    /// It may return early, with fewer.
    #[inline]
    pub fn enter(&mut self, want: usize, timeout: Option<Duration>) -> io::Result<()> {
        let want = want.saturating_sub(self.reaped.len());
        let timeout = timeout.filter(|_| want > 0).map(Timespec::from);
        if self.params().is_feature_ext_arg() {
            let args = match &timeout {
                Some(timeout) => SubmitArgs::new().timespec(timeout),
                None => SubmitArgs::new(),
            };
            let flags = self.wait_flags;
            return forgive(
                self.submitter
                    .submit_with_args_and_flags(want, &args, flags),
            );
        }
        if let Some(timeout) = timeout {
            *self.wait_timeout = timeout;
            let entry = opcode::Timeout::new(&*self.wait_timeout).count(want as u32);
            // SAFETY: the timespec is boxed, and lives as long as the ring.
            unsafe { self.push(&entry.build().user_data(WAIT_TIMEOUT)) };
        }
        forgive(self.submitter.submit_and_wait(want))
    }

    /// The next completion, without a system call.
    #[inline]
    #[expect(clippy::should_implement_trait, reason = "`None` is not the end")]
    pub fn next(&mut self) -> Option<cqueue::Entry> {
        self.reaped.pop_front().or_else(|| self.pop())
    }

    /// Whether `enter` or `next` has anything to do. Deferred completions show only on a
    /// ring built with `setup_taskrun_flag`.
    #[inline]
    pub fn has_work(&self) -> bool {
        // SAFETY: the ring is confined to this thread, and no view outlives a method.
        let (submissions, completions) =
            unsafe { (self.ring.submission_shared(), self.ring.completion_shared()) };
        !(submissions.is_empty() && completions.is_empty() && self.reaped.is_empty())
            || submissions.taskrun()
            || submissions.cq_overflow()
    }

    #[inline]
    fn submissions(&mut self) -> squeue::SubmissionQueue<'_> {
        // SAFETY: `&mut self` rules out another view of the queue.
        unsafe { self.ring.submission_shared() }
    }

    #[inline]
    fn pop(&mut self) -> Option<cqueue::Entry> {
        // SAFETY: `&mut self` rules out another view of the queue.
        unsafe { self.ring.completion_shared() }.find(|entry| entry.user_data() != WAIT_TIMEOUT)
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // Closing a ring cancels in the background, too late for the memory in use.
        let patience = Some(Timespec::new().sec(1));
        let cancelled = self
            .submitter
            .register_sync_cancel(patience, CancelBuilder::any());
        if cancelled.is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
            std::mem::forget(self.provided.take());
        }
        if self.registered {
            // The registration would keep the ring open until the thread ends.
            let _ = self.submitter.unregister_ring_fd();
        }
    }
}

/// These errors only say that the call ended early.
#[inline]
fn forgive(result: io::Result<usize>) -> io::Result<()> {
    result
        .map(drop)
        .or_else(|error| match error.raw_os_error() {
            Some(libc::EINTR | libc::ETIME | libc::EBUSY | libc::EAGAIN) => Ok(()),
            _ => Err(error),
        })
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;

    use io_uring::types::Fd;

    use super::*;

    fn ring(builder: &Builder) -> Option<Ring> {
        Ring::new(builder, 4)
            .inspect_err(|error| eprintln!("left out: io_uring is unavailable: {error}"))
            .ok()
    }

    fn wait(ring: &mut Ring) -> cqueue::Entry {
        loop {
            match ring.next() {
                Some(completion) => return completion,
                None => ring.enter(1, None).unwrap(),
            }
        }
    }

    #[test]
    fn a_full_queue_loses_nothing() {
        for builder in [&IoUring::builder(), IoUring::builder().setup_sqpoll(10)] {
            let Some(mut ring) = ring(builder) else {
                return;
            };
            for id in 0..100 {
                // SAFETY: a no-op points to nothing.
                unsafe { ring.push(&opcode::Nop::new().build().user_data(id)) };
            }
            assert!((0..100).map(|_| wait(&mut ring).user_data()).eq(0..100));
        }
    }

    #[test]
    fn buffers_come_back_after_use() {
        let Some(mut ring) = ring(&IoUring::builder()) else {
            return;
        };
        let Ok(mut buffers) = BufferRing::new(&ring, 2, 16) else {
            return;
        };
        let (mut writer, reader) = UnixStream::pair().unwrap();
        let receive = opcode::Recv::new(Fd(reader.as_raw_fd()), std::ptr::null_mut(), 0)
            .buf_group(BufferRing::GROUP)
            .build()
            .flags(squeue::Flags::BUFFER_SELECT);
        for byte in 0..10 {
            writer.write_all(&[byte; 3]).unwrap();
            // SAFETY: the receive takes a provided buffer.
            unsafe { ring.push(&receive) };
            let completion = wait(&mut ring);
            assert_eq!(buffers.consume(&completion, <[u8]>::to_vec), [byte; 3]);
        }
    }
}
