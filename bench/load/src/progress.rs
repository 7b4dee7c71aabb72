//! The progress bar of `ioduel load`. It is drawn only on a terminal, by a thread that mostly sleeps.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::spec::Turn;
use crate::time::{Nanos, nanos};

const INTERVAL: Duration = Duration::from_millis(250);
const STEPS: u64 = 1000;

/// Adds one thread's replies to the generator's running count, seldom enough to cost nothing.
#[derive(Default)]
pub struct ReplyReporter {
    reported: u64,
    next_report: Nanos,
}

impl ReplyReporter {
    /// `replies` is the thread's count in this turn so far.
    #[inline]
    pub fn update(&mut self, total: &AtomicU64, replies: u64, now: Nanos) {
        if now >= self.next_report {
            total.fetch_add(replies - self.reported, Ordering::Relaxed);
            (self.reported, self.next_report) = (replies, now + nanos(INTERVAL) / 10);
        }
    }
}

/// Shows how far `turn` has come while `run` runs it, and then clears the line.
pub fn show_during<T>(label: &str, turn: &Turn, replies: &AtomicU64, run: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return run();
    }
    let style = ProgressStyle::with_template("{prefix} {bar:24} {wide_msg}")
        .expect("the template is valid");
    let bar = ProgressBar::new(STEPS)
        .with_style(style)
        .with_prefix(label.to_owned());
    let (running, ended) = mpsc::channel::<()>();
    replies.store(0, Ordering::Relaxed);
    let draw = move || {
        let start = Instant::now();
        while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let (seconds, replies) = (
                start.elapsed().as_secs_f64(),
                replies.load(Ordering::Relaxed),
            );
            let of_time = turn.duration.map_or(0.0, |all| seconds / all.as_secs_f64());
            let of_count = turn.requests.map_or(0.0, |all| replies as f64 / all as f64);
            bar.set_position((of_time.max(of_count) * STEPS as f64) as u64);
            bar.set_message(format!(
                "{seconds:.0} s, {replies} replies, {:.0}/s",
                replies as f64 / seconds
            ));
        }
        bar.finish_and_clear();
    };
    thread::scope(|scope| {
        scope.spawn(draw);
        let _running = running;
        run()
    })
}
