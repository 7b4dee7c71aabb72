//! Sets how much freed memory glibc's allocator keeps for reuse.
//!
//! Memory that goes back to the kernel is faulted in again for the next request, which would slow
//! the models that hold a batch of replies. But each process, and each arena of a process, keeps its
//! own freed memory, and the limits on bodies count none of that. So it is given back whenever it
//! could take the process past a limit, and after a burst.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ioduel_common::limits;
use ioduel_common::protocol::MemoryBudget;
use ioduel_sys::proc;
use rustix::process::{Resource, getrlimit};

use crate::args::ServeArgs;
use crate::clock;
use crate::model::Start;
use crate::server::Server;

/// By default, glibc deals a process's threads among this many arenas for each CPU.
const ARENAS_PER_CPU: usize = 8;
/// The least address space that an arena takes.
const ARENA_BYTES: u64 = 64 << 20;
/// The default of `M_MMAP_MAX`.
const MOST_MAPPINGS: u64 = 65_536;
/// A burst is over when few bodies have been reserved for this long.
const CALM_MILLIS: u64 = 2000;

/// The resident bytes before the first request.
static IDLE_BYTES: AtomicU64 = AtomicU64::new(0);
/// When the current burst will be over, or `u64::MAX` if there is none.
static BURST_END_MILLIS: AtomicU64 = AtomicU64::new(u64::MAX);

/// Keeps a freed block only if 32 of its size in every arena would fit the largest limit on bodies.
/// The top of an arena can hold two such blocks, and cannot be trimmed. A threshold in glibc's own
/// environment variables takes precedence.
pub(super) fn configure(server: &Server, args: &ServeArgs, start: Start) {
    let arenas = match start {
        Start::Acceptors(_) => ARENAS_PER_CPU * server.cpus.0.len(),
        _ => server.workers,
    } as u64;
    let memory = (args.upload_memory.0.max(args.reply_memory.0)).max(args.read_memory.0);
    let largest_kept = (memory / arenas / 32).min(limits::BODY as u64 + (1 << 20));
    // Freeing a block raises glibc's threshold to that block's size. Setting `M_MMAP_MAX`, even to
    // its default, then stops the threshold from rising further: see mallopt(3).
    let mut block = Vec::<u8>::new();
    let _ = block.try_reserve_exact(largest_kept as usize);
    drop(std::hint::black_box(block));
    mallopt(libc::M_MMAP_MAX, MOST_MAPPINGS);
    // A small block in a fast bin keeps the free memory below it from joining the arena's top.
    // `malloc_trim` would join the two, and then give back neither.
    mallopt(libc::M_MXFAST, 0);
    IDLE_BYTES.store(resident_bytes(), Relaxed);
    for budget in server.counters.memory_budgets() {
        budget.watch(make_room);
    }
    // Under `ulimit -v`, arenas would take the address space that bodies and stacks need.
    if let Some(space) = getrlimit(Resource::As).current {
        mallopt(
            libc::M_ARENA_MAX,
            (space / 8 / ARENA_BYTES).clamp(1, arenas),
        );
    }
}

/// Gives freed memory back if the process could pass the budget's limit. That allows for none of the
/// reserved bytes being resident yet.
fn make_room(budget: &MemoryBudget) {
    BURST_END_MILLIS.store(clock::millis() + CALM_MILLIS, Relaxed);
    if resident_bytes().saturating_sub(IDLE_BYTES.load(Relaxed)) > budget.free() as u64 {
        trim();
    }
}

/// Gives freed memory back if a burst has just ended. While slow clients still hold its bodies, it
/// does so again after each calm period.
pub(super) fn sweep(server: &Server) {
    let now = clock::millis();
    if BURST_END_MILLIS.load(Relaxed) <= now {
        let budgets = server.counters.memory_budgets();
        let is_held = budgets.into_iter().any(MemoryBudget::is_in_use);
        let end = if is_held { now + CALM_MILLIS } else { u64::MAX };
        BURST_END_MILLIS.store(end, Relaxed);
        trim();
    }
}

/// If that cannot be read, as when no descriptor is left, the answer is the safe one: all.
fn resident_bytes() -> u64 {
    let pages =
        proc::read("/proc/self/statm").and_then(|text| text.split(' ').nth(1)?.parse().ok());
    pages.map_or(u64::MAX, |pages: u64| {
        pages * rustix::param::page_size() as u64
    })
}

fn trim() {
    // SAFETY: it takes an integer, and locks the allocator itself.
    unsafe { libc::malloc_trim(0) };
}

fn mallopt(parameter: c_int, value: u64) {
    // SAFETY: it takes two integers, and locks the allocator itself.
    unsafe { libc::mallopt(parameter, value as c_int) };
}
