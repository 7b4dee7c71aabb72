//! The ring itself, and the memory that it has lent to the kernel.

use std::any::Any;
use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::rc::Rc;
use std::time::Duration;
use std::{io, mem};

use io_uring::types::{CancelBuilder, SubmitArgs, Timespec};
use io_uring::{Builder, EnterFlags, IoUring, Parameters, Submitter, cqueue, opcode, squeue};
use slab::Slab;

use super::buffers::{BufferRing, FilledBuffer};

/// The group that a receive names to get one of the ring's provided buffers.
pub const BUFFER_GROUP: u16 = 0;

// The low two bits of `user_data` say what the rest is.
/// `user_data` holds the position of an immediate operation among those that are unsettled.
const IMMEDIATE: u64 = 0;
/// `user_data` holds the caller's tag.
const TAG: u64 = 1;
/// `user_data` holds the key of the operation's tag and memory in the ring's slab.
const HELD_KEY: u64 = 2;
/// The timeout that bounds a wait before Linux 5.11.
const WAIT_TIMEOUT: u64 = 3;

/// Identifies an operation in flight by its `user_data`, so that it can be cancelled.
#[derive(Clone, Copy, PartialEq)]
pub struct OperationId(NonZeroU64);

impl OperationId {
    /// The id of the operation that [`Ring::push`] queued with this tag.
    #[inline]
    pub fn of_tag(tag: u64) -> Self {
        Self::new(tag, TAG)
    }

    #[inline]
    fn new(value: u64, kind: u64) -> Self {
        Self(NonZeroU64::new(value << 2 | kind).expect("no kind is zero"))
    }

    /// The operation that cancels this one. It points to no memory.
    pub fn cancellation(self) -> squeue::Entry {
        opcode::AsyncCancel::new(self.0.get()).build()
    }
}

/// The outcome of an operation: its completion queue entry, with any memory that comes back.
pub struct Completion<M> {
    /// The tag that the operation was queued with, less its top two bits.
    pub tag: u64,
    /// A count or a descriptor, or a negated `errno`.
    pub result: i32,
    /// The completion's flags, which the functions of [`cqueue`] read.
    pub flags: u32,
    /// The provided buffer that a receive took.
    pub filled: Option<FilledBuffer>,
    /// What [`Ring::push_holding`] was given, with the operation's last completion.
    pub memory: Option<M>,
}

/// An operation that was queued with [`Ring::push_immediate`].
pub struct Immediate<M> {
    /// The tag that it was queued with.
    pub tag: u64,
    /// Its result on success, until a completion says otherwise.
    pub result: i32,
    /// The memory that it points to.
    pub memory: M,
}

/// A completion's result as a count.
#[inline]
pub fn count(result: i32) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
}

impl<M> Completion<M> {
    /// The result as a count.
    #[inline]
    pub fn count(&self) -> io::Result<usize> {
        count(self.result)
    }

    /// Whether a multishot operation goes on. Even a success can end it.
    #[inline]
    pub fn has_more(&self) -> bool {
        cqueue::more(self.flags)
    }
}

/// A ring that never loses a submission, and owns all the memory that the kernel may touch:
/// an `M` for each operation that has one, the provided buffers, and what it was asked to keep.
///
/// When dropped it cancels what is in flight. Where it cannot, it leaks that memory.
pub struct Ring<M = ()> {
    /// Borrows `ring`, so it comes first. The registered descriptor lives in this one value.
    submitter: Submitter<'static>,
    ring: Rc<IoUring>,
    registered: bool,
    wait_flags: EnterFlags,
    /// Completions moved aside so that the kernel would take more submissions.
    reaped: VecDeque<cqueue::Entry>,
    /// How many of the oldest immediate operations are known to be over.
    settled: usize,
    /// Whether the completion of an unsettled one has been taken, and so cannot end a wait.
    has_unsettled_failure: bool,
    lent: InFlightMemory<M>,
}

/// All the memory that the kernel may be using.
struct InFlightMemory<M> {
    /// Each operation's tag and memory.
    held: Slab<(u64, M)>,
    immediate: VecDeque<Immediate<M>>,
    buffers: Option<Rc<BufferRing>>,
    kept: Vec<Box<dyn Any>>,
    wait_timeout: Box<Timespec>,
}

impl<M> Default for InFlightMemory<M> {
    fn default() -> Self {
        Self {
            held: Slab::new(),
            immediate: VecDeque::new(),
            buffers: None,
            kept: Vec::new(),
            wait_timeout: Box::default(),
        }
    }
}

impl<M> Ring<M> {
    /// Builds the ring. Call it on the thread that will use it.
    pub fn new(builder: &Builder, entries: u32) -> io::Result<Self> {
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
            reaped: VecDeque::new(),
            settled: 0,
            has_unsettled_failure: false,
            lent: InFlightMemory::default(),
        })
    }

    /// Whether the kernel let the ring's own descriptor be registered (Linux 5.18).
    pub fn is_registered(&self) -> bool {
        self.registered
    }

    /// The submitter, with which files and the like are registered.
    pub fn submitter(&self) -> &Submitter<'_> {
        &self.submitter
    }

    /// The sizes and features that the kernel granted.
    pub fn params(&self) -> &Parameters {
        self.ring.params()
    }

    /// Registers `count` receive buffers, a power of two, of `size` bytes each (Linux 5.19).
    /// A ring has one such group.
    pub fn provide_buffers(&mut self, count: u16, size: usize) -> io::Result<()> {
        if self.lent.buffers.is_some() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let (buffers, submitter) = (BufferRing::new(count, size)?, &self.submitter);
        // SAFETY: the ring holds the mapping from here on.
        unsafe {
            submitter.register_buf_ring_with_flags(buffers.address(), count, BUFFER_GROUP, 0)
        }?;
        self.lent.buffers = Some(Rc::new(buffers));
        Ok(())
    }

    /// Holds `memory` for as long as any operation could use it.
    pub fn keep(&mut self, memory: impl Any) {
        self.lent.kept.push(Box::new(memory));
    }

    /// Queues an operation, first submitting earlier ones if the queue is full.
    ///
    /// # Safety
    /// The entry points to no memory but what [`Ring::keep`] holds.
    ///
    /// # Panics
    /// If the kernel rejects the ring itself, after which no operation could complete.
    #[inline]
    pub unsafe fn push(&mut self, entry: squeue::Entry, tag: u64) -> OperationId {
        // SAFETY: the caller vouches for the entry.
        unsafe { self.queue(entry, OperationId::of_tag(tag)) }
    }

    /// As [`Ring::push`], and holds `memory` until the operation's last completion.
    ///
    /// # Safety
    /// The entry points to nothing but heap memory that `memory` owns.
    #[inline]
    pub unsafe fn push_holding(
        &mut self,
        entry: squeue::Entry,
        tag: u64,
        memory: M,
    ) -> OperationId {
        let key = self.lent.held.insert((tag, memory));
        // SAFETY: nothing can reach the memory until `next` hands it back.
        unsafe { self.queue(entry, OperationId::new(key as u64, HELD_KEY)) }
    }

    /// Queues an operation that posts a completion only if it fails, so that its success does not
    /// end a wait. After the next [`Ring::enter`], [`Ring::next_immediate`] has its outcome.
    ///
    /// # Safety
    /// The entry points to nothing but heap memory that `operation` owns, and the kernel finishes
    /// it, in success or failure, within the system call that submits it.
    #[inline]
    pub unsafe fn push_immediate(&mut self, entry: squeue::Entry, operation: Immediate<M>) {
        let position = (self.lent.immediate.len() - self.settled) as u64;
        self.lent.immediate.push_back(operation);
        let entry = entry.flags(squeue::Flags::SKIP_SUCCESS);
        // SAFETY: nothing can reach the memory until the entry has been submitted.
        unsafe { self.queue_entry(entry.user_data(position << 2 | IMMEDIATE)) };
    }

    /// As [`Ring::push_holding`], followed by an operation that starts only if the first succeeds
    /// in full, and is otherwise cancelled. Both enter the queue at once: the kernel would end the
    /// link if a submission fell between them.
    ///
    /// # Safety
    /// `first` points to nothing but heap memory that `memory` owns, and `then` points to nothing.
    pub unsafe fn push_linked(
        &mut self,
        (first, first_tag): (squeue::Entry, u64),
        memory: M,
        (then, then_tag): (squeue::Entry, u64),
    ) {
        let key = self.lent.held.insert((first_tag, memory));
        let first = first.user_data(OperationId::new(key as u64, HELD_KEY).0.get());
        let then = then.user_data(OperationId::of_tag(then_tag).0.get());
        let pair = [first.flags(squeue::Flags::IO_LINK), then];
        // SAFETY: nothing can reach the memory until `next` hands it back.
        while unsafe { self.submissions().push_multiple(&pair) }.is_err() {
            self.make_room(pair.len()).expect("io_uring_enter failed");
        }
    }

    /// # Safety
    /// The entry points only into `self.lent`.
    #[inline]
    unsafe fn queue(&mut self, entry: squeue::Entry, operation: OperationId) -> OperationId {
        // SAFETY: the caller vouches for the entry.
        unsafe { self.queue_entry(entry.user_data(operation.0.get())) };
        operation
    }

    /// # Safety
    /// As for [`Ring::queue`].
    #[inline]
    unsafe fn queue_entry(&mut self, entry: squeue::Entry) {
        // SAFETY: what is lent outlives the operation.
        while unsafe { self.submissions().push(&entry) }.is_err() {
            self.make_room(1).expect("io_uring_enter failed");
        }
    }

    #[cold]
    fn make_room(&mut self, entries: usize) -> io::Result<()> {
        ignore_early_return(self.submitter.submit())?;
        let capacity = self.params().sq_entries() as usize;
        if self.submissions().len() + entries > capacity {
            // Older kernels take nothing while completions overflow.
            self.move_completions_aside();
            if self.params().is_setup_sqpoll() {
                ignore_early_return(self.submitter.squeue_wait())?;
            }
        }
        Ok(())
    }

    /// Submits what is queued and waits for `want` completions, in one system call.
    /// It may return early, with fewer.
    #[inline]
    pub fn enter(&mut self, want: usize, timeout: Option<Duration>) -> io::Result<()> {
        let want = if self.has_unsettled_failure { 0 } else { want };
        self.submit_and_wait(want.saturating_sub(self.reaped.len()), timeout)?;
        // Once all is submitted and no completion is held back, every failure is in the queue.
        if self.settled < self.lent.immediate.len()
            && self.submissions().is_empty()
            && !self.submissions().cq_overflow()
        {
            self.move_completions_aside();
            (self.settled, self.has_unsettled_failure) = (self.lent.immediate.len(), false);
        }
        Ok(())
    }

    #[inline]
    fn submit_and_wait(&mut self, want: usize, timeout: Option<Duration>) -> io::Result<()> {
        let timeout = timeout.filter(|_| want > 0).map(Timespec::from);
        if self.params().is_feature_ext_arg() {
            let args = match &timeout {
                Some(timeout) => SubmitArgs::new().timespec(timeout),
                None => SubmitArgs::new(),
            };
            let flags = self.wait_flags;
            return ignore_early_return(
                self.submitter
                    .submit_with_args_and_flags(want, &args, flags),
            );
        }
        if let Some(timeout) = timeout {
            *self.lent.wait_timeout = timeout;
            let entry = opcode::Timeout::new(&*self.lent.wait_timeout).count(want as u32);
            // SAFETY: the timespec is part of what is lent.
            unsafe { self.queue(entry.build(), OperationId::new(0, WAIT_TIMEOUT)) };
        }
        ignore_early_return(self.submitter.submit_and_wait(want))
    }

    /// The oldest immediate operation that is over.
    #[inline]
    pub fn next_immediate(&mut self) -> Option<Immediate<M>> {
        self.settled = self.settled.checked_sub(1)?;
        self.lent.immediate.pop_front()
    }

    /// How many completions have come and wait for [`Ring::next`].
    #[inline]
    pub fn completed(&mut self) -> usize {
        // SAFETY: `&mut self` rules out another view of the queue.
        self.reaped.len() + unsafe { self.ring.completion_shared() }.len()
    }

    /// The next completion, without a system call.
    #[inline]
    #[expect(clippy::should_implement_trait, reason = "`None` is not the end")]
    pub fn next(&mut self) -> Option<Completion<M>> {
        let entry = self.reaped.pop_front().or_else(|| self.pop())?;
        let (value, flags) = (entry.user_data() >> 2, entry.flags());
        let (tag, memory) = if entry.user_data() & 3 == TAG {
            (value, None)
        } else if cqueue::more(flags) {
            (self.lent.held[value as usize].0, None)
        } else {
            let (tag, memory) = self.lent.held.remove(value as usize);
            (tag, Some(memory))
        };
        let buffers = self.lent.buffers.as_ref();
        Some(Completion {
            tag,
            result: entry.result(),
            flags,
            // SAFETY: the entry has just left this ring's queue.
            filled: buffers.and_then(|buffers| unsafe { buffers.take(&entry) }),
            memory,
        })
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
    fn move_completions_aside(&mut self) {
        while let Some(completion) = self.pop() {
            self.reaped.push_back(completion);
        }
    }

    /// The next completion for [`Ring::next`]. That of an immediate operation is noted in passing.
    #[inline]
    fn pop(&mut self) -> Option<cqueue::Entry> {
        // SAFETY: `&mut self` rules out another view of the queue.
        unsafe { self.ring.completion_shared() }.find(|entry| match entry.user_data() & 3 {
            IMMEDIATE => {
                let position = self.settled + (entry.user_data() >> 2) as usize;
                self.lent.immediate[position].result = entry.result();
                self.has_unsettled_failure = true;
                false
            }
            kind => kind != WAIT_TIMEOUT,
        })
    }
}

impl<M> Drop for Ring<M> {
    fn drop(&mut self) {
        // Closing a ring cancels in the background, too late for the memory in use.
        let patience = Some(Timespec::new().sec(1));
        let cancelled = self
            .submitter
            .register_sync_cancel(patience, CancelBuilder::any());
        // Linux before 6.0 cannot, and a polling thread may yet submit what is queued.
        if cancelled.is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
            || self.params().is_setup_sqpoll()
        {
            mem::forget(mem::take(&mut self.lent));
        }
        if self.registered {
            // The registration would keep the ring open until the thread ends.
            let _ = self.submitter.unregister_ring_fd();
        }
    }
}

/// Ignores the errors which only say that `io_uring_enter` ended early.
#[inline]
fn ignore_early_return(result: io::Result<usize>) -> io::Result<()> {
    result
        .map(drop)
        .or_else(|error| match error.raw_os_error() {
            Some(libc::EINTR | libc::ETIME | libc::EBUSY | libc::EAGAIN) => Ok(()),
            _ => Err(error),
        })
}
