//! The way in to a worker that other threads cannot wake by themselves.

use std::cell::Cell;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, OnceLock};
use std::{io, mem, ptr};

use super::bell::Bell;
use crate::lock;

thread_local! {
    static OWN_DOOR: Cell<*const Door> = const { Cell::new(ptr::null()) };
}

/// Until it is opened, a bell wakes its listener directly from any thread.
#[derive(Default)]
pub(crate) struct Door {
    knocker: OnceLock<UnixStream>,
    posted: Mutex<Vec<Arc<Bell>>>,
}

impl Door {
    /// Makes the calling thread the only one that wakes listeners. It must read the socket, and
    /// call [`Door::answer`] after each read.
    pub fn open(&'static self) -> io::Result<UnixStream> {
        let (knocker, socket) = UnixStream::pair()?;
        knocker.set_nonblocking(true)?;
        (self.knocker.set(knocker)).map_err(|_| io::ErrorKind::AlreadyExists)?;
        OWN_DOOR.set(self);
        Ok(socket)
    }

    pub fn answer(&self) {
        let posted = mem::take(&mut *lock(&self.posted));
        posted.iter().for_each(|bell| bell.wake_listener());
    }

    #[inline]
    pub(super) fn is_elsewhere(&self) -> bool {
        self.knocker.get().is_some() && !ptr::eq(OWN_DOOR.get(), self)
    }

    pub(super) fn post(&self, bell: Arc<Bell>) {
        let mut posted = lock(&self.posted);
        posted.push(bell);
        let is_first = posted.len() == 1;
        drop(posted);
        if let Some(knocker) = self.knocker.get().filter(|_| is_first) {
            // It fails only if earlier knocks are still unread.
            let _ = rustix::io::write(knocker, b"!");
        }
    }
}
