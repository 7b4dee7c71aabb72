//! All that a front-end is written against. ioduel's own use nothing else.
//!
//! A *front-end* puts one way of waiting for I/O under the shared HTTP code. It has three parts:
//!
//! 1. A [`Model`], which names it, and says what it can do and how its workers are laid out.
//! 2. An implementation of [`Runtime`], which describes the runtime's sockets, timer and files.
//! 3. A start function, which builds the runtime and runs [`run_worker`] on it.
//!
//! Shared code accepts, spawns and wires everything else. Sockets and a timer serve every workload
//! on memory, timers, TLS and subscribers, and each [`Ability`] adds the workloads that need it.
//! A model whose calls block has no runtime, and uses [`run_blocking_worker`].

pub use bytes::Bytes;

pub use crate::announcement::Settings;
pub use crate::blocking::{BlockingConnection, run_blocking_worker};
pub use crate::buffers::{Received, SendBuffer, iovec, read_buffer, read_when_ready};
pub use crate::files::{FileBuffer, Transfer, write_at};
pub use crate::model::{Model, Need, Start};
pub use crate::model_info::{Ability, Family};
pub use crate::options::{Accept, Choice, Options, Preset, Taskrun};
pub use crate::ring::tuning::Tuning;
pub use crate::runtime::{
    File, NoFile, Reader, Runnable, Runtime, Writer, run_worker, run_workers,
};
pub use crate::server::Server;
pub use crate::tune;
pub use crate::wake::yield_through_wake_socket;
pub use crate::worker::Worker;
