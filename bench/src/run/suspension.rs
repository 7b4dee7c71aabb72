//! Notices that the run was stopped for a while: by Ctrl-Z, a frozen container or a sleeping laptop.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use signal_hook::consts::SIGCONT;

const PULSE: Duration = Duration::from_millis(500);
/// A freeze sends no signal. It shows as this many milliseconds without a pulse.
const FROZEN: u64 = 2000;

/// Detects that this process was suspended, from SIGCONT or from a gap in a thread's regular
/// wake-ups.
#[derive(Clone)]
pub struct Suspension {
    happened: Arc<AtomicBool>,
    last_pulse: Arc<AtomicU64>,
}

impl Suspension {
    pub fn watch() -> io::Result<Self> {
        let watch = Self {
            happened: Arc::default(),
            last_pulse: Arc::new(millis().into()),
        };
        signal_hook::flag::register(SIGCONT, Arc::clone(&watch.happened))?;
        let pulse = watch.clone();
        thread::Builder::new().spawn(move || {
            loop {
                thread::sleep(PULSE);
                pulse.happened();
            }
        })?;
        Ok(watch)
    }

    /// Whether the process has been suspended since the last call of [`Self::forget`].
    pub fn happened(&self) -> bool {
        let now = millis();
        if now.saturating_sub(self.last_pulse.load(Ordering::SeqCst)) >= FROZEN {
            self.happened.store(true, Ordering::SeqCst);
        }
        self.last_pulse.fetch_max(now, Ordering::SeqCst);
        self.happened.load(Ordering::SeqCst)
    }

    pub fn forget(&self) {
        self.last_pulse.fetch_max(millis(), Ordering::SeqCst);
        self.happened.store(false, Ordering::SeqCst);
    }
}

/// Milliseconds since boot, on a clock that goes on while the machine sleeps.
fn millis() -> u64 {
    let time = clock_gettime(ClockId::Boottime);
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}
