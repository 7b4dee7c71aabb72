//! epoll: the kernel keeps the set, so a wait costs only what is ready.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};

use super::{FIRST_CONNECTION, Interest, LISTENER, Poller, Ready};
use crate::server::Server;

pub(crate) struct Epoll {
    epoll: OwnedFd,
    events: Vec<Event>,
    edge: bool,
    exclusive: bool,
}

impl Poller for Epoll {
    fn new(server: &Server) -> io::Result<Self> {
        Ok(Self {
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            events: Vec::with_capacity(1024),
            edge: server.options.is("trigger", "edge"),
            exclusive: server.options.is("accept", "exclusive"),
        })
    }

    fn watch(
        &mut self,
        fd: BorrowedFd<'_>,
        token: usize,
        old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        let edge = self.edge && token >= FIRST_CONNECTION;
        let flags = match new {
            Interest::Nothing => return Ok(epoll::delete(&self.epoll, fd)?),
            // Edges in both directions were asked for the first time.
            _ if edge && old != Interest::Nothing => return Ok(()),
            _ if edge => EventFlags::IN | EventFlags::OUT | EventFlags::RDHUP | EventFlags::ET,
            Interest::Read if self.exclusive && token == LISTENER => {
                EventFlags::IN | EventFlags::EXCLUSIVE
            }
            Interest::Read => EventFlags::IN,
            Interest::Write => EventFlags::OUT,
        };
        let data = EventData::new_u64(token as u64);
        match old {
            Interest::Nothing => Ok(epoll::add(&self.epoll, fd, data, flags)?),
            _ => Ok(epoll::modify(&self.epoll, fd, data, flags)?),
        }
    }

    /// Closing a descriptor takes it out of the set.
    fn forget(&mut self, _token: usize) {}

    fn wait(&mut self, timeout: Option<Duration>, ready: &mut Vec<Ready>) -> io::Result<()> {
        let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
        epoll::wait(
            &self.epoll,
            rustix::buffer::spare_capacity(&mut self.events),
            timeout.as_ref(),
        )?;
        ready.extend(self.events.drain(..).map(|Event { flags, data, .. }| {
            let hung_up = flags.intersects(EventFlags::RDHUP | EventFlags::HUP | EventFlags::ERR);
            Ready {
                token: data.u64() as usize,
                readable: hung_up || flags.contains(EventFlags::IN),
                hung_up,
            }
        }));
        Ok(())
    }
}
