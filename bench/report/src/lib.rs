//! A run's analysis for people. The terminal, Markdown and the page draw the same [`Block`]s.
//!
//! This crate does no statistics, and does not depend on the crate that does.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

pub mod answer;
mod block;
mod chart;
mod csv;
mod describe;
mod details;
pub mod diff;
mod differences;
mod document;
mod flame;
mod html;
mod markdown;
mod profile;
mod terminal;
mod text;

pub use block::{Block, Grid};
pub use chart::files as chart_files;
pub use describe::scenario_toml;
pub use details::latency;
pub use document::{Format, render};
pub use flame::flame_graph;
pub use terminal::Terminal;
