//! When one thread's requests are due. Arrivals are computed as they are taken, so a
//! backlog costs no memory.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Arrivals, NEVER, Nanos, SECOND, Turn, nanos};

/// A backlog is written off in about this many steps, however long it is.
const BACKLOG_STEPS: f64 = 100_000.0;
/// The share of the requests that the hot connections carry.
const HOT_SHARE: f64 = 0.9;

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

    /// A random number generator that is seeded from the seed, the thread and the purpose.
    pub fn random(self, seed: u64, purpose: u64) -> Xoshiro256PlusPlus {
        let base: u64 = Xoshiro256PlusPlus::seed_from_u64(seed).random();
        Xoshiro256PlusPlus::seed_from_u64(base ^ (purpose << 32) ^ self.index as u64)
    }
}

/// The connections that a request may take. Each kind has arrivals of its own, so that a backlog
/// on the hot connections holds up no other request.
#[derive(Clone, Copy)]
pub enum ConnectionKind {
    Ordinary,
    /// One of `--hot-connections`.
    Hot,
}

impl ConnectionKind {
    pub const BOTH: [Self; 2] = [Self::Ordinary, Self::Hot];
}

/// The arrival times of one thread's requests in one turn.
pub struct Schedule {
    pub start: Nanos,
    pub end: Nanos,
    /// Requests that the turn's count still allows.
    pub left: u64,
    /// Requests per second over all threads; `None` in closed loop.
    rate: Option<f64>,
    /// By [`ConnectionKind`].
    streams: [Stream; 2],
}

/// The arrivals for one kind of connection.
struct Stream {
    /// Their mean interval, in units of one over the total rate. It is infinite if there are none.
    stride: f64,
    /// The next arrival, in mean gaps since the start. Whole steps keep it free of drift.
    position: f64,
    due: Nanos,
    poisson: Option<Xoshiro256PlusPlus>,
}

impl Schedule {
    /// Of `connections` over all threads, `hot` are hot.
    pub fn new(
        turn: &Turn,
        share: Share,
        (connections, hot): (u64, u64),
        start: Nanos,
    ) -> Schedule {
        let (own, own_hot) = (share.of(connections) as f64, share.of(hot) as f64);
        let strides = match hot {
            0 => [share.threads as f64, f64::INFINITY],
            _ => [
                (connections - hot) as f64 / (own - own_hot) / (1.0 - HOT_SHARE),
                hot as f64 / own_hot / HOT_SHARE,
            ],
        };
        let is_poisson = turn.arrivals == Arrivals::Poisson;
        let stream = |kind: ConnectionKind| {
            let stride = strides[kind as usize];
            Stream {
                stride,
                position: if stride.is_infinite() {
                    f64::INFINITY
                } else if is_poisson {
                    0.0
                } else {
                    (share.index as f64 + turn.phase) * (stride / share.threads as f64)
                },
                due: NEVER,
                poisson: is_poisson.then(|| share.random(turn.seed, 2 * kind as u64)),
            }
        };
        let mut schedule = Schedule {
            start,
            end: turn
                .duration
                .map_or(NEVER, |duration| start + nanos(duration)),
            left: turn
                .requests
                .map_or(u64::MAX, |requests| share.of(requests)),
            rate: turn.rate,
            streams: ConnectionKind::BOTH.map(stream),
        };
        for kind in ConnectionKind::BOTH
            .into_iter()
            .filter(|&kind| strides[kind as usize].is_finite())
        {
            schedule.step(kind, is_poisson.into());
        }
        schedule
    }

    pub fn is_open_loop(&self) -> bool {
        self.rate.is_some()
    }

    /// The mean time from one arrival to the next, over all threads; 0 in closed loop.
    pub fn mean_gap(&self) -> Nanos {
        self.rate.map_or(0, |rate| (SECOND as f64 / rate) as Nanos)
    }

    /// The kind of connection that the next request is for.
    #[inline]
    pub fn next_kind(&self) -> ConnectionKind {
        ConnectionKind::BOTH[usize::from(self.streams[1].due < self.streams[0].due)]
    }

    /// When the next request is due, unless the turn has no more.
    #[inline]
    pub fn due(&self, now: Nanos) -> Option<Nanos> {
        self.due_on(self.next_kind(), now)
    }

    /// The same, of the requests for one kind of connection.
    #[inline]
    pub fn due_on(&self, kind: ConnectionKind, now: Nanos) -> Option<Nanos> {
        let due = if self.is_open_loop() {
            self.streams[kind as usize].due
        } else {
            now
        };
        (self.left > 0 && due < self.end).then_some(due)
    }

    #[inline]
    pub fn advance(&mut self, kind: ConnectionKind) {
        self.left -= 1;
        self.step(kind, 1);
    }

    /// Discards one batch of the requests that are still unsent at the end of the turn. Returns
    /// their count, and the time at which the last of them was due.
    pub fn discard_overdue_batch(&mut self) -> Option<(u64, Nanos)> {
        let kind = self.next_kind();
        let behind = (self.end - self.due(self.end)?) as f64 / SECOND as f64;
        let backlog = behind * self.rate? / self.streams[kind as usize].stride;
        let skipped = ((backlog / BACKLOG_STEPS) as u64).min(self.left - 1);
        self.left -= skipped;
        self.step(kind, skipped);
        let due = self.streams[kind as usize].due;
        self.advance(kind);
        Some((skipped + 1, due))
    }

    #[inline]
    fn step(&mut self, kind: ConnectionKind, arrivals: u64) {
        let Some(rate) = self.rate else { return };
        let stream = &mut self.streams[kind as usize];
        let gaps = match &mut stream.poisson {
            Some(random) if arrivals == 1 => -(1.0 - random.random::<f64>()).ln(),
            _ => arrivals as f64,
        };
        stream.position += gaps * stream.stride;
        stream.due = self
            .start
            .saturating_add((stream.position * SECOND as f64 / rate) as Nanos);
    }
}
