//! The load generator.
//!
//! [`Flags`] become a [`Spec`] (whom to ask, what, and over how many connections) and
//! [`Turn`]s (how fast, for how long). A [`Generator`] runs turns and yields a [`Tally`].
//! Each of its threads holds a `client`, which decides and counts but does no I/O, and an
//! `engine`, which does nothing else.

#![cfg(target_os = "linux")]

mod client;
pub mod command;
mod dial;
mod engine;
mod fetch;
mod flags;
mod generator;

mod recorder;
mod reply;
mod request;
mod schedule;
mod script;
mod spec;
mod summary;

mod target;
mod worker;

pub use fetch::fetch;
pub use flags::{Arrivals, Engine, Flags};
pub use generator::Generator;
pub use request::Request;
pub use spec::{Lap, Spec, Turn};

/// Nanoseconds: a length of time, or an instant on a generator's clock.
type Nanos = u64;

const MILLISECOND: Nanos = 1_000_000;
const SECOND: Nanos = 1_000_000_000;
const NEVER: Nanos = Nanos::MAX;

fn nanos(duration: std::time::Duration) -> Nanos {
    duration.as_secs() * SECOND + Nanos::from(duration.subsec_nanos())
}

/// Like `anyhow::ensure`, for what is the user's mistake.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        anyhow::ensure!($condition, ioduel_sys::units::Usage(format!($($message)+)))
    };
}
use require;
