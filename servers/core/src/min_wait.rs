//! When a hand-written loop waits for more requests, so that one wake-up serves several.

use std::time::{Duration, Instant};

use crate::options::{MinWait, Options};

/// A loop that gets this many events at once has enough of them, and does not wait for more.
pub(crate) const BATCH: usize = 16;
/// The rate of events is measured over periods of at least this length.
const PERIOD: Duration = Duration::from_millis(1);

/// The policy of the option `min-wait`. Each loop waits by its own means.
pub(crate) struct Batching {
    wait: Option<Duration>,
    period_start: Instant,
    events_in_period: u32,
    /// Whether the last period had at least one event for each `wait`. With fewer, most waits would
    /// gather nothing, and only add a wake-up.
    is_busy: bool,
    was_last_batch_small: bool,
}

impl Batching {
    pub fn new(options: &Options) -> Self {
        let micros = match options.get() {
            None | Some(MinWait::Off) => None,
            Some(MinWait::Micros50) => Some(50),
            Some(MinWait::Micros100) => Some(100),
            Some(MinWait::Micros200) => Some(200),
        };
        Self {
            wait: micros.map(Duration::from_micros),
            period_start: Instant::now(),
            events_in_period: 0,
            is_busy: false,
            was_last_batch_small: false,
        }
    }

    /// Takes the number of events that a wait has brought.
    #[inline]
    pub fn note_events(&mut self, count: usize) {
        if let Some(wait) = self.wait {
            self.note_events_at(Instant::now(), count, wait);
        }
    }

    fn note_events_at(&mut self, now: Instant, count: usize, wait: Duration) {
        self.was_last_batch_small = (1..BATCH).contains(&count);
        self.events_in_period += count as u32;
        let elapsed = now - self.period_start;
        if elapsed >= PERIOD {
            self.is_busy = wait * self.events_in_period >= elapsed;
            (self.period_start, self.events_in_period) = (now, 0);
        }
    }

    /// How long to let events gather before the next batch, within the loop's own `timeout`.
    #[inline]
    pub fn min_wait(&self, timeout: Option<Duration>) -> Option<Duration> {
        let wait = (self.wait).filter(|_| self.is_busy && self.was_last_batch_small)?;
        Some(wait.min(timeout.unwrap_or(wait))).filter(|wait| !wait.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::{BATCH, Batching, MinWait, Options};

    const WAIT: Duration = Duration::from_micros(100);

    /// The policy after 100 batches of `size` events, which came `gap_micros` apart.
    fn after_batches(size: usize, gap_micros: u64) -> Batching {
        const CHOICES: &[crate::options::Choice] = &[crate::choice!(MinWait: Micros100)];
        let mut batching = Batching::new(&Options::parse(CHOICES, [].into_iter()).unwrap());
        let start = batching.period_start;
        for index in 1..=100 {
            batching.note_events_at(
                start + Duration::from_micros(index * gap_micros),
                size,
                WAIT,
            );
        }
        batching
    }

    #[test]
    fn it_waits_only_when_busy_and_after_a_small_batch() {
        assert_eq!(after_batches(1, 90).min_wait(None), Some(WAIT));
        assert_eq!(after_batches(3, 250).min_wait(None), Some(WAIT));
        assert_eq!(after_batches(1, 110).min_wait(None), None);
        assert_eq!(after_batches(BATCH, 90).min_wait(None), None);
    }

    #[test]
    fn a_request_after_a_pause_finds_no_wait() {
        for count in [0, 1] {
            let mut batching = after_batches(1, 50);
            batching.note_events_at(batching.period_start + 100 * WAIT, count, WAIT);
            assert_eq!(batching.min_wait(None), None);
        }
    }

    #[test]
    fn it_holds_up_no_timer_and_no_runnable_task() {
        let busy = after_batches(1, 50);
        assert_eq!(busy.min_wait(Some(WAIT / 2)), Some(WAIT / 2));
        assert_eq!(busy.min_wait(Some(WAIT * 2)), Some(WAIT));
        assert_eq!(busy.min_wait(Some(Duration::ZERO)), None);
    }
}
