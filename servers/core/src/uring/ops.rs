//! The ring's requests, as safe calls. Each takes the memory that it needs by value, and its
//! [`Event`] gives it back.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;
use std::time::Duration;

use io_uring::opcode;
use io_uring::squeue::{Entry, Flags};
use io_uring::types::{DestinationSlot, Fd, Fixed, Timespec};
use ioduel_sys::ring::{BUFFER_GROUP, Completion, Filled, Ring, Ticket};

use crate::buffers::{self, Out};

#[derive(Clone, Copy)]
pub(super) struct Features {
    pub multishot_accept: bool,
    pub multishot_receive: bool,
    pub buffers: bool,
    /// The size of the direct descriptor table, if there is one.
    pub direct_slots: Option<u32>,
}

/// An accepted socket: a descriptor, or an index of the direct table. Open until [`Ops::close`].
pub(super) struct Socket(i32);

/// A completion. A `usize` that comes first is the key that its request was made with.
pub(super) enum Event {
    Accepted {
        socket: io::Result<Socket>,
        more: bool,
    },
    Received {
        key: usize,
        bytes: io::Result<Received>,
        more: bool,
    },
    Sent(usize, Out, io::Result<usize>),
    FileRead(usize, File, io::Result<Vec<u8>>),
    ShutDown(usize, io::Result<()>),
    Slept(usize),
    /// A cancel did not find its request: that had ended, or the kernel was just retrying it.
    CancelMissed(usize),
}

pub(super) enum Received {
    Provided(Option<Filled>),
    Own(Vec<u8>),
}

impl Deref for Received {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Provided(filled) => filled.as_deref().unwrap_or_default(),
            Self::Own(buffer) => buffer,
        }
    }
}

/// What a request is, for one that has memory or state.
pub(super) enum Held {
    Receive(Vec<u8>),
    Send(
        Out,
        #[expect(dead_code, reason = "the kernel reads it")] Option<Box<Message>>,
    ),
    Sleep(#[expect(dead_code, reason = "the kernel reads it")] Box<Timespec>),
    ReadFile(File, Vec<u8>),
    /// Making a descriptor of this direct one, in order to shut it down.
    Install(Fixed),
}

pub(super) struct Message {
    header: libc::msghdr,
    slices: [libc::iovec; 2],
}

/// What any other request is: the low bits of its tag, above which lies the key.
mod kind {
    pub const BITS: u32 = 3;
    pub const RECEIVE: u64 = 0;
    pub const ACCEPT: u64 = 1;
    pub const SHUTDOWN: u64 = 2;
    pub const CANCEL: u64 = 3;
    pub const OTHER: u64 = 4;
}

#[inline]
fn tag(key: usize, kind: u64) -> u64 {
    (key as u64) << kind::BITS | kind
}

pub(super) struct Ops {
    ring: Ring<Held>,
    features: Features,
    /// Marks a socket as a direct descriptor's index, where it is one.
    on_socket: Flags,
    /// For requests whose success tells us nothing.
    quiet: Flags,
}

impl Ops {
    pub fn new(ring: Ring<Held>, features: Features) -> Self {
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
        }
    }

    #[inline]
    pub fn features(&self) -> Features {
        self.features
    }

    /// Submits what is queued, and waits for a completion.
    #[inline]
    pub fn enter(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.ring.enter(1, timeout)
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
    pub fn receive(&mut self, key: usize, socket: &Socket, most: usize, repeat: bool) -> Ticket {
        let entry = if repeat && self.features.multishot_receive {
            opcode::RecvMulti::new(Fd(socket.0), BUFFER_GROUP).build()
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
    pub fn receive_into(&mut self, key: usize, socket: &Socket, mut buffer: Vec<u8>) -> Ticket {
        let receive =
            opcode::Recv::new(Fd(socket.0), buffer.as_mut_ptr(), buffer.capacity() as u32);
        // SAFETY: it points into the buffer.
        unsafe {
            self.hold(
                receive.build().flags(self.on_socket),
                key,
                Held::Receive(buffer),
            )
        }
    }

    #[inline]
    pub fn send(&mut self, key: usize, socket: &Socket, out: Out) -> Ticket {
        let (entry, message) = match out.slices() {
            [only, []] => {
                let send = opcode::Send::new(Fd(socket.0), only.as_ptr(), only.len() as u32);
                (send.flags(libc::MSG_NOSIGNAL).build(), None)
            }
            both => {
                let mut message = Box::new(Message {
                    // SAFETY: all zeroes is a message with no address, data or control.
                    header: unsafe { std::mem::zeroed() },
                    slices: both.map(buffers::iovec),
                });
                message.header.msg_iov = message.slices.as_mut_ptr();
                message.header.msg_iovlen = 2;
                let send = opcode::SendMsg::new(Fd(socket.0), &message.header);
                (send.flags(libc::MSG_NOSIGNAL as u32).build(), Some(message))
            }
        };
        // SAFETY: it points into the output and the message.
        unsafe { self.hold(entry.flags(self.on_socket), key, Held::Send(out, message)) }
    }

    pub fn sleep(&mut self, key: usize, duration: Duration) {
        let timespec = Box::new(Timespec::from(duration));
        // SAFETY: it points to the boxed timespec.
        unsafe {
            self.hold(
                opcode::Timeout::new(&*timespec).build(),
                key,
                Held::Sleep(timespec),
            )
        };
    }

    pub fn read_file(&mut self, key: usize, file: File, offset: u64, length: usize) {
        let mut chunk = Vec::with_capacity(length);
        let read = opcode::Read::new(Fd(file.as_raw_fd()), chunk.as_mut_ptr(), length as u32);
        // SAFETY: it points into the chunk.
        unsafe {
            self.hold(
                read.offset(offset).build(),
                key,
                Held::ReadFile(file, chunk),
            )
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
                Held::Install(slot),
            )
        };
        None
    }

    pub fn cancel(&mut self, key: usize, request: Ticket) {
        // SAFETY: it points to nothing.
        unsafe {
            self.ring.push(
                request.cancellation().flags(self.quiet),
                tag(key, kind::CANCEL),
            )
        };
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
    unsafe fn hold(&mut self, entry: Entry, key: usize, held: Held) -> Ticket {
        // SAFETY: the caller vouches for the entry.
        unsafe { self.ring.push_holding(entry, tag(key, kind::OTHER), held) }
    }

    /// The next completion that matters, without a system call.
    #[inline(always)]
    pub fn next(&mut self) -> Option<Event> {
        loop {
            let completion = self.ring.next()?;
            if let Some(event) = self.interpret(completion) {
                return Some(event);
            }
        }
    }

    #[inline(always)]
    fn interpret(&mut self, completion: Completion<Held>) -> Option<Event> {
        let (count, more) = (completion.count(), completion.has_more());
        let key = (completion.tag >> kind::BITS) as usize;
        let filled = |mut buffer: Vec<u8>, count| {
            // SAFETY: the kernel has written this many bytes of the buffer that it was given.
            unsafe { buffer.set_len(count) };
            buffer
        };
        Some(
            match (completion.memory, completion.tag % (1 << kind::BITS)) {
                (None, kind::RECEIVE) => {
                    let bytes = count.map(|_| Received::Provided(completion.filled));
                    Event::Received { key, bytes, more }
                }
                (Some(Held::Receive(buffer)), _) => {
                    let bytes = count.map(|count| Received::Own(filled(buffer, count)));
                    Event::Received { key, bytes, more }
                }
                (Some(Held::Send(out, _)), _) => Event::Sent(key, out, count),
                (Some(Held::Sleep(_)), _) => Event::Slept(key),
                (Some(Held::ReadFile(file, chunk)), _) => {
                    Event::FileRead(key, file, count.map(|count| filled(chunk, count)))
                }
                (Some(Held::Install(_)), _) if count.is_ok() => {
                    // SAFETY: the descriptor is new, and no one else has seen it.
                    let socket = unsafe { OwnedFd::from_raw_fd(completion.result) };
                    Event::ShutDown(key, shut_down(socket.as_fd()))
                }
                // Before Linux 6.8, or out of descriptors.
                (Some(Held::Install(slot)), _) => {
                    let shutdown = opcode::Shutdown::new(slot, libc::SHUT_WR).build();
                    // SAFETY: it points to nothing.
                    unsafe { self.ring.push(shutdown, tag(key, kind::SHUTDOWN)) };
                    return None;
                }
                (None, kind::SHUTDOWN) => Event::ShutDown(key, count.map(drop)),
                (None, kind::ACCEPT) => {
                    let socket = count.map(|_| Socket(completion.result));
                    Event::Accepted { socket, more }
                }
                (None, kind::CANCEL) if count.is_err() => Event::CancelMissed(key),
                (None, _) => return None,
            },
        )
    }
}

fn shut_down(socket: BorrowedFd<'_>) -> io::Result<()> {
    Ok(rustix::net::shutdown(socket, rustix::net::Shutdown::Write)?)
}
