//! select: bit sets go to the kernel for each wait. C's `fd_set` ends at descriptor 1,023, but the
//! system call takes any size, so these grow with the highest descriptor.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use rustix::event::{
    FdSetElement, FdSetIter, fd_set_insert, fd_set_num_elements, fd_set_remove, select,
};

use super::poller::{Interest, Poller, Readiness};

/// The sets that `select` takes, as a [`Poller`].
#[derive(Default)]
pub(super) struct Select {
    /// Descriptors by token, and tokens by descriptor.
    descriptors: Vec<Option<RawFd>>,
    tokens: Vec<usize>,
    read: Vec<FdSetElement>,
    write: Vec<FdSetElement>,
}

impl Poller for Select {
    fn watch(
        &mut self,
        fd: BorrowedFd<'_>,
        token: usize,
        _old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        self.forget(token);
        let fd = fd.as_raw_fd();
        self.descriptors
            .resize(self.descriptors.len().max(token + 1), None);
        self.tokens
            .resize(self.tokens.len().max(fd as usize + 1), 0);
        (self.descriptors[token], self.tokens[fd as usize]) = (Some(fd), token);
        let elements = fd_set_num_elements(self.tokens.len(), self.tokens.len() as RawFd);
        self.read.resize(elements, FdSetElement::default());
        self.write.resize(elements, FdSetElement::default());
        match new {
            Interest::Nothing => {}
            Interest::Read => fd_set_insert(&mut self.read, fd),
            Interest::Write => fd_set_insert(&mut self.write, fd),
            Interest::Both => {
                fd_set_insert(&mut self.read, fd);
                fd_set_insert(&mut self.write, fd);
            }
        }
        Ok(())
    }

    fn forget(&mut self, token: usize) {
        if let Some(fd) = self.descriptors.get_mut(token).and_then(Option::take) {
            fd_set_remove(&mut self.read, fd);
            fd_set_remove(&mut self.write, fd);
        }
    }

    fn wait(&mut self, timeout: Option<Duration>, ready: &mut Vec<Readiness>) -> io::Result<()> {
        let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
        let (mut read, mut write) = (self.read.clone(), self.write.clone());
        // SAFETY: the loop forgets a descriptor before it closes it, so all in the sets are open.
        unsafe {
            select(
                self.tokens.len() as RawFd,
                Some(&mut read),
                Some(&mut write),
                None,
                timeout.as_ref(),
            )
        }?;
        for (set, readable) in [(read, true), (write, false)] {
            ready.extend(FdSetIter::new(&set).map(|fd| Readiness {
                token: self.tokens[fd as usize],
                readable,
                hung_up: false,
            }));
        }
        Ok(())
    }
}
