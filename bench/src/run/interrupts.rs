//! Signals that ask a run to end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use ioduel_sys::proc;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Signals this close are one request: `timeout` signals its child and then the whole group, and a
/// closing terminal is heard of from both the kernel and the shell.
const ECHO: Duration = Duration::from_secs(1);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Catches SIGINT, SIGTERM and SIGHUP. The first ends the run in good order; a second ends the
/// process.
pub fn catch() -> io::Result<()> {
    let status = proc::read("/proc/self/status").unwrap_or_default();
    let ignored =
        proc::field(&status, "SigIgn").and_then(|mask| u64::from_str_radix(mask, 16).ok());
    let under_nohup = ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0);
    let mut caught = vec![SIGINT, SIGTERM];
    caught.extend((!under_nohup).then_some(SIGHUP));
    for &signal in &caught {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    let (mut signals, mut first) = (Signals::new(caught)?, None);
    thread::spawn(move || {
        for signal in signals.forever() {
            if first.get_or_insert_with(Instant::now).elapsed() > ECHO {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        }
    });
    Ok(())
}

pub fn came() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}
