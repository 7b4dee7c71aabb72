//! What the kernel can say about a machine, and about a server's processes.

mod cores;
mod counters;
pub mod disk;
pub mod doctor;
mod facts;
mod memory;
pub mod overheads;
mod profile;
mod quota;
mod skid;
mod syscalls;
pub mod tax;
mod topology;

pub use cores::CoreCounters;
pub use counters::{Snapshot, tcp_counter};
pub use facts::Host;
pub use memory::settled_memory;
pub use profile::{NO_FRAME_POINTERS, Profiler};
pub use syscalls::SyscallCounter;
pub use topology::Core;
