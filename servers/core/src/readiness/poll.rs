//! poll: the whole list goes to the kernel for each wait, and is scanned on its return.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{io, ptr};

use super::poller::{Interest, Poller, Readiness, timespec};

/// The kernel skips a negative descriptor.
const VACANT: libc::pollfd = libc::pollfd {
    fd: -1,
    events: 0,
    revents: 0,
};

/// The list that `ppoll` takes, indexed by token.
#[derive(Default)]
pub(super) struct Poll(Vec<libc::pollfd>);

impl Poller for Poll {
    fn watch(
        &mut self,
        fd: BorrowedFd<'_>,
        token: usize,
        _old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        self.0.resize(self.0.len().max(token + 1), VACANT);
        let awaiting = |events| libc::pollfd {
            fd: fd.as_raw_fd(),
            events,
            revents: 0,
        };
        self.0[token] = match new {
            Interest::Nothing => VACANT,
            Interest::Read => awaiting(libc::POLLIN),
            Interest::Write => awaiting(libc::POLLOUT),
            Interest::Both => awaiting(libc::POLLIN | libc::POLLOUT),
        };
        Ok(())
    }

    fn forget(&mut self, token: usize) {
        if let Some(entry) = self.0.get_mut(token) {
            *entry = VACANT;
        }
        while self.0.pop_if(|entry| entry.fd < 0).is_some() {}
    }

    fn wait(&mut self, timeout: Option<Duration>, ready: &mut Vec<Readiness>) -> io::Result<()> {
        let (entries, length) = (self.0.as_mut_ptr(), self.0.len() as libc::nfds_t);
        let timeout = timeout.map(timespec);
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: the entries are those of one live vector, and the timeout is live or absent.
        let count = unsafe { libc::ppoll(entries, length, timeout, ptr::null()) };
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
        let active = self
            .0
            .iter()
            .enumerate()
            .filter(|(_, entry)| entry.revents != 0)
            .take(count);
        ready.extend(active.map(|(token, entry)| Readiness {
            token,
            readable: entry.revents != libc::POLLOUT,
            hung_up: false,
        }));
        Ok(())
    }
}
