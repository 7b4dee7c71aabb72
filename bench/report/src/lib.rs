//! Results for people. Each format draws the same [`Block`]s, which come from the results alone.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod answer;
mod block;
mod caveats;
mod csv;
mod describe;
pub mod diff;
mod differences;
mod document;
mod figures;
mod flame;
pub mod format;
pub mod gate;
mod html;
mod legend;
mod markdown;
mod peers;
mod profile;
mod reading;
mod remarks;
mod render;
pub mod repeat;
mod sweep;
mod tables;
mod terminal;
#[cfg(test)]
mod tests;
mod text;

pub use answer::{Answer, Focus};
pub use block::{Block, Table};
pub use describe::{cell_title, scenario_toml};
pub use flame::flame_graph;
pub use format::printable;
pub use render::{Format, render};
pub use terminal::{Terminal, first_figures};
pub use text::render as text;
