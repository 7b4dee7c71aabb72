//! The kernel's threads that do what a ring cannot do without blocking.

use std::io;

use io_uring::IoUring;
use ioduel_sys::cpus::CpuList;

/// Keeps the calling thread's io_uring helper threads on `cpus`. They ignore their creator's
/// affinity, and would borrow the load generator's core. They belong to the thread, not to a ring,
/// so any ring will do.
pub(crate) fn pin(cpus: &CpuList) -> io::Result<()> {
    // SAFETY: all zeroes is the empty set.
    let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
    for &cpu in &cpus.0 {
        // SAFETY: a `CpuList` holds no number past the size of a `cpu_set_t`.
        unsafe { libc::CPU_SET(cpu, &mut set) };
    }
    match IoUring::new(2)?.submitter().register_iowq_aff(&set) {
        // Before Linux 5.14.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
        result => result,
    }
}
