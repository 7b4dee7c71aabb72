//! One connection's operations on the ring.

use std::fs::File;
use std::io;
use std::time::Instant;

use ioduel_sys::ring::Ticket;

use super::ops::{Ops, OwnBuffer, Socket};
use super::setup::BUFFER_SIZE;
use crate::buffers::{self, SMALL_READ};
use crate::party::Party;
use crate::session::{Done, Op};

/// The ring's receive, which can outlive the session's: a multishot one stays armed.
#[derive(Clone, Copy, PartialEq)]
enum Receive {
    /// None yet. The first is single-shot, so a one-request connection has none to cancel.
    Fresh,
    Unarmed,
    Armed(Ticket),
    Cancelling(Ticket),
    /// It found no buffer, and waits for its turn to be armed again.
    Starved,
}

pub(super) struct Connection {
    pub party: Party,
    pub socket: Socket,
    pub file: Option<File>,
    /// The send in flight, which is all that a timeout can find to cancel besides a receive.
    pub sending: Option<Ticket>,
    receive: Receive,
    /// The size of the receive that the session waits for, or 0.
    wanted: u32,
    pub closing: bool,
    /// Its reads are too large for the ring's buffers.
    outgrown: bool,
    /// Used then, and with `buffers=off`.
    pub buffer: Option<OwnBuffer>,
}

impl Connection {
    pub fn new(party: Party, socket: Socket) -> Self {
        Self {
            party,
            socket,
            file: None,
            sending: None,
            receive: Receive::Fresh,
            wanted: 0,
            closing: false,
            outgrown: false,
            buffer: None,
        }
    }

    /// Starts what the session asks for. Returns whether it has ended, with nothing in flight.
    #[inline(always)]
    pub fn drive(&mut self, key: usize, ops: &mut Ops) -> bool {
        while !self.closing
            && let Some(op) = self.party.poll_op()
        {
            match op {
                Op::Receive { most } => self.wanted = most as u32,
                Op::Send(out) => self.sending = Some(ops.send(key, &self.socket, out)),
                Op::SendFile(transfer) => {
                    self.sending = Some(ops.transfer(key, &self.socket, transfer))
                }
                Op::Sleep(duration) => ops.sleep(key, duration),
                Op::Wait => {
                    if let Some(alarm) = self.party.listen_as_key(key) {
                        ops.alarm(key, alarm.saturating_duration_since(Instant::now()));
                    }
                    if self.party.is_subscriber() {
                        self.wanted = SMALL_READ as u32;
                    }
                    break;
                }
                Op::HoldFile(file) => self.file = file,
                Op::ReadFile { offset, length } => {
                    let file = self.file.take().expect("a file is held");
                    ops.read_file(key, file, offset, length);
                }
                Op::Shutdown => {
                    if let Some(result) = ops.shutdown(key, &self.socket) {
                        self.party.complete(Done::ShutDown(result));
                    }
                }
                Op::Close => {
                    self.closing = true;
                    self.cancel_send(ops);
                }
            }
        }
        match self.receive {
            // A close neither ends a pending receive nor sends FIN while there is one. And a
            // multishot receive knows no back-pressure.
            Receive::Armed(_) if self.closing || self.party.is_backlogged() => {
                self.cancel_receive(key, ops);
            }
            Receive::Armed(_) | Receive::Cancelling(_) => {}
            _ if self.closing => return self.sending.is_none(),
            Receive::Fresh | Receive::Unarmed if self.wanted > 0 => self.arm(key, ops),
            Receive::Fresh | Receive::Unarmed | Receive::Starved => {}
        }
        false
    }

    fn arm(&mut self, key: usize, ops: &mut Ops) {
        let most = self.wanted as usize;
        self.outgrown &= most > SMALL_READ;
        self.receive = Receive::Armed(if ops.features().buffers && !self.outgrown {
            self.buffer = None;
            ops.receive(key, &self.socket, most, self.receive != Receive::Fresh)
        } else {
            let mut buffer = self.buffer.take().unwrap_or_default();
            *buffer = buffers::lend(&mut buffer, most);
            ops.receive_into(key, &self.socket, buffer)
        });
    }

    #[inline(always)]
    pub fn received(&mut self, key: usize, ops: &mut Ops, bytes: &[u8], more: bool) {
        if !more {
            self.receive = Receive::Unarmed;
        }
        if bytes.len() >= BUFFER_SIZE {
            self.outgrown = true;
            self.cancel_receive(key, ops);
        }
        self.wanted = 0;
        self.party.complete(Done::Received(Ok(bytes)));
    }

    /// Returns whether it was starved of buffers.
    pub fn receive_failed(&mut self, error: io::Error) -> bool {
        self.receive = Receive::Unarmed;
        match error.raw_os_error() {
            Some(libc::ENOBUFS) => self.receive = Receive::Starved,
            Some(libc::ECANCELED) => {}
            _ => {
                self.wanted = 0;
                self.party.complete(Done::Received(Err(error)));
            }
        }
        self.receive == Receive::Starved
    }

    /// Lets a starved receive be armed again.
    pub fn end_starving(&mut self) {
        if self.receive == Receive::Starved {
            self.receive = Receive::Unarmed;
        }
    }

    /// Once it has ended, [`Connection::drive`] arms a new one if the session still waits.
    pub fn cancel_receive(&mut self, key: usize, ops: &mut Ops) {
        if let Receive::Armed(ticket) = self.receive {
            self.receive = Receive::Cancelling(ticket);
            ops.cancel(key, ticket);
        }
    }

    pub fn cancel_send(&self, ops: &mut Ops) {
        self.sending.inspect(|&send| ops.cancel_quietly(send));
    }

    pub fn retry_cancel(&self, key: usize, ops: &mut Ops) {
        if let Receive::Cancelling(ticket) = self.receive {
            ops.cancel(key, ticket);
        }
    }
}
