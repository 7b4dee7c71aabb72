//! The load generator.
//!
//! [`Flags`] become a [`Spec`] (whom to ask, what, and over how many connections) and
//! [`Turn`]s (how fast, for how long). A [`Generator`] runs turns and yields a [`Tally`].
//! Each of its threads holds a `client`, which decides and counts but does no I/O, and an
//! `engine`, which does nothing else.

#![cfg(target_os = "linux")]

mod blocking;
mod client;
pub mod command;
mod dial;
mod early_end;
mod engine;
mod fetch;
mod flags;
mod generator;
mod load_thread;
mod opening;
mod progress;
mod publishing;
mod recorder;
pub mod reply;
mod request;
mod schedule;
mod script;
mod spec;
mod sse;
mod summary;
mod target;
mod time;
mod usage;
mod windows;

pub use fetch::{Fetched, OtherProtocol, WholeReply, fetch, fetch_whole};
pub use flags::{Arrivals, CountOrPercent, Engine, Flags};
pub use generator::Generator;
pub use request::Request;
pub use spec::{Spec, Totals, Turn};
pub use target::Target;

use time::{MILLISECOND, NEVER, Nanos, SECOND, nanos};
use usage::require;
