//! The ring's requests, as safe calls. Each takes the memory that it needs by value, and its
//! completion gives it back.

mod completions;

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::null_mut;
use std::time::Duration;

use io_uring::opcode;
use io_uring::squeue::{Entry, Flags};
use io_uring::types::{DestinationSlot, Fd, Fixed, FsyncFlags};
use ioduel_sys::ring::{BUFFER_GROUP, Immediate, OperationId, Ring};
use socket2::SockAddr;

use super::event::{OwnBuffer, Socket};
use crate::buffers::{self, LARGE_READ, SendBuffer};
use crate::files::{FileBuffer, Splice, Transfer};
use crate::min_wait::BATCH;
use crate::op::FileWrite;
use crate::ring::probe::IMMEDIATE_SEND;

/// A longer send is likely to fill its socket, and an attempt that cannot wait would be wasted.
const LONGEST_IMMEDIATE_SEND: usize = 2 * LARGE_READ;

/// The optional features of io_uring that are in use.
#[derive(Clone, Copy)]
pub(super) struct Features {
    pub multishot_accept: bool,
    pub multishot_receive: bool,
    /// The bytes after which a multishot receive ends, if the kernel can limit that.
    pub multishot_bytes: Option<u32>,
    pub buffers: bool,
    /// The size of the direct descriptor table, if there is one.
    pub direct_slots: Option<u32>,
    /// Whether a send can be one that completes silently, within the call that submits it.
    pub immediate_sends: bool,
}

/// The memory that a request has lent to the kernel. Each variant holds one word, so that the value
/// travels in registers.
pub(super) enum OperationMemory {
    Receive(OwnBuffer),
    Send(SendBuffer),
    SendMessage(Box<Message>),
    Connect(Box<(OwnedFd, SockAddr)>),
    /// Making a direct descriptor of a socket. The kernel replaces the number with the index.
    Register(Box<(OwnedFd, i32)>),
    Transfer(Box<Transfer>),
    Read(Box<FileBuffer>),
    Write(#[expect(dead_code, reason = "the kernel reads it")] Box<FileWrite>),
    /// Making a descriptor of the direct one at this index, in order to shut it down.
    Install(usize),
}

/// The arguments of a `sendmsg`, which sends a head and a large body together.
pub(super) struct Message {
    header: libc::msghdr,
    slices: [libc::iovec; 2],
    out: SendBuffer,
}

/// The kinds of request that hold no memory. A kind is the low bits of a request's tag, and the key
/// of its task is the rest.
mod kind {
    pub const BITS: u32 = 3;
    pub const RECEIVE: u64 = 0;
    pub const ACCEPT: u64 = 1;
    pub const SHUTDOWN: u64 = 2;
    pub const CANCEL: u64 = 3;
    pub const READABLE: u64 = 4;
    pub const SYNC: u64 = 5;
    pub const OTHER: u64 = 6;
}

#[inline]
fn tag(key: usize, kind: u64) -> u64 {
    (key as u64) << kind::BITS | kind
}

/// A ring, with one method for each request that the loop makes. `key` names the task that is told
/// of the request's completion.
pub(super) struct Ops {
    ring: Ring<OperationMemory>,
    features: Features,
    /// Marks a socket as a direct descriptor's index, where it is one.
    on_socket: Flags,
    /// Suppresses the completion of a request whose success tells us nothing.
    quiet: Flags,
    /// Whether a request is queued whose completion a task needs in order to go on with a reply.
    is_awaited: bool,
}

impl Ops {
    pub fn new(ring: Ring<OperationMemory>, features: Features) -> Self {
        let (mut on_socket, mut quiet) = (Flags::empty(), Flags::empty());
        on_socket.set(Flags::FIXED_FILE, features.direct_slots.is_some());
        quiet.set(
            Flags::SKIP_SUCCESS,
            ring.params().is_feature_skip_cqe_on_success(),
        );
        Self {
            ring,
            features,
            on_socket,
            quiet,
            is_awaited: false,
        }
    }

    #[inline]
    pub fn features(&self) -> Features {
        self.features
    }

    /// Submits what is queued, and waits for a completion. With a `min_wait`, it waits that long
    /// for a whole batch of them, unless that would hold up a reply.
    #[inline]
    pub fn enter(
        &mut self,
        timeout: Option<Duration>,
        min_wait: Option<Duration>,
    ) -> io::Result<()> {
        match (min_wait, std::mem::take(&mut self.is_awaited)) {
            (Some(_), false) => self.ring.enter(BATCH, min_wait),
            _ => self.ring.enter(1, timeout),
        }
    }

    pub fn accept(&mut self, listener: BorrowedFd<'static>, repeat: bool) {
        let (listener, direct) = (
            Fd(listener.as_raw_fd()),
            self.features.direct_slots.is_some(),
        );
        let flags = if direct { 0 } else { libc::SOCK_CLOEXEC };
        let entry = if repeat && self.features.multishot_accept {
            opcode::AcceptMulti::new(listener)
                .allocate_file_index(direct)
                .flags(flags)
                .build()
        } else {
            opcode::Accept::new(listener, null_mut(), null_mut())
                .file_index(direct.then(DestinationSlot::auto_target))
                .flags(flags)
                .build()
        };
        // SAFETY: it asks for no address, and so points to nothing.
        unsafe { self.ring.push(entry, kind::ACCEPT) };
    }

    /// Receives into one of the ring's buffers: once, or as much as each holds until cancelled.
    pub fn receive(
        &mut self,
        key: usize,
        socket: &Socket,
        most: usize,
        repeat: bool,
    ) -> OperationId {
        let entry = if repeat && self.features.multishot_receive {
            opcode::RecvMulti::new(Fd(socket.0), BUFFER_GROUP)
                .total_len(self.features.multishot_bytes.unwrap_or(0))
                .build()
        } else {
            let once = opcode::Recv::new(Fd(socket.0), null_mut(), most as u32);
            once.buf_group(BUFFER_GROUP)
                .build()
                .flags(Flags::BUFFER_SELECT)
        };
        // SAFETY: it takes a provided buffer, and points to nothing.
        unsafe {
            self.ring
                .push(entry.flags(self.on_socket), tag(key, kind::RECEIVE))
        }
    }

    /// Receives as much as `buffer` has capacity for, in place of what it holds.
    pub fn receive_into(
        &mut self,
        key: usize,
        socket: &Socket,
        mut buffer: OwnBuffer,
    ) -> OperationId {
        let receive =
            opcode::Recv::new(Fd(socket.0), buffer.as_mut_ptr(), buffer.capacity() as u32);
        // SAFETY: it points into the buffer.
        unsafe {
            self.ring.push_holding(
                receive.build().flags(self.on_socket),
                tag(key, kind::OTHER),
                OperationMemory::Receive(buffer),
            )
        }
    }

    pub fn send(&mut self, key: usize, socket: &Socket, out: SendBuffer) -> OperationId {
        let (entry, held) = self.prepare_send(socket, out, libc::MSG_NOSIGNAL);
        // SAFETY: it points into the output and the message.
        unsafe { self.hold(entry, key, held) }
    }

    #[inline]
    pub fn can_send_immediately(&self, out: &SendBuffer) -> bool {
        self.features.immediate_sends && length(out) <= LONGEST_IMMEDIATE_SEND
    }

    /// Sends what fits the socket at once. If that is everything, the send does not end the next
    /// wait, and its task is told after that wait. If it is nothing, the outcome is `WouldBlock`.
    #[inline]
    pub fn send_immediately(&mut self, key: usize, socket: &Socket, out: SendBuffer) {
        assert!(self.features.immediate_sends);
        let (tag, result) = (key as u64, length(&out) as i32);
        let (entry, memory) = self.prepare_send(socket, out, libc::MSG_NOSIGNAL | IMMEDIATE_SEND);
        let operation = Immediate {
            tag,
            result,
            memory,
        };
        // SAFETY: it points into the output and the message. The probe has shown that with these
        // flags the kernel does not try again later.
        unsafe { self.ring.push_immediate(entry, operation) }
    }

    #[inline]
    fn prepare_send(
        &self,
        socket: &Socket,
        out: SendBuffer,
        flags: i32,
    ) -> (Entry, OperationMemory) {
        let (entry, held) = if let [only, []] = out.slices() {
            let send = opcode::Send::new(Fd(socket.0), only.as_ptr(), only.len() as u32);
            (send.flags(flags).build(), OperationMemory::Send(out))
        } else {
            let mut message = Box::new(Message {
                // SAFETY: all zeroes is a message with no address, data or control.
                header: unsafe { std::mem::zeroed() },
                slices: out.slices().map(buffers::iovec),
                out,
            });
            message.header.msg_iov = message.slices.as_mut_ptr();
            message.header.msg_iovlen = 2;
            let send = opcode::SendMsg::new(Fd(socket.0), &message.header);
            (
                send.flags(flags as u32).build(),
                OperationMemory::SendMessage(message),
            )
        };
        (entry.flags(self.on_socket), held)
    }

    /// The next step of a transfer that splices. The kernel gives each splice to a helper thread.
    pub fn transfer(
        &mut self,
        key: usize,
        socket: &Socket,
        transfer: Box<Transfer>,
    ) -> OperationId {
        let fd = |fd: BorrowedFd<'_>| Fd(fd.as_raw_fd());
        let entry = match (transfer.next_splice()).expect("this model offers only splice") {
            Splice::Head(head) => opcode::Send::new(Fd(socket.0), head.as_ptr(), head.len() as u32)
                .flags(libc::MSG_NOSIGNAL | libc::MSG_MORE)
                .build()
                .flags(self.on_socket),
            Splice::Fill {
                file,
                offset,
                pipe,
                length,
            } => opcode::Splice::new(fd(file), offset as i64, fd(pipe), -1, length).build(),
            Splice::Drain { pipe, length } => {
                let splice = opcode::Splice::new(fd(pipe), -1, Fd(socket.0), -1, length);
                splice.build().flags(self.on_socket)
            }
        };
        // SAFETY: it points to nothing but the transfer's head.
        unsafe { self.hold(entry, key, OperationMemory::Transfer(transfer)) }
    }

    pub fn connect(&mut self, key: usize, socket: OwnedFd, address: SocketAddr) -> OperationId {
        let held = Box::new((socket, SockAddr::from(address)));
        let (socket, address) = (Fd(held.0.as_raw_fd()), &held.1);
        let entry = opcode::Connect::new(socket, address.as_ptr().cast(), address.len()).build();
        // SAFETY: it points to the boxed address.
        unsafe { self.hold(entry, key, OperationMemory::Connect(held)) }
    }

    /// Moves a connected socket into the direct descriptor table.
    pub fn register(&mut self, key: usize, socket: OwnedFd) -> OperationId {
        const ANY_FREE_SLOT: i32 = -1;
        let number = socket.as_raw_fd();
        let mut held = Box::new((socket, number));
        let entry = opcode::FilesUpdate::new(&raw mut held.1, 1).offset(ANY_FREE_SLOT);
        // SAFETY: it points to the boxed number.
        unsafe { self.hold(entry.build(), key, OperationMemory::Register(held)) }
    }

    /// Completes once, when `descriptor` is readable.
    pub fn await_readable(&mut self, descriptor: BorrowedFd<'static>) {
        let entry = opcode::PollAdd::new(Fd(descriptor.as_raw_fd()), libc::POLLIN as u32);
        // SAFETY: it points to nothing.
        unsafe { self.ring.push(entry.build(), kind::READABLE) };
    }

    pub fn read_at(&mut self, key: usize, file: &File, offset: u64, length: usize) {
        let mut chunk = Box::new(FileBuffer::new(length));
        let read = opcode::Read::new(Fd(file.as_raw_fd()), chunk.room(), length as u32);
        // SAFETY: it points into the chunk.
        unsafe {
            self.hold(
                read.offset(offset).build(),
                key,
                OperationMemory::Read(chunk),
            )
        };
    }

    /// Any sync is linked to the write, so that the kernel starts it without a trip to this loop.
    pub fn write_at(&mut self, key: usize, file: &File, write: Box<FileWrite>) {
        let file = Fd(file.as_raw_fd());
        let entry = opcode::Write::new(file, write.bytes.as_ptr(), write.bytes.len() as u32);
        let entry = entry.offset(write.offset).build();
        if !write.sync {
            // SAFETY: it points to the write's bytes.
            unsafe { self.hold(entry, key, OperationMemory::Write(write)) };
            return;
        }
        self.is_awaited = true;
        let sync = opcode::Fsync::new(file).flags(FsyncFlags::DATASYNC).build();
        let (first, then) = ((entry, tag(key, kind::OTHER)), (sync, tag(key, kind::SYNC)));
        // SAFETY: the first points to the write's bytes, and the second to nothing.
        unsafe {
            self.ring
                .push_linked(first, OperationMemory::Write(write), then)
        };
    }

    /// Shuts down writing, and returns the result if there is one at once. The ring's own
    /// shutdown always takes a kernel worker, so this makes the system call, as every model does.
    pub fn shutdown(&mut self, key: usize, socket: &Socket) -> Option<io::Result<()>> {
        if self.features.direct_slots.is_none() {
            // SAFETY: a `Socket` is open, and here it is a descriptor.
            return Some(shut_down(unsafe { BorrowedFd::borrow_raw(socket.0) }));
        }
        let slot = Fixed(socket.0 as u32);
        // SAFETY: it points to nothing.
        unsafe {
            self.hold(
                opcode::FixedFdInstall::new(slot, 0).build(),
                key,
                OperationMemory::Install(slot.0 as usize),
            )
        };
        None
    }

    /// If it does not find the request, the task gets [`Event::CancelMissed`].
    pub fn cancel(&mut self, key: usize, request: OperationId) {
        // SAFETY: it points to nothing.
        unsafe {
            self.ring.push(
                request.cancellation().flags(self.quiet),
                tag(key, kind::CANCEL),
            )
        };
    }

    /// As [`Ops::cancel`], but no one is told if it misses.
    pub fn cancel_quietly(&mut self, request: OperationId) {
        // SAFETY: it points to nothing.
        unsafe { (self.ring).push(request.cancellation().flags(self.quiet), kind::OTHER) };
    }

    pub fn close(&mut self, socket: Socket) {
        let close = match self.features.direct_slots {
            Some(_) => opcode::Close::new(Fixed(socket.0 as u32)),
            None => opcode::Close::new(Fd(socket.0)),
        };
        // SAFETY: it points to nothing.
        unsafe { self.ring.push(close.build().flags(self.quiet), kind::OTHER) };
    }

    /// # Safety
    /// The entry points to nothing but heap memory of `held`.
    #[inline(always)]
    unsafe fn hold(&mut self, entry: Entry, key: usize, held: OperationMemory) -> OperationId {
        self.is_awaited = true;
        // SAFETY: the caller vouches for the entry.
        unsafe { self.ring.push_holding(entry, tag(key, kind::OTHER), held) }
    }
}

#[inline]
fn length(out: &SendBuffer) -> usize {
    out.slices().iter().map(|slice| slice.len()).sum()
}

fn shut_down(socket: BorrowedFd<'_>) -> io::Result<()> {
    Ok(rustix::net::shutdown(socket, rustix::net::Shutdown::Write)?)
}
