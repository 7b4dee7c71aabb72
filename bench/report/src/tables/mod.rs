//! The tables: what happened, how sure that is, and why.

mod brief;
mod columns;
mod costs;
mod latency;
mod point;
mod sweeps;
mod workers;

pub use brief::{brief, overview};
pub use costs::{costs, syscalls};
pub use latency::{by_request, stages, tails};
pub use point::{ratios, shown, side_by_side};
pub use sweeps::{across, of_sweep};
pub use workers::workers;
