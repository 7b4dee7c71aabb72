//! The ring's requests. Each one's memory is put in its connection, which the loop keeps until the
//! request has completed.

use std::os::fd::{AsRawFd, RawFd};
use std::ptr::null_mut;
use std::time::Duration;

use io_uring::squeue::{Entry, Flags};
use io_uring::types::{DestinationSlot, Fd, Timespec};
use io_uring::{cqueue, opcode};

use crate::buffers::{self, Out};
use ioduel_sys::ring::{BufferRing, Ring};

/// What a completion is for: the low byte of its `user_data`, above which lies a connection's key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Op {
    Receive,
    /// Whatever the connection's [`Task`] is.
    Task,
    CancelReceive,
    Accept,
    AcceptPause,
    Sweep,
    Ignore,
}

impl Op {
    fn tag(self, key: usize) -> u64 {
        (key as u64) << 8 | self as u64
    }

    #[inline]
    pub fn of(completion: &cqueue::Entry) -> (Self, usize) {
        use Op::*;
        let data = completion.user_data();
        (
            [
                Receive,
                Task,
                CancelReceive,
                Accept,
                AcceptPause,
                Sweep,
                Ignore,
            ][data as u8 as usize],
            (data >> 8) as usize,
        )
    }
}

/// The one request, besides a receive, that a connection has in flight. Two sends could reorder.
pub(super) enum Task {
    Send(
        Out,
        #[allow(dead_code, reason = "the kernel reads it")] Option<Box<Message>>,
    ),
    Sleep(#[allow(dead_code, reason = "the kernel reads it")] Box<Timespec>),
    ReadFile(Vec<u8>),
    Shutdown,
}

pub(super) struct Message {
    header: libc::msghdr,
    slices: [libc::iovec; 2],
}

pub(super) struct Ops {
    pub ring: Ring,
    pub direct: bool,
    pub multishot: bool,
    /// For requests whose success tells us nothing.
    pub quiet: Flags,
}

impl Ops {
    #[inline]
    fn push(&mut self, entry: Entry, op: Op, key: usize) {
        // SAFETY: every caller below hands the request's memory to a connection that outlives it,
        // or uses memory that is never freed.
        unsafe { self.ring.push(&entry.user_data(op.tag(key))) };
    }

    /// A socket is a direct descriptor's index or a plain descriptor; only a flag tells them apart.
    #[inline]
    fn push_on_socket(&mut self, entry: Entry, op: Op, key: usize) {
        self.push(
            if self.direct {
                entry.flags(Flags::FIXED_FILE)
            } else {
                entry
            },
            op,
            key,
        );
    }

    pub fn accept(&mut self, listener: RawFd, repeat: bool) {
        let flags = if self.direct { 0 } else { libc::SOCK_CLOEXEC };
        let entry = if repeat && self.multishot {
            opcode::AcceptMulti::new(Fd(listener))
                .allocate_file_index(self.direct)
                .flags(flags)
                .build()
        } else {
            let slot = self.direct.then(DestinationSlot::auto_target);
            opcode::Accept::new(Fd(listener), null_mut(), null_mut())
                .file_index(slot)
                .flags(flags)
                .build()
        };
        self.push(entry, Op::Accept, 0);
    }

    pub fn timer(&mut self, op: Op, period: &'static Timespec) {
        self.push(opcode::Timeout::new(period).build(), op, 0);
    }

    /// Receives into one of the ring's buffers: once, or until it is cancelled.
    pub fn receive(&mut self, key: usize, socket: RawFd, repeat: bool) {
        let entry = if repeat && self.multishot {
            opcode::RecvMulti::new(Fd(socket), BufferRing::GROUP).build()
        } else {
            opcode::Recv::new(Fd(socket), null_mut(), 0)
                .buf_group(BufferRing::GROUP)
                .build()
                .flags(Flags::BUFFER_SELECT)
        };
        self.push_on_socket(entry, Op::Receive, key);
    }

    /// Receives into the spare room of a connection's own, empty buffer.
    pub fn receive_into(&mut self, key: usize, socket: RawFd, buffer: &mut Vec<u8>) {
        self.push_on_socket(
            opcode::Recv::new(Fd(socket), buffer.as_mut_ptr(), buffer.capacity() as u32).build(),
            Op::Receive,
            key,
        );
    }

    #[inline]
    #[must_use]
    pub fn send(&mut self, key: usize, socket: RawFd, out: Out) -> Task {
        if let [only, []] = out.slices() {
            let entry = opcode::Send::new(Fd(socket), only.as_ptr(), only.len() as u32)
                .flags(libc::MSG_NOSIGNAL);
            self.push_on_socket(entry.build(), Op::Task, key);
            return Task::Send(out, None);
        }
        // SAFETY: all zeroes is a message with no address, data or control.
        let header = unsafe { std::mem::zeroed() };
        let mut message = Box::new(Message {
            header,
            slices: out.slices().map(buffers::iovec),
        });
        (message.header.msg_iov, message.header.msg_iovlen) = (message.slices.as_mut_ptr(), 2);
        let entry =
            opcode::SendMsg::new(Fd(socket), &message.header).flags(libc::MSG_NOSIGNAL as u32);
        self.push_on_socket(entry.build(), Op::Task, key);
        Task::Send(out, Some(message))
    }

    #[must_use]
    pub fn sleep(&mut self, key: usize, duration: Duration) -> Task {
        let timespec = Box::new(Timespec::from(duration));
        self.push(opcode::Timeout::new(&*timespec).build(), Op::Task, key);
        Task::Sleep(timespec)
    }

    #[must_use]
    pub fn read_file(
        &mut self,
        key: usize,
        file: &std::fs::File,
        offset: u64,
        length: usize,
    ) -> Task {
        let mut chunk = Vec::with_capacity(length);
        self.push(
            opcode::Read::new(Fd(file.as_raw_fd()), chunk.as_mut_ptr(), length as u32)
                .offset(offset)
                .build(),
            Op::Task,
            key,
        );
        Task::ReadFile(chunk)
    }

    #[must_use]
    pub fn shutdown(&mut self, key: usize, socket: RawFd) -> Task {
        self.push_on_socket(
            opcode::Shutdown::new(Fd(socket), libc::SHUT_WR).build(),
            Op::Task,
            key,
        );
        Task::Shutdown
    }

    pub fn cancel(&mut self, op: Op, key: usize) {
        let report = if op == Op::Receive {
            Op::CancelReceive
        } else {
            Op::Ignore
        };
        self.push(
            opcode::AsyncCancel::new(op.tag(key))
                .build()
                .flags(self.quiet),
            report,
            key,
        );
    }

    pub fn close(&mut self, socket: RawFd) {
        let entry = if self.direct {
            opcode::Close::new(io_uring::types::Fixed(socket as u32))
        } else {
            opcode::Close::new(Fd(socket))
        };
        self.push(entry.build().flags(self.quiet), Op::Ignore, 0);
    }
}

/// The bytes that a finished read left in `buffer`; none if it failed.
pub(super) fn filled<'a>(buffer: &'a mut Vec<u8>, completion: &cqueue::Entry) -> &'a [u8] {
    let count = usize::try_from(completion.result())
        .unwrap_or(0)
        .min(buffer.capacity());
    // SAFETY: the kernel has written this many bytes, and is done with the buffer.
    unsafe { buffer.set_len(count) };
    buffer
}
