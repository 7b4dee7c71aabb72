//! The io_uring engine (Linux 6.1): one system call sends a batch and waits for replies.

use std::net::Shutdown;
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::sync::Arc;
use std::time::Duration;
use std::{io, iter, mem, ptr};

use io_uring::types::Fd;
use io_uring::{IoUring, cqueue, opcode, squeue};
use ioduel_sys::ring::{BUFFER_GROUP, Completion, OperationId, Ring};
use socket2::{SockAddr, Socket};

use super::wire::{BULK, Clock, IoEngine, MAX_DISCARD, discard};
use crate::client::{Client, Command, OwnedBuffer};
use crate::dial::Dialer;
use crate::script::Script;
use crate::time::{Nanos, SECOND};

const SUBMISSIONS: u32 = 256;
/// The range for the number of provided buffers. Few buffers stay in cache, but a receive that
/// finds none must be armed again, which is costly.
const BUFFERS: std::ops::RangeInclusive<usize> = 256..=2048;
/// The size of a provided buffer. The extra cache line keeps the buffers' first bytes out of each
/// other's cache sets.
const BUFFER: usize = (8 << 10) + 64;
/// How many bytes are read for a head on a connection whose replies have been large.
const HEAD: u32 = 2 << 10;
/// A queued close still holds its descriptor, and a queued request after a large reply keeps the
/// server waiting. So only this many of either are held back for a batch.
const MAX_URGENT: usize = 16;
/// `IORING_RECVSEND_POLL_FIRST`: skip the attempt that would find nothing.
const POLL_FIRST: u16 = 1;

/// The kinds of operation. A tag holds a socket's generation, its connection's index, and one of
/// these.
mod op {
    pub const CONNECT: u64 = 0;
    pub const SEND: u64 = 1;
    pub const RECEIVE: u64 = 2;
    pub const DISCARD: u64 = 3;
    pub const IGNORE: u64 = 4;
}
const GENERATION_SHIFT: u32 = 30;

/// What the ring is asked to do on a connection's socket.
enum Request {
    Connect,
    /// These bytes of the script, with these flags.
    Send(Range<usize>, i32),
    ReceiveAll,
    ReceiveHead {
        drained: bool,
    },
    Discard {
        length: u32,
        drained: bool,
    },
    Cancel(OperationId),
    Close(Socket),
}

/// Carries out a client's commands through an io_uring.
pub struct Uring {
    ring: Ring<Box<OwnedBuffer>>,
    batch: Vec<Completion<Box<OwnedBuffer>>>,
    slots: Vec<Slot>,
    /// Queued sends that cannot block. Their completions must not end a wait.
    prompt: usize,
    /// The closes, and requests after a large reply, that are queued and not yet submitted.
    urgent: usize,
    dialer: Dialer,
    /// The ring also keeps the address and the script alive, as its operations point into them.
    address: Arc<SockAddr>,
    script: Arc<Script>,
    clock: Clock,
}

/// One connection's socket, and its operations in flight.
#[derive(Default)]
struct Slot {
    socket: Option<Socket>,
    /// Tells the completions of a closed socket from those of its successor.
    generation: u32,
    /// One bit for each kind of operation in flight.
    in_flight: u8,
    /// A send in flight that holds its own bytes.
    owned: Option<OperationId>,
    /// The last send found no room, so the next one waits for some.
    blocked: bool,
    /// Replies have been large: receive one piece at a time, and discard the content.
    bulk: bool,
}

impl Uring {
    pub fn new(
        count: usize,
        dialer: Dialer,
        script: Arc<Script>,
        clock: Clock,
    ) -> io::Result<Self> {
        let mut builder = IoUring::builder();
        builder
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize((count * 2).clamp(1 << 10, 1 << 14) as u32);
        let mut ring = Ring::new(&builder, SUBMISSIONS)?;
        let buffers = count
            .next_power_of_two()
            .clamp(*BUFFERS.start(), *BUFFERS.end());
        ring.provide_buffers(buffers as u16, BUFFER)?;
        let address = Arc::new(dialer.address.clone());
        ring.keep((Arc::clone(&address), Arc::clone(&script)));
        Ok(Uring {
            ring,
            batch: Vec::new(),
            slots: (0..count).map(|_| Slot::default()).collect(),
            prompt: 0,
            urgent: 0,
            dialer,
            address,
            script,
            clock,
        })
    }

    #[inline]
    fn tag(&self, id: usize, op: u64) -> u64 {
        u64::from(self.slots[id].generation) << GENERATION_SHIFT | (id as u64) << 3 | op
    }

    #[inline(always)]
    fn push(&mut self, id: usize, request: Request) {
        let fd = Fd(self.slots[id].socket.as_ref().map_or(-1, Socket::as_raw_fd));
        let receive = |length, drained| {
            opcode::Recv::new(fd, ptr::null_mut(), length).ioprio(if drained {
                POLL_FIRST
            } else {
                0
            })
        };
        let unheeded =
            |entry: squeue::Entry| (op::IGNORE, entry.flags(squeue::Flags::SKIP_SUCCESS));
        let (op, entry) = match request {
            Request::Connect => {
                let (address, length) = (self.address.as_ptr().cast(), self.address.len());
                (
                    op::CONNECT,
                    opcode::Connect::new(fd, address, length).build(),
                )
            }
            Request::Send(range, flags) => {
                let bytes = &self.script.bytes[range];
                let send = opcode::Send::new(fd, bytes.as_ptr(), bytes.len() as u32);
                (op::SEND, send.flags(flags).build())
            }
            Request::ReceiveAll => (
                op::RECEIVE,
                opcode::RecvMulti::new(fd, BUFFER_GROUP).build(),
            ),
            Request::ReceiveHead { drained } => {
                let head = receive(HEAD, drained).buf_group(BUFFER_GROUP).build();
                (op::RECEIVE, head.flags(squeue::Flags::BUFFER_SELECT))
            }
            Request::Discard { length, drained } => (
                op::DISCARD,
                receive(length, drained).flags(libc::MSG_TRUNC).build(),
            ),
            Request::Cancel(operation) => unheeded(operation.cancellation()),
            Request::Close(socket) => {
                unheeded(opcode::Close::new(Fd(socket.into_raw_fd())).build())
            }
        };
        self.slots[id].in_flight |= 1 << op;
        // SAFETY: the entries above point only to the script and the address, which the ring keeps.
        unsafe { self.ring.push(entry, self.tag(id, op)) };
    }

    fn cancel(&mut self, id: usize, op: u64) {
        if self.slots[id].in_flight & 1 << op != 0 {
            self.push(id, Request::Cancel(OperationId::of_tag(self.tag(id, op))));
        }
    }

    #[inline]
    fn obey(&mut self, client: &mut Client) -> io::Result<()> {
        while let Some((id, command)) = client.commands.pop_front() {
            match command {
                Command::Connect => match self.dialer.socket() {
                    Ok(socket) => self.connect(id, socket),
                    Err(error) => client.connected(id, Err(error), self.clock.now()),
                },
                Command::Send(range) => {
                    let flags = self.send_flags(id);
                    self.push(id, Request::Send(range, flags));
                }
                Command::SendOwned(wire) => self.send_owned(id, wire),
                // The ring would hand this to a kernel worker. If it fails the connection is
                // gone, which the receive reports.
                Command::ShutDownWriting => {
                    let socket = self.slots[id].socket.as_ref();
                    _ = socket.map(|socket| socket.shutdown(Shutdown::Write));
                }
                Command::Close => self.close(id)?,
            }
        }
        Ok(())
    }

    #[inline]
    fn send_flags(&mut self, id: usize) -> i32 {
        let prompt = !mem::take(&mut self.slots[id].blocked);
        self.prompt += usize::from(prompt);
        libc::MSG_NOSIGNAL | if prompt { libc::MSG_DONTWAIT } else { 0 }
    }

    fn send_owned(&mut self, id: usize, wire: Box<OwnedBuffer>) {
        let (flags, bytes) = (self.send_flags(id), wire.unsent());
        let fd = Fd(self.slots[id].socket.as_ref().map_or(-1, Socket::as_raw_fd));
        let entry = opcode::Send::new(fd, bytes.as_ptr(), bytes.len() as u32).flags(flags);
        // SAFETY: the entry points into the buffer that the ring holds for it.
        let operation = unsafe {
            self.ring
                .push_holding(entry.build(), self.tag(id, op::SEND), wire)
        };
        self.slots[id].owned = Some(operation);
    }

    fn connect(&mut self, id: usize, socket: Socket) {
        self.slots[id].socket = Some(socket);
        self.push(id, Request::Connect);
    }

    /// The close goes through the ring, behind any queued entry that names the descriptor.
    fn close(&mut self, id: usize) -> io::Result<()> {
        let Some(socket) = self.slots[id].socket.take() else {
            return Ok(());
        };
        (op::CONNECT..op::IGNORE).for_each(|op| self.cancel(id, op));
        if let Some(operation) = self.slots[id].owned.take() {
            self.push(id, Request::Cancel(operation));
        }
        self.push(id, Request::Close(socket));
        let slot = &mut self.slots[id];
        slot.generation = slot.generation.wrapping_add(1);
        (slot.in_flight, slot.blocked) = (0, false);
        self.hurry()
    }

    fn hurry(&mut self) -> io::Result<()> {
        self.urgent += 1;
        if self.urgent == MAX_URGENT {
            self.urgent = 0;
            self.ring.enter(0, None)?;
        }
        Ok(())
    }

    fn receive(&mut self, id: usize, skippable: u64, drained: bool) {
        if !self.slots[id].bulk {
            self.push(id, Request::ReceiveAll);
        } else if skippable > 0 {
            let length = skippable.min(MAX_DISCARD) as u32;
            self.push(id, Request::Discard { length, drained });
        } else {
            self.push(id, Request::ReceiveHead { drained });
        }
    }

    #[inline]
    fn handle(
        &mut self,
        client: &mut Client,
        cqe: Completion<Box<OwnedBuffer>>,
        now: Nanos,
    ) -> io::Result<()> {
        let (id, op) = (
            ((cqe.tag % (1 << GENERATION_SHIFT)) >> 3) as usize,
            cqe.tag & 7,
        );
        if cqe.tag != self.tag(id, op) || op == op::IGNORE {
            return Ok(());
        }
        let more = cqe.has_more();
        if !more {
            self.slots[id].in_flight &= !(1 << op);
        }
        let result = cqe.count();
        if let Some(wire) = cqe.memory {
            self.slots[id].owned = None;
            client.take_back(id, wire);
        }
        match (op, cqe.result) {
            (op::CONNECT, _) => client.connected(id, result.map(drop), now),
            (op::SEND, code) if code == -libc::EAGAIN => {
                self.slots[id].blocked = true;
                client.sent(id, Ok(0), now);
            }
            (op::SEND, _) => client.sent(id, result, now),
            (op::DISCARD, count @ 1..) => client.skipped(id, count as usize, now),
            (_, 1..) => client.received(id, cqe.filled.as_deref().unwrap_or_default(), now),
            (_, code) if [libc::ENOBUFS, libc::ECANCELED].contains(&-code) => {}
            _ => client.ended(id, result.map(drop), now),
        }
        drop(cqe.filled);
        // The rest of a large reply has usually come with its head. Taking it through the ring would put
        // it behind every other connection's head, and the server would run out of requests.
        let rest = client.skippable(id).min(MAX_DISCARD) as usize;
        let follows = op == op::RECEIVE && !more && rest > 0 && cqueue::sock_nonempty(cqe.flags);
        if follows && let Some(socket) = &self.slots[id].socket {
            match discard(socket, rest) {
                Ok(count @ 1..) => client.skipped(id, count, self.clock.now()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                end => client.ended(id, end.map(drop), now),
            }
        }
        self.obey(client)?;
        if follows {
            self.hurry()?;
        }
        if op != op::SEND && cqe.tag == self.tag(id, op) {
            let skippable = client.skippable(id);
            if skippable >= BULK && !mem::replace(&mut self.slots[id].bulk, true) {
                self.cancel(id, op::RECEIVE);
            }
            if !more {
                self.receive(id, skippable, !cqueue::sock_nonempty(cqe.flags));
            }
        }
        Ok(())
    }
}

impl Drop for Uring {
    /// Closes the sockets one by one. Dropping the ring would cancel all their operations at once,
    /// in time quadratic in their number.
    fn drop(&mut self) {
        let _ = (0..self.slots.len()).try_for_each(|id| {
            while self.ring.next().is_some() {}
            self.close(id)
        });
        let _ = self.ring.enter(0, None);
    }
}

impl IoEngine for Uring {
    fn adopt(&mut self, id: usize, socket: Socket) -> io::Result<()> {
        self.slots[id].socket = Some(socket);
        self.receive(id, 0, true);
        Ok(())
    }

    fn poll(&mut self, client: &mut Client, timeout: Nanos) -> io::Result<bool> {
        let in_flight = client.in_flight();
        self.obey(client)?;
        // A command that failed at once may have freed a connection, or ended the turn. And
        // sends beyond one queue's worth may have overflowed their completions.
        let waits =
            timeout > 0 && client.in_flight() == in_flight && self.prompt <= SUBMISSIONS as usize;
        if !waits && !self.ring.has_work() {
            return Ok(false);
        }
        let prompt = mem::take(&mut self.prompt);
        let want = if waits { prompt + 1 } else { 0 };
        self.urgent = 0;
        self.ring
            .enter(want, Some(Duration::from_nanos(timeout.min(SECOND))))?;
        // Handling a completion can bring more. They wait for the next reading of the clock.
        let mut batch = mem::take(&mut self.batch);
        batch.extend(iter::from_fn(|| self.ring.next()));
        // `has_work` can stay true with nothing to do, so only completions count as work.
        let (now, worked) = (self.clock.now(), !batch.is_empty());
        batch
            .drain(..)
            .try_for_each(|cqe| self.handle(client, cqe, now))?;
        self.batch = batch;
        Ok(worked)
    }
}
