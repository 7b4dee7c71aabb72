//! The engine for kernels and sandboxes without io_uring: level-triggered, one read an event.

use std::io::{self, ErrorKind, Read};
use std::mem;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use socket2::Socket;

use super::wire::{BULK, Clock, IoEngine, MAX_DISCARD, discard};
use crate::client::{Client, Command};
use crate::dial::{Dialer, timespec};
use crate::script::Script;
use crate::time::{MILLISECOND, Nanos, SECOND};

/// The most events per wait. It is small, so that the server has new requests while the rest of the
/// replies are read.
const EVENTS: usize = 32;
const BUFFER: usize = 32 << 10;
/// How many bytes are read for a head on a connection whose replies have been large.
const HEAD: usize = 2 << 10;

/// Carries out a client's commands with non-blocking system calls, and waits with epoll.
pub struct Epoll {
    epoll: OwnedFd,
    events: Vec<Event>,
    buffer: Vec<u8>,
    slots: Vec<Option<Slot>>,
    dialer: Dialer,
    script: Arc<Script>,
    clock: Clock,
}

/// One connection's socket, and what the engine waits for on it.
struct Slot {
    socket: Socket,
    connecting: bool,
    /// Whether a send got `EAGAIN`, so that the socket is watched for room to write.
    blocked: bool,
    /// Whether replies have been large, so that their content is discarded in the kernel.
    bulk: bool,
}

impl Slot {
    #[inline]
    fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.send_with_flags(bytes, libc::MSG_NOSIGNAL)
    }
}

impl Epoll {
    pub fn new(
        count: usize,
        dialer: Dialer,
        script: Arc<Script>,
        clock: Clock,
    ) -> io::Result<Self> {
        Ok(Epoll {
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            events: Vec::with_capacity(EVENTS),
            buffer: vec![0; BUFFER],
            slots: (0..count).map(|_| None).collect(),
            dialer,
            script,
            clock,
        })
    }

    fn add(&mut self, id: usize, socket: Socket, connecting: bool) -> io::Result<()> {
        let interest = if connecting {
            EventFlags::OUT
        } else {
            EventFlags::IN
        };
        epoll::add(
            &self.epoll,
            &socket,
            EventData::new_u64(id as u64),
            interest,
        )?;
        self.slots[id] = Some(Slot {
            socket,
            connecting,
            blocked: false,
            bulk: false,
        });
        Ok(())
    }

    fn obey(&mut self, client: &mut Client) -> io::Result<()> {
        while let Some((id, command)) = client.commands.pop_front() {
            match (command, &mut self.slots[id]) {
                (Command::Connect, _) => {
                    let started = self
                        .dialer
                        .dial()
                        .and_then(|socket| self.add(id, socket, true));
                    if started.is_err() {
                        client.connected(id, started, self.clock.now());
                    }
                }
                (Command::Send(range), Some(slot)) => {
                    let result = slot.send(&self.script.bytes[range]);
                    self.sent(client, id, result)?;
                }
                (Command::SendOwned(wire), Some(slot)) => {
                    let result = slot.send(wire.unsent());
                    client.take_back(id, wire);
                    self.sent(client, id, result)?;
                }
                // If this fails the connection is gone, which the next read reports.
                (Command::ShutDownWriting, Some(slot)) => _ = slot.socket.shutdown(Shutdown::Write),
                (_, slot) => *slot = None,
            }
        }
        Ok(())
    }

    #[inline]
    fn sent(
        &mut self,
        client: &mut Client,
        id: usize,
        result: io::Result<usize>,
    ) -> io::Result<()> {
        match (result, &mut self.slots[id]) {
            (Err(error), Some(slot)) if error.kind() == ErrorKind::WouldBlock => {
                slot.blocked = true;
                watch(&self.epoll, id, slot)?;
            }
            (result, _) => client.sent(id, result, self.clock.now()),
        }
        Ok(())
    }

    fn wait(&mut self, timeout: Nanos) -> rustix::io::Result<usize> {
        // epoll_wait counts in milliseconds, and poll in nanoseconds.
        if (1..MILLISECOND).contains(&timeout) {
            poll(
                &mut [PollFd::new(&self.epoll, PollFlags::IN)],
                Some(&timespec(timeout)),
            )?;
        }
        let whole = timespec(timeout.min(SECOND) / MILLISECOND * MILLISECOND);
        epoll::wait(&self.epoll, spare_capacity(&mut self.events), Some(&whole))
    }

    fn handle(&mut self, client: &mut Client, event: Event) -> io::Result<()> {
        let (id, flags) = (event.data.u64() as usize, event.flags);
        let Some(slot) = &mut self.slots[id] else {
            return Ok(());
        };
        if mem::take(&mut slot.connecting) {
            let failed = flags.contains(EventFlags::ERR);
            let error = if failed {
                slot.socket.take_error()?
            } else {
                None
            };
            watch(&self.epoll, id, slot)?;
            client.connected(id, error.map_or(Ok(()), Err), self.clock.now());
        } else if flags != EventFlags::OUT {
            if self.receive(client, id) && client.skippable(id) >= BULK {
                self.receive(client, id);
            }
        } else if mem::take(&mut slot.blocked) {
            watch(&self.epoll, id, slot)?;
            client.sent(id, Ok(0), self.clock.now());
        }
        self.obey(client)
    }

    /// Reads once, and says whether bytes came.
    fn receive(&mut self, client: &mut Client, id: usize) -> bool {
        let Some(slot) = &mut self.slots[id] else {
            return false;
        };
        let skippable = client.skippable(id);
        slot.bulk |= skippable >= BULK;
        let discarding = slot.bulk && skippable > 0;
        let result = if discarding {
            discard(&slot.socket, skippable.min(MAX_DISCARD) as usize)
        } else {
            slot.socket
                .read(&mut self.buffer[..if slot.bulk { HEAD } else { BUFFER }])
        };
        let (now, came) = (self.clock.now(), matches!(result, Ok(1..)));
        match result {
            Ok(0) => client.ended(id, Ok(()), now),
            Ok(count) if discarding => client.skipped(id, count, now),
            Ok(count) => client.received(id, &self.buffer[..count], now),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => client.ended(id, Err(error), now),
        }
        came
    }
}

impl IoEngine for Epoll {
    fn adopt(&mut self, id: usize, socket: Socket) -> io::Result<()> {
        self.add(id, socket, false)
    }

    fn poll(&mut self, client: &mut Client, timeout: Nanos) -> io::Result<bool> {
        let commanded = !client.commands.is_empty();
        let in_flight = client.in_flight();
        self.obey(client)?;
        // A command that failed at once may have freed a connection, or ended the turn.
        let timeout = if client.in_flight() < in_flight {
            0
        } else {
            timeout
        };
        self.events.clear();
        match self.wait(timeout) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        for index in 0..self.events.len() {
            self.handle(client, self.events[index])?;
        }
        Ok(commanded || !self.events.is_empty())
    }
}

fn watch(epoll: &OwnedFd, id: usize, slot: &Slot) -> io::Result<()> {
    let mut interest = EventFlags::IN;
    interest.set(EventFlags::OUT, slot.blocked);
    Ok(epoll::modify(
        epoll,
        &slot.socket,
        EventData::new_u64(id as u64),
        interest,
    )?)
}
