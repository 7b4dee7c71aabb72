//! The two drivers of ntex's own runtime. ntex's features `neon-polling` and `neon-uring` choose
//! between them in the same way, but would take a build each.

use std::any::Any;

use ntex_net::{Reactor, polling, uring};
use ntex_rt::{BlockFuture, Runner, Runtime};

/// The size that ntex gives its ring.
const ENTRIES: u32 = 2048;

pub enum Driver {
    Polling,
    IoUring,
}

impl Runner for Driver {
    fn block_on(&self, future: BlockFuture) -> Result<(), Box<dyn Any + Send>> {
        let reactor: Box<dyn Reactor> = match self {
            Self::Polling => Box::new(polling::Reactor::new().expect("epoll is available")),
            Self::IoUring => Box::new(uring::Reactor::new(ENTRIES).expect("io_uring is available")),
        };
        ntex_net::with_reactor(&reactor, || {
            Runtime::new(reactor.handle()).block_on(future, &*reactor)
        });
        Ok(())
    }
}
