//! Which engine a load host can give to every generator of a run.

use std::net::Ipv4Addr;

use anyhow::Result;
use ioduel_load::{Engine, Flags, Generator, Request, Spec};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

/// Chooses the engine for `rings` generators that are open at once, each with up to `connections`.
pub fn choose(rings: usize, connections: usize) -> Result<Engine> {
    let exempt = capabilities(None)?
        .effective
        .contains(CapabilitySet::IPC_LOCK);
    let limit = getrlimit(Resource::Memlock).current.filter(|_| !exempt);
    // A ring's queues count as locked memory, of which the servers' rings need their half.
    let each = (64 << 10) + 64 * connections.min(8192);
    if limit.is_some_and(|limit| (2 * rings * each) as u64 > limit) {
        return Ok(Engine::Epoll);
    }
    let flags = Flags::default();
    let mix = vec![Request::new(&flags, "/", None)];
    let spec = Spec::new(&flags, (Ipv4Addr::LOCALHOST, 0).into(), "localhost", mix)?;
    Ok(Generator::new(spec)?.engine())
}
