//! The two ways in which a client's commands reach the kernel.

mod epoll;
mod uring;
mod wire;

use std::io;
use std::sync::Arc;

pub use self::wire::{Clock, IoEngine};
use crate::dial::Dialer;
use crate::flags::Engine;
use crate::script::Script;

/// Creates an engine of the given kind. Call it on the thread that will poll.
pub fn start(
    engine: Engine,
    connections: usize,
    dialer: Dialer,
    script: Arc<Script>,
    clock: Clock,
) -> io::Result<Box<dyn IoEngine>> {
    Ok(match engine {
        Engine::Uring => Box::new(uring::Uring::new(connections, dialer, script, clock)?),
        Engine::Epoll => Box::new(epoll::Epoll::new(connections, dialer, script, clock)?),
    })
}
