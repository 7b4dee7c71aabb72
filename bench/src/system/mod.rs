//! What the kernel can say about a machine, and about a server's processes.

mod counters;
pub mod doctor;
mod facts;
mod memory;

mod profile;
mod skid;
mod syscalls;

pub use counters::{Snapshot, tcp_counter};
pub use facts::Host;
pub use memory::settled_memory;
pub use profile::Profiler;
pub use syscalls::Census;

/// A small file of /proc or /sys, trimmed.
fn read(path: impl AsRef<std::path::Path>) -> Option<String> {
    std::fs::read_to_string(path)
        .ok()
        .map(|text| text.trim().to_owned())
}
