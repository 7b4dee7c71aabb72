//! Measures what io_uring's advantage depends on: the overhead of a system call, the time to reach
//! another core, and the share of its time that a core loses to stalls.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use ioduel_results::Machine;
use ioduel_sys::cpus::CpuList;

/// A longer gap between two readings of the clock is a stall.
const STALL: Duration = Duration::from_micros(20);
const STALL_SAMPLING_TIME: Duration = Duration::from_millis(150);
const STEPS_PER_BATCH: u32 = 100;
const TIMING_DURATION: Duration = Duration::from_millis(10);
/// The fewest batches to time. One stall can use up all of `TIMING_DURATION`, and would otherwise be the
/// median.
const FEWEST_BATCHES: usize = 9;

/// Measures the machine from `cpu`. `other` is a CPU of another core, for the round trip.
pub fn measure(cpu: usize, other: Option<usize>) -> io::Result<Machine> {
    on_cpu(cpu, || {
        Ok(Machine {
            stalled_share: stalled_share(),
            syscall_ns: syscall_nanos(),
            core_to_core_ns: other.map(round_trip_nanos).transpose()?,
        })
    })
}

/// Runs `job` on a new thread that is kept on `cpu`.
pub fn on_cpu<T: Send>(cpu: usize, job: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let pinned = || CpuList(vec![cpu]).pin(None).and_then(|()| job());
    thread::scope(|scope| scope.spawn(pinned).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub fn syscall_nanos() -> f64 {
    median_nanos(|| _ = black_box(rustix::process::getppid()))
}

/// The median time of one `step`. Steps are timed in batches, so that a stall spoils only its own.
fn median_nanos(mut step: impl FnMut()) -> f64 {
    let (start, mut batches) = (Instant::now(), Vec::new());
    while batches.len() < FEWEST_BATCHES || start.elapsed() < TIMING_DURATION {
        let batch = Instant::now();
        (0..STEPS_PER_BATCH).for_each(|_| step());
        batches.push(batch.elapsed());
    }
    batches.sort();
    batches[batches.len() / 2].as_nanos() as f64 / f64::from(STEPS_PER_BATCH)
}

fn round_trip_nanos(other: usize) -> io::Result<f64> {
    const DONE: u64 = u64::MAX;
    // Odd while it is the other core's move.
    let ball = AtomicU64::new(0);
    let answer = || {
        let pinned = CpuList(vec![other]).pin(None);
        let even = |ball: u64| (ball % 2 == 1 && ball != DONE).then(|| ball + 1);
        while pinned.is_ok()
            && ball.fetch_update(Ordering::Relaxed, Ordering::Relaxed, even) != Err(DONE)
        {
            spin_loop();
        }
        ball.store(DONE, Ordering::Relaxed);
        pinned
    };
    let serve = || {
        let sent = ball.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |ball| {
            ball.checked_add(1)
        });
        while sent.is_ok_and(|before| ball.load(Ordering::Relaxed) == before + 1) {
            spin_loop();
        }
    };
    thread::scope(|scope| {
        let partner = scope.spawn(answer);
        // The partner thread starts on this CPU, and must have left it before the timing begins.
        serve();
        let nanos = median_nanos(serve);
        ball.store(DONE, Ordering::Relaxed);
        partner
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            .map(|()| nanos)
    })
}

fn stalled_share() -> f64 {
    let start = Instant::now();
    let (mut last, mut lost) = (start, Duration::ZERO);
    while last - start < STALL_SAMPLING_TIME {
        let now = Instant::now();
        if now - last > STALL {
            lost += now - last;
        }
        last = now;
    }
    lost.div_duration_f64(last - start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_long_stall_does_not_become_the_median() {
        let mut stall = Some(5 * TIMING_DURATION);
        let nanos = median_nanos(|| stall.take().into_iter().for_each(thread::sleep));
        assert!(
            nanos * f64::from(STEPS_PER_BATCH) < TIMING_DURATION.as_nanos() as f64,
            "{nanos}"
        );
    }
}
