//! One page that opens offline, and needs no script to be read.

mod blocks;
mod flame;
mod page;
mod sections;

pub use page::render;
