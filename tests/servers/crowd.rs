//! Thousands of clients at once.

use std::sync::{Condvar, Mutex};

use rustix::process::{Resource, getrlimit};

use crate::client::Client;
use crate::support::Server;

static TAKEN: Mutex<usize> = Mutex::new(0);
static RETURNED: Condvar = Condvar::new();

/// A share of this process's descriptors, which the tests with crowds take turns at.
pub struct Share(pub usize);

impl Share {
    pub fn take(wanted: usize) -> Share {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        // The cap leaves ports for the other tests' servers to listen on.
        let all = (limit as usize).min(17_000) - 800;
        let share = wanted.min(all);
        let taken = RETURNED.wait_while(TAKEN.lock().unwrap(), |taken| *taken + share > all);
        *taken.unwrap() += share;
        Share(share)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        *TAKEN.lock().unwrap() -= self.0;
        RETURNED.notify_all();
    }
}

pub fn crowd(server: &Server, share: &Share) -> Vec<Client> {
    let join = |index: usize| {
        // Keeps the listen queue from overflowing, which would cost a second each time.
        if index.is_multiple_of(500) {
            Client::connect(server).hello();
        }
        Client::connect(server)
    };
    (0..share.0).map(join).collect()
}
