//! All that a front-end is written against. ioduel's own use nothing else.
//!
//! A *front-end* puts one way of waiting for I/O under the shared HTTP code. It has three parts:
//!
//! 1. A [`Model`], which names it, and says what it can do and how its workers are laid out.
//! 2. A start function. It is given a [`Worker`], builds its runtime, reports that it is
//!    [ready](Reporter::report), and accepts for ever.
//! 3. A socket that implements [`Reader`], [`Writer`] and [`Stream`], to hand to [`serve`] for each
//!    connection.
//!
//! That is enough for every workload on memory, timers, TLS and subscribers. Each [`Ability`] adds
//! the workloads that need it. Listeners, CPUs, timeouts and signals are taken care of.

pub use bytes::Bytes;

pub use crate::announcement::Settings;
pub use crate::buffers::{Out, iovec, lend, with_scratch};
pub use crate::files::{Transfer, read_at};
pub use crate::hub::Hub;
pub use crate::log::write_at;
pub use crate::model::{Ability, Family, Model, Need, Start};
pub use crate::options::{Accept, Choice, Options, Taskrun};
pub use crate::ring::tuning::Tuning;
pub use crate::server::Server;
pub use crate::stream::{
    Connect, Errand, File, NoFile, Reader, Stream, Writer, back_off, errands, keep_log,
    relay_wakes, serve,
};
pub use crate::tune;
pub use crate::worker::{Reporter, Worker};
