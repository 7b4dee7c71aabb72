//! The ring's requests, as safe calls. Each takes the memory that it needs by value, and its
//! completion gives it back.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::ptr::null_mut;
use std::time::Duration;

use io_uring::squeue::{Entry, Flags};
use io_uring::types::{DestinationSlot, Fd, Fixed, Timespec};
use io_uring::{cqueue, opcode};
use ioduel_sys::ring::{BUFFER_GROUP, Completion, Ring, Ticket, count};
use socket2::SockAddr;

use super::disk::Committing;
use crate::buffers::{self, Out};
use crate::files::Transfer;

#[derive(Clone, Copy)]
pub(super) struct Features {
    pub multishot_accept: bool,
    pub multishot_receive: bool,
    pub buffers: bool,
    /// The size of the direct descriptor table, if there is one.
    pub direct_slots: Option<u32>,
}

/// A connected socket: a descriptor, or an index of the direct table. Open until [`Ops::close`].
pub(super) struct Socket(pub i32);

/// Who is told of completions. `key` is what the request was made with, and `more` says that a
/// multishot request goes on. These are calls, as moving each through an enum has a measurable cost.
pub(super) trait Completions {
    fn accepted(&mut self, ops: &mut Ops, socket: io::Result<Socket>, more: bool);
    fn connected(&mut self, ops: &mut Ops, key: usize, socket: io::Result<Socket>);
    fn received(&mut self, ops: &mut Ops, key: usize, bytes: &[u8], more: bool);
    fn received_into(&mut self, ops: &mut Ops, key: usize, buffer: OwnBuffer);
    fn receive_failed(&mut self, ops: &mut Ops, key: usize, error: io::Error);
    fn sent(&mut self, ops: &mut Ops, key: usize, out: Out, count: io::Result<usize>);
    fn file_read(&mut self, ops: &mut Ops, key: usize, file: File, chunk: io::Result<&[u8]>);
    fn file_sent(
        &mut self,
        ops: &mut Ops,
        key: usize,
        transfer: Box<Transfer>,
        result: io::Result<()>,
    );
    fn shut_down(&mut self, ops: &mut Ops, key: usize, result: io::Result<()>);
    fn slept(&mut self, ops: &mut Ops, key: usize);
    /// The time of [`Ops::alarm`] has come.
    fn alarmed(&mut self, ops: &mut Ops, key: usize);
    /// The descriptor of [`Ops::await_readable`] is.
    fn readable(&mut self, ops: &mut Ops);
    /// A cancel did not find its request: that had ended, or the kernel was just retrying it.
    fn cancel_missed(&mut self, ops: &mut Ops, key: usize);
}

/// A connection's own receive buffer.
pub(super) type OwnBuffer = Box<Vec<u8>>;

/// What a request is, for one that has memory or state. One word each, to travel in registers.
pub(super) enum Held {
    Receive(OwnBuffer),
    Send(Out),
    SendMessage(Box<Message>),
    Sleep(#[expect(dead_code, reason = "the kernel reads it")] Box<Timespec>),
    Alarm(#[expect(dead_code, reason = "the kernel reads it")] Box<Timespec>),
    Connect(Box<(OwnedFd, SockAddr)>),
    /// Making a direct descriptor of a socket. The kernel replaces the number with the index.
    Register(Box<(OwnedFd, i32)>),
    Commit(Box<Committing>),
    Transfer(Box<Transfer>),
    ReadFile(Box<(File, Vec<u8>)>),
    /// Making a descriptor of the direct one at this index, in order to shut it down.
    Install(usize),
}

pub(super) struct Message {
    header: libc::msghdr,
    slices: [libc::iovec; 2],
    out: Out,
}

/// What any other request is: the low bits of its tag, above which lies the key.
mod kind {
    pub const BITS: u32 = 3;
    pub const RECEIVE: u64 = 0;
    pub const ACCEPT: u64 = 1;
    pub const SHUTDOWN: u64 = 2;
    pub const CANCEL: u64 = 3;
    pub const READABLE: u64 = 4;
    pub const OTHER: u64 = 5;
}

#[inline]
fn tag(key: usize, kind: u64) -> u64 {
    (key as u64) << kind::BITS | kind
}

pub(super) struct Ops {
    ring: Ring<Held>,
    features: Features,
    /// Marks a socket as a direct descriptor's index, where it is one.
    pub on_socket: Flags,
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
    pub fn receive_into(&mut self, key: usize, socket: &Socket, mut buffer: OwnBuffer) -> Ticket {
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
        let (entry, held) = if let [only, []] = out.slices() {
            let send = opcode::Send::new(Fd(socket.0), only.as_ptr(), only.len() as u32);
            (send.flags(libc::MSG_NOSIGNAL).build(), Held::Send(out))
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
                send.flags(libc::MSG_NOSIGNAL as u32).build(),
                Held::SendMessage(message),
            )
        };
        // SAFETY: it points into the output and the message.
        unsafe { self.hold(entry.flags(self.on_socket), key, held) }
    }

    pub fn sleep(&mut self, key: usize, duration: Duration) {
        self.timeout(key, duration, Held::Sleep);
    }

    pub fn alarm(&mut self, key: usize, duration: Duration) {
        self.timeout(key, duration, Held::Alarm);
    }

    fn timeout(&mut self, key: usize, duration: Duration, held: fn(Box<Timespec>) -> Held) {
        let timespec = Box::new(Timespec::from(duration));
        let entry = opcode::Timeout::new(&*timespec).build();
        // SAFETY: it points to the boxed timespec.
        unsafe { self.hold(entry, key, held(timespec)) };
    }

    pub fn connect(&mut self, key: usize, socket: OwnedFd, address: SockAddr) -> Ticket {
        let held = Box::new((socket, address));
        let (socket, address) = (Fd(held.0.as_raw_fd()), &held.1);
        let entry = opcode::Connect::new(socket, address.as_ptr().cast(), address.len()).build();
        // SAFETY: it points to the boxed address.
        unsafe { self.hold(entry, key, Held::Connect(held)) }
    }

    fn register(&mut self, key: usize, socket: OwnedFd) {
        const ANY_FREE_SLOT: i32 = -1;
        let number = socket.as_raw_fd();
        let mut held = Box::new((socket, number));
        let entry = opcode::FilesUpdate::new(&raw mut held.1, 1).offset(ANY_FREE_SLOT);
        // SAFETY: it points to the boxed number.
        unsafe { self.hold(entry.build(), key, Held::Register(held)) };
    }

    pub fn await_readable(&mut self, descriptor: BorrowedFd<'static>) {
        let entry = opcode::PollAdd::new(Fd(descriptor.as_raw_fd()), libc::POLLIN as u32);
        // SAFETY: it points to nothing.
        unsafe { self.ring.push(entry.build(), kind::READABLE) };
    }

    pub fn read_file(&mut self, key: usize, file: File, offset: u64, length: usize) {
        let mut chunk = Vec::with_capacity(length);
        let read = opcode::Read::new(Fd(file.as_raw_fd()), chunk.as_mut_ptr(), length as u32);
        // SAFETY: it points into the chunk.
        unsafe {
            self.hold(
                read.offset(offset).build(),
                key,
                Held::ReadFile(Box::new((file, chunk))),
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
                Held::Install(slot.0 as usize),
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

    /// No one is told if it misses.
    pub fn cancel_quietly(&mut self, request: Ticket) {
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
    pub unsafe fn hold(&mut self, entry: Entry, key: usize, held: Held) -> Ticket {
        // SAFETY: the caller vouches for the entry.
        unsafe { self.ring.push_holding(entry, tag(key, kind::OTHER), held) }
    }

    /// Hands over the completions that have come so far, without a system call. Unless task work
    /// is deferred, a flood can add more without end, and what is queued would never be submitted.
    #[inline]
    pub fn reap(&mut self, to: &mut impl Completions) {
        for _ in 0..self.ring.completed() {
            let Some(Completion {
                tag,
                result,
                flags,
                filled,
                memory,
            }) = self.ring.next()
            else {
                return;
            };
            let (key, more) = ((tag >> kind::BITS) as usize, cqueue::more(flags));
            if let Some(filled) = filled {
                to.received(self, key, &filled, more);
            } else if let Some(Held::Send(out)) = memory {
                to.sent(self, key, out, count(result));
            } else if let Some(held) = memory {
                self.give_back(to, key, held, result);
            } else {
                match (tag % (1 << kind::BITS), count(result)) {
                    (kind::RECEIVE, Ok(_)) => to.received(self, key, &[], more),
                    (kind::RECEIVE, Err(error)) => to.receive_failed(self, key, error),
                    (kind::ACCEPT, count) => to.accepted(self, count.map(|_| Socket(result)), more),
                    (kind::SHUTDOWN, count) => to.shut_down(self, key, count.map(drop)),
                    (kind::CANCEL, Err(_)) => to.cancel_missed(self, key),
                    (kind::READABLE, _) => to.readable(self),
                    _ => {}
                }
            }
        }
    }

    #[inline(never)]
    fn give_back(&mut self, to: &mut impl Completions, key: usize, held: Held, result: i32) {
        match (held, count(result)) {
            (Held::Receive(mut buffer), Ok(count)) => {
                // SAFETY: the kernel has written this many bytes of the buffer that it was given.
                unsafe { buffer.set_len(count) };
                to.received_into(self, key, buffer);
            }
            (Held::Receive(_), Err(error)) => to.receive_failed(self, key, error),
            (Held::Send(out), count) => to.sent(self, key, out, count),
            (Held::SendMessage(message), count) => to.sent(self, key, message.out, count),
            (Held::Sleep(_), _) => to.slept(self, key),
            (Held::Alarm(_), _) => to.alarmed(self, key),
            (Held::Connect(held), Ok(_)) if self.features.direct_slots.is_some() => {
                self.register(key, held.0);
            }
            (Held::Connect(held), done) => {
                to.connected(self, key, done.map(|_| Socket(held.0.into_raw_fd())));
            }
            (Held::Register(held), done) => to.connected(self, key, done.map(|_| Socket(held.1))),
            (Held::Commit(held), result) => self.committed(held, result),
            (Held::Transfer(mut transfer), count) => {
                let result = count.map(|count| transfer.moved(count));
                to.file_sent(self, key, transfer, result);
            }
            (Held::ReadFile(read), count) => {
                let (file, mut chunk) = *read;
                // SAFETY: as for a receive.
                let filled = count.map(|count| unsafe { chunk.set_len(count) });
                to.file_read(self, key, file, filled.map(|()| &chunk[..]));
            }
            (Held::Install(_), Ok(_)) => {
                // SAFETY: the descriptor is new, and no one else has seen it.
                let socket = unsafe { OwnedFd::from_raw_fd(result) };
                to.shut_down(self, key, shut_down(socket.as_fd()));
            }
            // Before Linux 6.8, or out of descriptors.
            (Held::Install(slot), Err(_)) => {
                let shutdown = opcode::Shutdown::new(Fixed(slot as u32), libc::SHUT_WR).build();
                // SAFETY: it points to nothing.
                unsafe { self.ring.push(shutdown, tag(key, kind::SHUTDOWN)) };
            }
        }
    }
}

fn shut_down(socket: BorrowedFd<'_>) -> io::Result<()> {
    Ok(rustix::net::shutdown(socket, rustix::net::Shutdown::Write)?)
}
