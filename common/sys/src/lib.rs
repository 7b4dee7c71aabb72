//! What the servers, the load generator and the `ioduel` program all ask of Linux.
//!
//! This crate serves ioduel's own crates. Its items may change in any release.

#![cfg(target_os = "linux")]

pub mod console;
pub mod cpus;
pub mod proc;
pub mod ring;
pub mod task_clock;
pub mod tree;
pub mod units;
