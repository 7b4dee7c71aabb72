//! All that ioduel's servers share. To run this code on a runtime, implement the [`front_end`] API.
//!
//! Everything that a worker runs is a *task*: a client's session, a connection to an upstream, a
//! writer of the log. A task never waits, and does no socket I/O. It asks for *operations*, such as
//! receive, send, sleep or write, and is told their outcomes. Four loops execute them, and know no
//! HTTP: one on any async runtime, one on blocking calls, [`readiness`] on epoll, poll or select,
//! and [`uring`] on io_uring.
//! [`run`] does the rest: listeners, CPUs, timeouts and signals.
//!
//! The items outside [`front_end`] serve ioduel's own crates, and may change in any release.

#![cfg(target_os = "linux")]
#![warn(missing_docs)]

mod announcement;
mod args;
mod blocking;
mod blocks;
mod buffers;
mod certificate;
mod clock;
mod context;
mod counters;
mod deadline;
mod departure;
mod events;
mod files;
pub mod front_end;
mod keyed;
mod launch;
mod listen;
mod log;
mod min_wait;
mod model;
mod model_info;
mod op;
pub mod options;
pub mod readiness;
mod ring;
mod runtime;
mod scheduler;
mod server;
mod session;
mod spares;
mod task;
#[cfg(test)]
mod tests;
mod upstream;
pub mod uring;
mod wake;
mod worker;

pub use announcement::Announcement;
pub use args::ServeArgs;
pub use launch::run;

/// Locks a mutex. None can be found poisoned, as a panic ends the process.
#[inline]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    (mutex.lock()).unwrap_or_else(std::sync::PoisonError::into_inner)
}
