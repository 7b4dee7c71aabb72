//! The kernel's threads that do what a ring cannot do without blocking.

use std::io;

use io_uring::IoUring;
use ioduel_sys::cpus::CpuList;

/// Sets where the calling thread's io_uring helper threads run, and how many there may be. They
/// belong to the thread and not to a ring, so any ring will do for setting this.
///
/// Left alone, they ignore their creator's affinity and would borrow the load generator's core. And
/// there would be at most four for each CPU, and no more than the thread's first ring has entries,
/// while a pool of threads grows to hundreds.
pub(crate) fn configure(cpus: &CpuList, most: usize) -> io::Result<()> {
    // SAFETY: all zeroes is the empty set.
    let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
    for &cpu in &cpus.0 {
        // SAFETY: a `CpuList` holds no number past the size of a `cpu_set_t`.
        unsafe { libc::CPU_SET(cpu, &mut set) };
    }
    let ring = IoUring::new(2)?;
    // The first limit is for work on files. Zero leaves the other, for sockets and pipes, as it is.
    let limit = || (ring.submitter()).register_iowq_max_workers(&mut [most as u32, 0]);
    match (ring.submitter().register_iowq_aff(&set)).and_then(|()| limit()) {
        // Linux has the first call since 5.14, and the second since 5.15.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
        result => result,
    }
}
