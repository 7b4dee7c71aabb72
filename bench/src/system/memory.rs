//! Memory in use, for telling what a connection costs.

use std::time::Duration;

use procfs::{Current, Meminfo};
use serde::{Deserialize, Serialize};

use super::read;
use ioduel_sys::tree;

/// In bytes.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Memory {
    /// The server's anonymous resident pages.
    pub user: f64,
    /// The whole host's slabs, kernel stacks, page tables and socket buffers.
    pub kernel: Option<f64>,
}

impl Memory {
    /// Waits for the kernel's figure to rest, since it frees an earlier server's sockets lazily.
    pub fn settled(root: u32) -> Self {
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
        Self {
            user: kibibytes as f64 * 1024.0,
            kernel: kernel.map(|bytes| bytes as f64),
        }
    }

    pub fn growth_each(self, earlier: Self, count: usize) -> Self {
        let each = |now: f64, then: f64| (now - then) / count as f64;
        Self {
            user: each(self.user, earlier.user),
            kernel: self
                .kernel
                .zip(earlier.kernel)
                .map(|(now, then)| each(now, then)),
        }
    }

    pub fn total(self) -> Option<f64> {
        Some(self.user + self.kernel?)
    }
}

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
