//! `ioduel worker`: one side of a comparison, driven over standard input and output.
//!
//! A local run and a run across hosts start the same workers; only the command line differs.
//! A worker ends when its input does, or falls silent, and everything that it started ends with it.

mod build;
mod copies;
mod data;
mod engine;
mod external;
mod file_system;
mod files;
pub mod floor;
pub mod guard;
mod identity;
mod launch;
mod limits;
mod listeners;
pub mod orders;
mod processes;
mod reach;
mod ready;
mod resources;
mod scratch;
mod serve;
mod server;
mod setup;
mod startup;
mod tail;
mod wire;

pub use copies::Copies;
pub use data::DirectIo;
pub use external::Readiness;
pub use identity::{GREETING, SELF, identity};
pub use launch::Launch;
pub use limits::{Limits, MAX_HELPERS};
pub use resources::Id;
pub use serve::run;
pub use server::Stopped;
pub use startup::Started;
pub use tail::{Tail, last_lines, quoted};
pub use wire::{LineChannel, SILENCE, SLICE};
