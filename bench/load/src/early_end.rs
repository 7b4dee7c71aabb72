//! Ends an open-loop turn at the first calm moment after it has lasted long enough.
//!
//! A turn that ended in the middle of a latency spike would spare the server the requests that were
//! still to come, and so hide most of it. A queue that keeps growing never lets the turn end early.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::time::{MILLISECOND, NEVER, Nanos};

/// How often each thread checks whether it is behind its schedule.
const LOOK: Nanos = MILLISECOND;
/// How long a thread that is behind keeps the turn going for all threads: past its next check.
const REPRIEVE: Nanos = 2 * LOOK;

/// The threads' agreement on when a turn may end early. Each thread has a clone.
#[derive(Clone)]
pub struct EarlyEnd {
    behind_until: Arc<AtomicU64>,
    earliest: Nanos,
    pub next_look: Nanos,
}

impl EarlyEnd {
    pub fn new() -> Self {
        Self {
            behind_until: Arc::default(),
            earliest: NEVER,
            next_look: NEVER,
        }
    }

    pub fn allow_from(&mut self, earliest: Nanos) {
        (self.earliest, self.next_look) = (earliest, earliest.saturating_sub(LOOK));
    }

    /// True once, when the turn is to end.
    #[inline]
    pub fn has_come(&mut self, now: Nanos, is_behind: impl FnOnce() -> bool) -> bool {
        if now < self.next_look {
            return false;
        }
        if is_behind() {
            self.behind_until
                .fetch_max(now + REPRIEVE, Ordering::Relaxed);
        }
        let end = self.behind_until.load(Ordering::Relaxed).max(self.earliest);
        self.next_look = if now >= end {
            NEVER
        } else {
            end.min(now + LOOK)
        };
        now >= end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_thread_that_is_behind_keeps_all_going() {
        let ends = |behind: std::ops::Range<u64>| {
            let mut calm = EarlyEnd::new();
            calm.allow_from(100 * MILLISECOND);
            let (mut other, mut ends) = (calm.clone(), Vec::new());
            for millis in 0..200 {
                let now = millis * MILLISECOND;
                ends.extend(
                    other
                        .has_come(now, || behind.contains(&millis))
                        .then_some(millis),
                );
                ends.extend(calm.has_come(now, || false).then_some(millis));
            }
            ends
        };
        assert_eq!(ends(50..70), [100, 100]);
        assert_eq!(ends(90..130), [131, 131]);
        assert!(ends(90..200).is_empty());
    }
}
