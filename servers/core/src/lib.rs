//! All that ioduel's servers share, and the API that a front-end is written against.
//!
//! A *front-end* puts one way of waiting for I/O under the shared HTTP code. It has three parts:
//!
//! 1. A [`Model`], which names it, lists its [`options`], and says how its workers are laid out.
//! 2. A start function. It is given a [`Worker`], builds its runtime, reports that it is
//!    [ready](Reporter::report), and accepts for ever.
//! 3. An implementation of [`stream::Stream`], to hand to [`stream::serve`] for each connection.
//!    With [`stream::Connect`] too, its handlers can call other servers.
//!
//! [`run`] does the rest: listeners, CPUs, timeouts and signals.
//!
//! Beneath, one *session* per connection decides what is to be done, as operations: receive, send,
//! sleep, wait for the handler, read a file, shut down, close. Three loops execute them and know no HTTP: [`stream`] on
//! a runtime or on blocking calls, [`readiness`] on epoll, poll or select, and [`uring`] on a ring.
//!
//! This crate serves ioduel's own crates. Its items may change in any release.

#![cfg(target_os = "linux")]
#![warn(missing_docs)]

mod announcement;
mod args;
pub mod buffers;
mod certificate;
mod clock;
mod deadline;
mod files;
mod hub;
mod launch;
mod ledger;
mod listen;
mod model;
pub mod options;
mod party;
pub mod readiness;
mod ring;
mod server;
mod session;
pub mod stream;
mod upstream;
pub mod uring;
mod wake;
mod worker;

pub use announcement::{Announcement, Settings};
pub use args::ServeArgs;
pub use files::read_at;
pub use hub::Hub;
pub use launch::run;
pub use model::{Family, Model, Need, Start};
pub use ring::tuning::Tuning;
pub use server::Server;
pub use worker::{Reporter, Worker};

/// No lock can be found poisoned, as a panic ends the process.
#[inline]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    (mutex.lock()).unwrap_or_else(std::sync::PoisonError::into_inner)
}
