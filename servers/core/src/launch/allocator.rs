//! Sets how much freed memory glibc's allocator keeps for reuse.
//!
//! Memory that goes back to the kernel is faulted in again for the next request, which would slow
//! the models that hold a batch of replies. But each process, and each arena of a process, keeps its
//! own freed memory, and the limits on bodies count none of that.

use std::ffi::c_int;

use ioduel_common::limits;
use rustix::process::{Resource, getrlimit};

use crate::args::ServeArgs;
use crate::model::Start;
use crate::server::Server;

/// By default, glibc deals a process's threads among this many arenas for each CPU.
const ARENAS_PER_CPU: usize = 8;
/// The least address space that an arena takes.
const ARENA_BYTES: u64 = 64 << 20;
/// The default of `M_MMAP_MAX`.
const MOST_MAPPINGS: u64 = 65_536;

/// Keeps a freed block only if four of its size in every arena would fit the largest limit on
/// bodies. A threshold in glibc's own environment variables takes precedence.
pub(super) fn configure(server: &Server, args: &ServeArgs, start: Start) {
    let arenas = match start {
        Start::Acceptors(_) => ARENAS_PER_CPU * server.cpus.0.len(),
        _ => server.workers,
    } as u64;
    let memory = (args.upload_memory.0.max(args.reply_memory.0)).max(args.read_memory.0);
    let largest_kept = (memory / arenas / 4).min(limits::BODY as u64 + (1 << 20));
    // Freeing a block raises glibc's threshold to that block's size. Setting `M_MMAP_MAX`, even to
    // its default, then stops the threshold from rising further: see mallopt(3).
    let mut block = Vec::<u8>::new();
    let _ = block.try_reserve_exact(largest_kept as usize);
    drop(std::hint::black_box(block));
    mallopt(libc::M_MMAP_MAX, MOST_MAPPINGS);
    // Under `ulimit -v`, arenas would take the address space that bodies and stacks need.
    if let Some(space) = getrlimit(Resource::As).current {
        mallopt(
            libc::M_ARENA_MAX,
            (space / 8 / ARENA_BYTES).clamp(1, arenas),
        );
    }
}

fn mallopt(parameter: c_int, value: u64) {
    // SAFETY: it takes two integers, and locks the allocator itself.
    unsafe { libc::mallopt(parameter, value as c_int) };
}
