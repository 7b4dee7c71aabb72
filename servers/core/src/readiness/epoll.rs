//! epoll: the kernel keeps the set, so a wait costs only what is ready.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;
use std::{io, ptr};

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};

use super::poller::{
    AIO_EVENTS, FIRST_CONNECTION, Interest, LISTENER, Poller, Readiness, timespec,
};
use crate::announcement::Settings;
use crate::options::{Accept, Options, Trigger};

/// An epoll instance, as a [`Poller`].
pub(super) struct Epoll {
    epoll: OwnedFd,
    events: Vec<Event>,
    edge: bool,
    exclusive: bool,
    has_fine_timeouts: bool,
}

impl Epoll {
    /// The poller, and any fallback that this kernel forced, for the results to record.
    pub fn new(options: &Options) -> io::Result<(Self, Settings)> {
        let mut this = Self {
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            events: Vec::with_capacity(1024),
            edge: options.is(Trigger::Edge),
            exclusive: options.is(Accept::Exclusive),
            has_fine_timeouts: false,
        };
        this.has_fine_timeouts = this.wait_finely(Duration::ZERO).is_ok();
        let settings = if this.has_fine_timeouts {
            Settings::default()
        } else {
            Settings::default().lacking("epoll_pwait2")
        };
        Ok((this, settings))
    }

    /// `epoll_pwait2` (Linux 5.11) counts in nanoseconds, where `epoll_wait` rounds up to milliseconds.
    fn wait_finely(&mut self, timeout: Duration) -> io::Result<()> {
        let (timeout, no_signals) = (timespec(timeout), ptr::null::<libc::sigset_t>());
        let (events, room) = (self.events.as_mut_ptr(), self.events.capacity());
        // SAFETY: an `Event` is the kernel's `epoll_event`, and there is room for this many.
        let count = unsafe {
            libc::syscall(
                libc::SYS_epoll_pwait2,
                self.epoll.as_raw_fd(),
                events,
                room,
                &timeout,
                no_signals,
                0usize,
            )
        };
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
        // SAFETY: the kernel has written this many.
        unsafe { self.events.set_len(count) };
        Ok(())
    }
}

impl Poller for Epoll {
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
            // An edge-triggered socket is registered once, for both directions.
            _ if edge && old != Interest::Nothing => return Ok(()),
            _ if edge => EventFlags::IN | EventFlags::OUT | EventFlags::RDHUP | EventFlags::ET,
            Interest::Read if self.exclusive && token == LISTENER => {
                EventFlags::IN | EventFlags::EXCLUSIVE
            }
            Interest::Read if token == AIO_EVENTS => EventFlags::IN | EventFlags::ET,
            Interest::Read => EventFlags::IN,
            Interest::Write => EventFlags::OUT,
            Interest::Both => EventFlags::IN | EventFlags::OUT,
        };
        let data = EventData::new_u64(token as u64);
        match old {
            Interest::Nothing => Ok(epoll::add(&self.epoll, fd, data, flags)?),
            _ => Ok(epoll::modify(&self.epoll, fd, data, flags)?),
        }
    }

    /// Closing a descriptor takes it out of the set, once no duplicate of it is left.
    fn forget(&mut self, _token: usize) {}

    fn wait(&mut self, timeout: Option<Duration>, ready: &mut Vec<Readiness>) -> io::Result<()> {
        match timeout {
            Some(timeout) if self.has_fine_timeouts => self.wait_finely(timeout)?,
            _ => {
                let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
                epoll::wait(
                    &self.epoll,
                    spare_capacity(&mut self.events),
                    timeout.as_ref(),
                )?;
            }
        }
        ready.extend(self.events.drain(..).map(|Event { flags, data, .. }| {
            let hung_up = flags.intersects(EventFlags::RDHUP | EventFlags::HUP | EventFlags::ERR);
            Readiness {
                token: data.u64() as usize,
                readable: hung_up || flags.contains(EventFlags::IN),
                hung_up,
            }
        }));
        Ok(())
    }
}
