//! One thread's io_uring, as the `uring` server and the load generator both drive it.

mod buffers;
mod queue;
#[cfg(test)]
mod tests;

pub use buffers::FilledBuffer;
pub use queue::{BUFFER_GROUP, Completion, Immediate, OperationId, Ring, count};
