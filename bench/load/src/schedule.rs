//! When one thread's requests are due. Arrivals are computed as they are taken, so a
//! backlog costs no memory.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Arrivals, NEVER, Nanos, SECOND, Turn, nanos};

/// A backlog is written off in about this many steps, however long it is.
const BACKLOG_STEPS: f64 = 100_000.0;

/// A thread's place among its generator's threads.
#[derive(Clone, Copy)]
pub struct Share {
    pub index: usize,
    pub threads: usize,
}

impl Share {
    /// This thread's part of `total`. The parts add up exactly.
    pub fn of(self, total: u64) -> u64 {
        let threads = self.threads as u64;
        total / threads + u64::from((self.index as u64) < total % threads)
    }

    /// A generator that differs for each seed, thread and purpose.
    pub fn random(self, seed: u64, purpose: u64) -> Xoshiro256PlusPlus {
        let base: u64 = Xoshiro256PlusPlus::seed_from_u64(seed).random();
        Xoshiro256PlusPlus::seed_from_u64(base ^ (purpose << 32) ^ self.index as u64)
    }
}

/// The arrival times of one thread's requests in one turn.
pub struct Schedule {
    pub start: Nanos,
    pub end: Nanos,
    /// Requests that the turn's count still allows.
    pub left: u64,
    /// Requests per second over all threads; `None` in closed loop.
    rate: Option<f64>,
    threads: f64,
    /// The next arrival, in mean gaps since the start. Whole steps keep it free of drift.
    position: f64,
    due: Nanos,
    poisson: Option<Xoshiro256PlusPlus>,
}

impl Schedule {
    pub fn new(turn: &Turn, share: Share, start: Nanos) -> Schedule {
        let poisson = (turn.arrivals == Arrivals::Poisson).then(|| share.random(turn.seed, 0));
        let mut schedule = Schedule {
            start,
            end: turn
                .duration
                .map_or(NEVER, |duration| start + nanos(duration)),
            left: turn
                .requests
                .map_or(u64::MAX, |requests| share.of(requests)),
            rate: turn.rate,
            threads: share.threads as f64,
            position: if poisson.is_some() {
                0.0
            } else {
                share.index as f64 + turn.phase
            },
            due: start,
            poisson,
        };
        schedule.step(schedule.poisson.is_some().into());
        schedule
    }

    pub fn is_open_loop(&self) -> bool {
        self.rate.is_some()
    }

    /// The mean time from one arrival to the next, over all threads; 0 in closed loop.
    pub fn mean_gap(&self) -> Nanos {
        self.rate.map_or(0, |rate| (SECOND as f64 / rate) as Nanos)
    }

    /// When the next request is due, unless the turn has no more.
    #[inline]
    pub fn due(&self, now: Nanos) -> Option<Nanos> {
        let due = if self.is_open_loop() { self.due } else { now };
        (self.left > 0 && due < self.end).then_some(due)
    }

    #[inline]
    pub fn advance(&mut self) {
        self.left -= 1;
        self.step(1);
    }

    /// Takes some of the requests that are overdue at the end: how many, and when the last
    /// of them was due.
    pub fn write_off(&mut self) -> Option<(u64, Nanos)> {
        let behind = (self.end - self.due(self.end)?) as f64 / SECOND as f64;
        let backlog = behind * self.rate? / self.threads;
        let skipped = ((backlog / BACKLOG_STEPS) as u64).min(self.left - 1);
        self.left -= skipped;
        self.step(skipped);
        let due = self.due;
        self.advance();
        Some((skipped + 1, due))
    }

    #[inline]
    fn step(&mut self, arrivals: u64) {
        let Some(rate) = self.rate else { return };
        let gaps = match &mut self.poisson {
            Some(random) if arrivals == 1 => -(1.0 - random.random::<f64>()).ln(),
            _ => arrivals as f64,
        };
        self.position += gaps * self.threads;
        self.due = self
            .start
            .saturating_add((self.position * SECOND as f64 / rate) as Nanos);
    }
}
