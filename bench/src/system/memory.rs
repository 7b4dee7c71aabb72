//! Memory in use, for telling what a connection costs.

use std::time::Duration;

use ioduel_results::Memory;
use ioduel_sys::tree;
use procfs::{Current, Meminfo};

use super::read;

fn kernel_bytes() -> Option<u64> {
    let (memory, sockets) = (Meminfo::current().ok()?, read("/proc/net/sockstat")?);
    let buffer_pages: u64 = sockets
        .lines()
        .find(|line| line.starts_with("TCP:"))?
        .rsplit(' ')
        .next()?
        .parse()
        .ok()?;
    Some(
        memory.slab
            + memory.kernel_stack?
            + memory.page_tables?
            + buffer_pages * procfs::page_size(),
    )
}

/// Waits for the kernel's figure to rest, since it frees an earlier server's sockets lazily.
pub fn settled_memory(root: u32) -> Memory {
    let mut kernel = kernel_bytes();
    for _ in 0..30 {
        std::thread::sleep(Duration::from_millis(100));
        let earlier = std::mem::replace(&mut kernel, kernel_bytes());
        if earlier
            .zip(kernel)
            .is_none_or(|(earlier, now)| earlier.abs_diff(now) < 64 * 1024)
        {
            break;
        }
    }
    let kibibytes: u64 = tree::descendants(root)
        .iter()
        .filter_map(|process| process.status().ok()?.rssanon)
        .sum();
    Memory {
        user: kibibytes as f64 * 1024.0,
        kernel: kernel.map(|bytes| bytes as f64),
    }
}
