//! All that ioduel's servers share. [`front_end`] is the API that a runtime is put under it with.
//!
//! One *session* per connection decides what is to be done, as operations: receive, send, sleep,
//! wait, read or send a file, shut down, close. Three loops execute them and know no HTTP: one on a
//! runtime or on blocking calls, [`readiness`] on epoll, poll or select, and [`uring`] on a ring.
//! [`run`] does the rest: listeners, CPUs, timeouts and signals.
//!
//! The items outside [`front_end`] serve ioduel's own crates, and may change in any release.

#![cfg(target_os = "linux")]
#![warn(missing_docs)]

mod announcement;
mod args;
mod buffers;
mod certificate;
mod clock;
mod deadline;
mod feed;
mod files;
pub mod front_end;
mod hub;
mod launch;
mod ledger;
mod listen;
mod log;
mod model;
pub mod options;
mod party;
pub mod readiness;
mod ring;
mod server;
mod session;
mod stream;
mod upstream;
pub mod uring;
mod wake;
mod worker;

pub use announcement::Announcement;
pub use args::ServeArgs;
pub use launch::run;

/// No lock can be found poisoned, as a panic ends the process.
#[inline]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    (mutex.lock()).unwrap_or_else(std::sync::PoisonError::into_inner)
}
