//! HTTP/1.x for one connection: [`Event`]s go in, and [`Step`]s and an [`Output`] come out.
//!
//! This module serves ioduel's own crates. Its items may change in any release.

mod machine;
mod pass;
mod step;

pub use crate::call::{Exchange, Progress};
pub use crate::io::{Job, Services, UNNAMED_UPSTREAM};
pub use crate::output::Output;
pub use crate::upload_memory::UploadMemory;
pub use machine::Protocol;
pub use step::{Context, Ending, Event, Step, Waiting};
