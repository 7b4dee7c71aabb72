//! poll: the whole list goes to the kernel for each wait, and is scanned on its return.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use super::{Interest, Poller, Ready};
use crate::server::Server;

/// The kernel skips a negative descriptor.
const VACANT: libc::pollfd = libc::pollfd {
    fd: -1,
    events: 0,
    revents: 0,
};

/// Indexed by token.
pub(crate) struct Poll(Vec<libc::pollfd>);

impl Poller for Poll {
    fn new(_server: &Server) -> io::Result<Self> {
        Ok(Self(Vec::new()))
    }

    fn watch(
        &mut self,
        fd: BorrowedFd<'_>,
        token: usize,
        _old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        self.0.resize(self.0.len().max(token + 1), VACANT);
        self.0[token] = match new {
            Interest::Nothing => VACANT,
            Interest::Read => libc::pollfd {
                fd: fd.as_raw_fd(),
                events: libc::POLLIN,
                revents: 0,
            },
            Interest::Write => libc::pollfd {
                fd: fd.as_raw_fd(),
                events: libc::POLLOUT,
                revents: 0,
            },
        };
        Ok(())
    }

    fn forget(&mut self, token: usize) {
        if let Some(entry) = self.0.get_mut(token) {
            *entry = VACANT;
        }
        while self.0.pop_if(|entry| entry.fd < 0).is_some() {}
    }

    fn wait(&mut self, timeout: Option<Duration>, ready: &mut Vec<Ready>) -> io::Result<()> {
        let millis = timeout.map_or(-1, |timeout| {
            timeout
                .as_micros()
                .div_ceil(1000)
                .try_into()
                .unwrap_or(i32::MAX)
        });
        // SAFETY: the pointer and the length are those of one live vector.
        let count =
            unsafe { libc::poll(self.0.as_mut_ptr(), self.0.len() as libc::nfds_t, millis) };
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
        let active = self
            .0
            .iter()
            .enumerate()
            .filter(|(_, entry)| entry.revents != 0)
            .take(count);
        ready.extend(active.map(|(token, entry)| Ready {
            token,
            readable: entry.revents != libc::POLLOUT,
            hung_up: false,
        }));
        Ok(())
    }
}
