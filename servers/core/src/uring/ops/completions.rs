//! Turns the ring's completions into events, and gives each request's memory back.

use std::os::fd::{AsFd, FromRawFd, IntoRawFd, OwnedFd};

use io_uring::types::Fixed;
use io_uring::{cqueue, opcode};
use ioduel_sys::ring::{Completion, count};

use super::{OperationMemory, Ops, kind, shut_down};
use crate::op::Done;
use crate::uring::event::{Event, Socket};

impl Ops {
    /// Gives `handle` the completions that have come so far, each with its key, and makes no system
    /// call. It stops at those: unless task work is deferred, a flood can add more without end, and
    /// what is queued would never be submitted. Returns their number, less the immediate sends.
    #[inline(always)]
    pub fn reap(&mut self, mut handle: impl FnMut(&mut Self, usize, Event<'_>)) -> usize {
        // These come first, so that a connection's next request finds its last reply sent.
        while let Some(sent) = self.ring.next_immediate() {
            let out = match sent.memory {
                OperationMemory::Send(out) => out,
                OperationMemory::SendMessage(message) => message.out,
                _ => unreachable!("only sends are immediate"),
            };
            let done = Done::Sent(out, count(sent.result));
            handle(self, sent.tag as usize, Event::Done(done));
        }
        let completed = self.ring.completed();
        for _ in 0..completed {
            let Some(Completion {
                tag,
                result,
                flags,
                filled,
                memory,
            }) = self.ring.next()
            else {
                break;
            };
            let (key, more) = ((tag >> kind::BITS) as usize, cqueue::more(flags));
            // The usual request's two completions each have a call of their own, which inlining
            // reduces to the code for that event.
            if let Some(bytes) = filled.as_deref() {
                handle(
                    self,
                    key,
                    Event::Received {
                        bytes: Ok(bytes),
                        more,
                    },
                );
            } else if let Some(OperationMemory::Send(out)) = memory {
                handle(self, key, Event::Done(Done::Sent(out, count(result))));
            } else {
                self.reap_other(&mut handle, tag, memory, result, more);
            }
        }
        completed
    }

    #[inline(never)]
    fn reap_other(
        &mut self,
        handle: &mut impl FnMut(&mut Self, usize, Event<'_>),
        tag: u64,
        memory: Option<OperationMemory>,
        result: i32,
        more: bool,
    ) {
        let (key, count) = ((tag >> kind::BITS) as usize, count(result));
        let event = match memory {
            None => match tag % (1 << kind::BITS) {
                kind::RECEIVE => Event::Received {
                    bytes: count.map(|_| &[][..]),
                    more,
                },
                kind::ACCEPT => Event::Accepted {
                    socket: count.map(|_| Socket(result)),
                    more,
                },
                kind::SHUTDOWN => Event::Done(Done::ShutDown(count.map(drop))),
                kind::CANCEL if count.is_err() => Event::CancelMissed,
                kind::READABLE => Event::Readable,
                kind::SYNC => Event::Synced(count.map(drop)),
                _ => return,
            },
            Some(OperationMemory::Receive(mut buffer)) => match count {
                Ok(count) => {
                    // SAFETY: the kernel has written this many bytes of the buffer that it was given.
                    unsafe { buffer.set_len(count) };
                    Event::ReceivedInto(buffer)
                }
                Err(error) => Event::Received {
                    bytes: Err(error),
                    more,
                },
            },
            Some(OperationMemory::Send(out)) => Event::Done(Done::Sent(out, count)),
            Some(OperationMemory::SendMessage(message)) => {
                Event::Done(Done::Sent(message.out, count))
            }
            Some(OperationMemory::Connect(held))
                if count.is_ok() && self.features.direct_slots.is_some() =>
            {
                Event::ConnectedUnregistered(held.0)
            }
            Some(OperationMemory::Connect(held)) => {
                Event::Connected(count.map(|_| Socket(held.0.into_raw_fd())))
            }
            Some(OperationMemory::Register(held)) => {
                Event::Connected(count.map(|_| Socket(held.1)))
            }
            Some(OperationMemory::Transfer(mut transfer)) => {
                let result = count.map(|count| transfer.moved(count));
                Event::Done(Done::FileSent(transfer, result))
            }
            Some(OperationMemory::Read(mut chunk)) => Event::Read(count.map(|count| {
                // SAFETY: the kernel has written this many bytes of the buffer that it was given.
                unsafe { chunk.set_filled(count) };
                chunk
            })),
            Some(OperationMemory::Write(_)) => Event::Written(count),
            Some(OperationMemory::Install(_)) if count.is_ok() => {
                // SAFETY: the descriptor is new, and no one else has seen it.
                let socket = unsafe { OwnedFd::from_raw_fd(result) };
                Event::Done(Done::ShutDown(shut_down(socket.as_fd())))
            }
            // Installing fails before Linux 6.8, or when no descriptor is left.
            Some(OperationMemory::Install(slot)) => {
                let shutdown = opcode::Shutdown::new(Fixed(slot as u32), libc::SHUT_WR).build();
                // SAFETY: it points to nothing.
                unsafe { self.ring.push(shutdown, super::tag(key, kind::SHUTDOWN)) };
                return;
            }
        };
        handle(self, key, event);
    }
}
