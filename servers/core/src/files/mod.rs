//! The files that are served: opening them, keeping them open, and the ways to send one.

mod buffer;
mod cache;
mod root;
mod transfer;

pub use self::buffer::FileBuffer;
pub(crate) use self::cache::Cache;
pub(crate) use self::root::Root;
pub use self::root::write_at;
pub use self::transfer::Transfer;
pub(crate) use self::transfer::{Pipe, Splice};
