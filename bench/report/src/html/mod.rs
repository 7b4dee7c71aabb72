//! One page that opens offline: the blocks of the other formats, and charts between them.

mod axis;
mod blocks;
mod captions;
mod chart;
mod costs;
mod entries;
mod latency;
mod machine;
mod overview;
mod page;
mod profiles;
mod ratios;
mod sections;
mod sweeps;

pub use page::render;
