//! Time on a CPU, stamped at each context switch.
//!
//! The scheduler's own CPU clocks can be unfair. When a kernel thread wakes and pre-emption is put
//! off, the time until the switch is charged to that thread and not to the one that ran. A ring
//! model stays in one system call for milliseconds, and so can look a sixth cheaper than it is.

use perf_event::events::Software;
use perf_event::{Builder, Counter};

pub const TASK_CLOCK_REMEDY: &str = "CPU time is from the scheduler's clock, which can flatter io_uring by a sixth on large replies. \
    For the exact one, allow perf_event_open: `sysctl kernel.perf_event_paranoid=2`, and in Docker also in the seccomp profile";

/// A perf counter of the time that a thread, and all that it starts, spend on a CPU.
pub struct TaskClock(Counter);

impl TaskClock {
    /// Starts counting for `thread` (0 is the calling one) and for all that it starts from now on.
    /// Returns `None` if `perf_event_open` fails.
    pub fn open(thread: u32) -> Option<Self> {
        let mut builder = Builder::new(Software::TASK_CLOCK);
        builder
            .observe_pid(thread as i32)
            .inherit(true)
            .enabled(true)
            .build()
            .ok()
            .map(Self)
    }

    pub fn nanos(&mut self) -> Option<u64> {
        self.0.read().ok()
    }
}
