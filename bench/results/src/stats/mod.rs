//! From raw rounds to figures and verdicts.

pub mod agreement;
mod controlled;
pub mod diff;
mod figure;
pub mod gate;
mod point;
mod stalls;
mod summary;
mod tails;
#[cfg(test)]
mod tests;
pub mod verdict;

pub use point::{drift, judged, summarise};
pub use summary::is_refusal;
pub use tails::holds_target;
