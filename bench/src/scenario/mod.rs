//! What to compare. A scenario comes from a file, built in or the user's, and flags only edit it.

mod backend;
mod edit;
mod entry;
mod file;
mod layer;
mod mix;
mod plan;
mod point;
mod role;
mod settings;
mod source;
mod values;

pub use backend::Backend;
pub use edit::edit;
pub use file::parse;
pub use plan::Plan;
pub use point::{MAX_ROUNDS, Point};
pub use settings::{Settings, role};
pub use source::{BUILT_IN, built_in, load};
pub use values::{FileSet, Warmup};
