//! The answer: a few plain sentences, the largest effects first, and how far to trust them.

mod compose;
mod finding;
mod point;
mod reasons;
mod sweeps;
mod tails;
mod tls;
mod troubles;
mod trust;
mod waits;
mod wording;

pub use compose::{Answer, of, within};
pub use point::unanswerable;
pub use tails::missed_target;
