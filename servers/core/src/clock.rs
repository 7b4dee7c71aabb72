//! The time, as cheaply as a request can have it: from the coarse clocks, with no system call.

use std::cell::Cell;
use std::time::SystemTime;

use rustix::time::{ClockId, clock_gettime};

/// Milliseconds on a monotonic clock that advances with the kernel's tick.
#[inline]
pub(crate) fn millis() -> u64 {
    let now = clock_gettime(ClockId::MonotonicCoarse);
    now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}

/// The `Date` header's value, refreshed ten times a second.
#[inline]
pub(crate) fn date(millis: u64) -> [u8; 29] {
    thread_local!(static CACHED: Cell<(u64, [u8; 29])> = const { Cell::new((0, [0; 29])) });
    let (until, mut date) = CACHED.get();
    if millis >= until {
        date.copy_from_slice(httpdate::fmt_http_date(SystemTime::now()).as_bytes());
        CACHED.set((millis + 100, date));
    }
    date
}
