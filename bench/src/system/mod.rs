//! What the kernel can say about a machine, and about a server's processes.

mod counters;
pub mod doctor;
mod facts;
mod memory;
mod profile;
mod skid;
mod syscalls;
mod text;

pub use counters::{Snapshot, tcp_counter};
pub use facts::Host;
pub use memory::settled_memory;
pub use profile::Profiler;
pub use syscalls::Census;
use text::read;
