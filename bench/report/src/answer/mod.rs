//! The answer: one sentence on the scenario's question, a few further points, and how far to trust
//! them. Each kind of finding is a type with one template, in a file of its own.

mod best;
mod compose;
mod contest;
mod effect;
mod finding;
mod gaps;
mod growth;
mod range;
mod reasons;
mod scope;
mod split;
mod troubles;
mod trust;
mod wording;

pub use compose::{Answer, Focus, of};
