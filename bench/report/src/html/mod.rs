//! One page that opens offline. Its charts are HTML and SVG that need no script to be read.
//!
//! `scale`, `figure`, `bars` and `lines` draw plain data. `answer`, `latency`, `costs` and `flame`
//! choose that data from a `view` of the run, and `sections` and `page` put the charts in order.

mod answer;
mod bars;
mod blocks;
mod costs;
mod entries;
mod figure;
mod flame;
mod latency;
mod lines;
mod page;
mod scale;
mod sections;
mod view;

pub use page::render;
