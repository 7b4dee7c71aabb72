//! From raw rounds to figures and verdicts.

pub mod agreement;
pub mod diff;
mod figure;
pub mod gate;
mod point;
mod summary;
#[cfg(test)]
mod tests;
pub mod verdict;

pub use point::{drift, judged, summarise};
pub use summary::is_refusal;
