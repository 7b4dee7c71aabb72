//! Memory in use, for telling what a connection costs.

use std::time::Duration;

use ioduel_results::Memory;
use ioduel_sys::proc;

/// The kernel's memory that grows with sockets and threads, over the whole machine.
fn kernel_bytes() -> Option<u64> {
    let (memory, sockets) = (
        proc::read("/proc/meminfo")?,
        proc::read("/proc/net/sockstat")?,
    );
    let buffer_pages: u64 = sockets
        .lines()
        .find(|line| line.starts_with("TCP:"))?
        .rsplit(' ')
        .next()?
        .parse()
        .ok()?;
    let kibibytes = ["Slab", "KernelStack", "PageTables"].map(|key| proc::number(&memory, key));
    let kibibytes: u64 = kibibytes.into_iter().sum::<Option<_>>()?;
    Some(kibibytes * 1024 + buffer_pages * rustix::param::page_size() as u64)
}

/// The memory of these processes, and the kernel's.
///
/// It waits for the kernel's figure to stop changing, since the kernel frees an earlier server's sockets lazily.
pub fn settled_memory(pids: &[u32]) -> Memory {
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
    let kibibytes: u64 = pids
        .iter()
        .filter_map(|pid| proc::number(&proc::read(format!("/proc/{pid}/status"))?, "RssAnon"))
        .sum();
    Memory {
        user: kibibytes as f64 * 1024.0,
        kernel: kernel.map(|bytes| bytes as f64),
    }
}
