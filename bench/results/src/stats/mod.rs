//! The analysis of a run: from raw rounds to figures, verdicts, and the metric that decides each
//! point. [`summarise`] stores all of it in the results, where the tables, the answer, the gate,
//! `diff` and the stopping rule read it.

pub mod agreement;
mod controlled;
pub mod diff;
mod figure;
pub mod gate;
mod judged;
mod mirror;
mod point;
mod stalls;
pub mod stopping;
mod summary;
mod tails;
#[cfg(test)]
mod tests;
pub mod verdict;

pub use point::{compared_metrics, drift, summarise};
pub use tails::holds_target;
