//! HTTP/1.x for one connection: [`Event`]s go in, and [`Step`]s and an [`Output`] come out.
//!
//! This module serves ioduel's own crates. Its items may change in any release.

mod machine;
mod pass;
mod step;

pub use crate::call::{Exchange, Progress};
pub use crate::event::{ServerEvent, no_events};
pub use crate::failure::UNAVAILABLE;
pub use crate::framing::LAST_CHUNK;
pub use crate::io::{BlockRequest, Job, Offsets, Record, Services, UNNAMED_UPSTREAM};
pub use crate::memory::{MemoryBudget, Reservation};
pub use crate::mirror::{CopiedReply, Mirror};
pub use crate::output::Output;
pub use crate::specimen::Specimen;
pub use machine::Protocol;
pub use step::{Context, Ending, Event, Step, Waiting};
