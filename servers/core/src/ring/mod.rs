//! What every io_uring model asks of the kernel before it starts.

pub(crate) mod helpers;
pub(crate) mod probe;
pub(crate) mod tuning;
