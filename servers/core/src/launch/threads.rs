//! Workers as threads, and the thread that watches over them.

use std::net::TcpListener;
use std::num::NonZeroU64;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{fmt, io, process, thread};

use anyhow::Context;
use ioduel_sys::console::say;
use ioduel_sys::cpus::CpuList;

use super::signals::Signals;
use crate::context::WorkerContext;
use crate::listen;
use crate::ring::{helpers, probe};
use crate::server::Server;

/// How long replies in progress get after a signal.
pub(super) const DRAIN: Duration = Duration::from_secs(4);

pub(super) fn die(cause: fmt::Arguments<'_>) -> ! {
    say(format_args!("error: a worker died: {cause}"));
    process::exit(1)
}

/// Starts a worker on `cpus`. If it ever returns, the process ends.
pub(super) fn spawn(
    server: &'static Server,
    uses_ring: bool,
    cpus: CpuList,
    run: impl FnOnce() -> io::Result<()> + Send + 'static,
) -> anyhow::Result<()> {
    let work = move || {
        cpus.pin(None)?;
        // By default the kernel may end any timed wait 50 µs late, except for a ring's.
        rustix::thread::set_current_timer_slack(Some(NonZeroU64::MIN))?;
        if uses_ring {
            helpers::configure(&server.cpus, server.helper_threads)?;
        }
        run()
    };
    let thread = thread::Builder::new()
        .name("worker".to_owned())
        .spawn(move || match work() {
            Err(error) if uses_ring && error.kind() == io::ErrorKind::OutOfMemory => {
                die(format_args!("{error}; {}", probe::MEMLOCK_REMEDY))
            }
            Err(error) => die(format_args!("{error}")),
            Ok(()) => die(format_args!("its loop ended")),
        });
    thread.map(drop).context("cannot start a worker thread")
}

/// Sweeps for timeouts until a signal comes, then waits for the replies in progress. A forked
/// worker has no `listeners` to stop.
pub(super) fn supervise(
    server: &Server,
    contexts: &[&WorkerContext],
    signals: &Signals,
    listeners: &[TcpListener],
) {
    // A sweep returns how many workers have a reply in progress.
    let sweep = || contexts.iter().filter(|context| context.sweep()).count();
    while signals.wait(server.sweep_period()).is_none() {
        sweep();
        #[cfg(target_env = "gnu")]
        super::allocator::sweep(server);
    }
    server.draining.store(true, Ordering::Relaxed);
    listen::stop(listeners);
    let end = Instant::now() + DRAIN;
    // A child hears twice when the whole group is signalled: once more from its parent.
    let is_child = listeners.is_empty();
    // The first wait lets a worker pick up what has already arrived. A second signal ends it all.
    while (signals.wait(Duration::from_millis(20)).is_none() || is_child) && Instant::now() < end {
        if sweep() == 0 {
            break;
        }
    }
}
