//! What else happens on a side's CPUs during a turn.

use std::sync::LazyLock;
use std::time::Instant;

use ioduel_results::Cores;
use ioduel_sys::cpus::CpuList;
use ioduel_sys::proc;

use super::quota::Quota;

static QUOTAS: LazyLock<Vec<Quota>> = LazyLock::new(Quota::all);

/// A reading of the idle, stolen and throttled time of some CPUs, in seconds since boot.
///
/// The kernel counts in hundredths of a second, so one turn's figures are rough. Their errors
/// cancel over many.
pub struct CoreCounters {
    at: Instant,
    cpus: usize,
    idle: f64,
    stolen: f64,
    throttled: Vec<f64>,
}

impl CoreCounters {
    pub fn read(cpus: &CpuList) -> Option<Self> {
        let (stat, tick) = (proc::read("/proc/stat")?, proc::ticks_per_second());
        let (at, mut idle, mut stolen) = (Instant::now(), 0.0, 0.0);
        for cpu in &cpus.0 {
            let line = stat
                .lines()
                .find_map(|line| line.strip_prefix(&format!("cpu{cpu} ")))?;
            let seconds = |field| Some(line.split(' ').nth(field)?.parse::<f64>().ok()? / tick);
            // A wait in a ring can show as a wait for I/O, which is idle time too.
            idle += seconds(3)? + seconds(4)?;
            stolen += seconds(7)?;
        }
        let throttled = QUOTAS
            .iter()
            .map(|quota| quota.throttled_seconds().unwrap_or(0.0))
            .collect();
        Some(Self {
            at,
            cpus: cpus.0.len(),
            idle,
            stolen,
            throttled,
        })
    }

    pub fn since(&self, earlier: &Self) -> Cores {
        let throttled = self
            .throttled
            .iter()
            .zip(&earlier.throttled)
            .map(|(now, then)| now - then);
        Cores {
            busy_seconds: (self.at - earlier.at).as_secs_f64() * self.cpus as f64
                - (self.idle - earlier.idle),
            stolen_seconds: self.stolen - earlier.stolen,
            throttled_seconds: throttled.fold(0.0, f64::max),
        }
    }
}
