//! What a server used of its host.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The CPU time, memory and threads that a server used over one or more turns.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Costs {
    /// The server's CPU time, including that of io_uring's threads and of threads that have ended.
    pub cpu_seconds: f64,
    /// The CPU time that the server used between its previous turn and this one.
    #[serde(default)]
    pub between_seconds: f64,
    /// Whether `cpu_seconds` is from the task clock, and not from the scheduler's.
    pub exact_clock: bool,
    /// Clock ticks that found the server in user and in kernel mode. They are samples, and good
    /// only for splitting `cpu_seconds`.
    pub user_ticks: u64,
    pub kernel_ticks: u64,
    /// This field and the next are `None` if threads ended and took their counts with them.
    pub context_switches: Option<u64>,
    pub run_queue_seconds: Option<f64>,
    /// The part of `run_queue_seconds` that the server's threads may have spent waiting for each other.
    #[serde(default)]
    pub own_queue_seconds: f64,
    /// CPU seconds by thread id.
    pub thread_seconds: BTreeMap<String, f64>,
    pub peak_memory_bytes: u64,
    /// The anonymous resident memory at the end.
    #[serde(default)]
    pub memory_bytes: u64,
    pub threads: u64,
    pub io_uring_threads: u64,
    /// This field and the next are counted for the whole host, not for the server alone.
    pub listen_overflows: Option<u64>,
    pub steal_seconds: Option<f64>,
    /// Whether the server kept running with no load, and so was stopped between its turns.
    pub paused: bool,
    #[serde(default)]
    pub cores: Option<Cores>,
}

/// What happened on one side's CPUs, summed over them, whoever ran there.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Cores {
    pub busy_seconds: f64,
    /// The time in which the hypervisor ran something else.
    pub stolen_seconds: f64,
    /// The time for which a CPU quota stopped the work.
    pub throttled_seconds: f64,
}

impl Cores {
    pub fn and(self, other: Self) -> Self {
        Self {
            busy_seconds: self.busy_seconds + other.busy_seconds,
            stolen_seconds: self.stolen_seconds + other.stolen_seconds,
            throttled_seconds: self.throttled_seconds + other.throttled_seconds,
        }
    }

    /// The sum of the parts, or `None` if any part is unknown.
    pub fn sum(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        parts
            .into_iter()
            .try_fold(Self::default(), |sum, part| Some(sum.and(part?)))
    }
}

impl Costs {
    /// Adds a later turn.
    pub fn and(mut self, later: Self) -> Self {
        fn both<T: std::ops::Add<Output = T>>(a: Option<T>, b: Option<T>) -> Option<T> {
            Some(a? + b?)
        }
        for (thread, seconds) in later.thread_seconds {
            *self.thread_seconds.entry(thread).or_default() += seconds;
        }
        Self {
            cpu_seconds: self.cpu_seconds + later.cpu_seconds,
            between_seconds: self.between_seconds + later.between_seconds,
            memory_bytes: later.memory_bytes,
            exact_clock: self.exact_clock && later.exact_clock,
            user_ticks: self.user_ticks + later.user_ticks,
            kernel_ticks: self.kernel_ticks + later.kernel_ticks,
            context_switches: both(self.context_switches, later.context_switches),
            run_queue_seconds: both(self.run_queue_seconds, later.run_queue_seconds),
            own_queue_seconds: self.own_queue_seconds + later.own_queue_seconds,
            thread_seconds: self.thread_seconds,
            peak_memory_bytes: self.peak_memory_bytes.max(later.peak_memory_bytes),
            threads: self.threads.max(later.threads),
            io_uring_threads: self.io_uring_threads.max(later.io_uring_threads),
            listen_overflows: both(self.listen_overflows, later.listen_overflows),
            steal_seconds: both(self.steal_seconds, later.steal_seconds),
            paused: self.paused || later.paused,
            cores: Cores::sum([self.cores, later.cores]),
        }
    }

    /// How long the machine kept the server from running. Its threads also wait for each other,
    /// so only waits that other work can explain are counted.
    pub fn stalled_seconds(&self) -> f64 {
        // The kernel's count of busy time is good to this much.
        const TICK: f64 = 0.01;
        self.cores.map_or(0.0, |cores| {
            let others = (cores.busy_seconds + TICK - self.cpu_seconds).max(0.0);
            let waited = self.run_queue_seconds.unwrap_or(0.0) - self.own_queue_seconds;
            waited.clamp(0.0, others) + cores.stolen_seconds + cores.throttled_seconds
        })
    }

    pub fn busiest_thread(&self) -> f64 {
        self.thread_seconds.values().copied().fold(0.0, f64::max)
    }
}

/// What the upstreams used over one or more turns.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct UpstreamCosts {
    pub cpu_seconds: f64,
    pub busiest_thread_seconds: f64,
}

impl UpstreamCosts {
    /// Adds a later turn.
    pub fn and(self, later: Self) -> Self {
        Self {
            cpu_seconds: self.cpu_seconds + later.cpu_seconds,
            busiest_thread_seconds: self.busiest_thread_seconds + later.busiest_thread_seconds,
        }
    }

    /// Adds another upstream's costs in the same turn.
    pub fn beside(self, other: Self) -> Self {
        Self {
            busiest_thread_seconds: self
                .busiest_thread_seconds
                .max(other.busiest_thread_seconds),
            ..self.and(other)
        }
    }
}

/// Memory in use by a server and by the kernel, in bytes.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Memory {
    /// The server's anonymous resident pages.
    pub user: f64,
    /// The whole host's slabs, kernel stacks, page tables and socket buffers.
    pub kernel: Option<f64>,
}

impl Memory {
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
