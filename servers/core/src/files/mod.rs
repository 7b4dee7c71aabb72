//! The files that are served: opening them, keeping them open, and the ways to send one.

mod cache;
mod root;
mod transfer;

pub(crate) use self::cache::Cache;
pub(crate) use self::root::Root;
pub use self::root::{read_at, write_at};
pub use self::transfer::Transfer;
pub(crate) use self::transfer::{Pipe, Splice};
