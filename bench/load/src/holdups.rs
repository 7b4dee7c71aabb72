//! Finds the hold-ups of an open-loop turn: stretches in which requests waited far longer than
//! their kind needs. Each notes how long the generator was itself stalled meanwhile.

use std::collections::VecDeque;
use std::ops::Range;

use ioduel_results::Holdup;

use crate::time::{MILLISECOND, Nanos};

/// A request is slow from this much beyond twice the quickest of its kind.
const SLACK: Nanos = MILLISECOND;
/// The most hold-ups that one thread keeps for a tally. It keeps the longest.
const MAX_HOLDUPS: usize = 100;
const MAX_STALLS: usize = 256;

/// Merges slow requests whose waits overlap into [`Holdup`]s, for one thread.
pub struct HoldupDetector {
    /// The lowest latency seen so far for each kind of request.
    quickest: Vec<Option<Nanos>>,
    current: Option<OpenHoldup>,
    /// The latest periods in which the generator's own thread did not run.
    stalls: VecDeque<Range<Nanos>>,
    found: Vec<Holdup>,
    turn: usize,
}

/// The hold-up in progress, which further slow requests may still extend.
struct OpenHoldup {
    time: Range<Nanos>,
    /// The longest wait in it, less the lowest latency of that kind of request.
    delay: Nanos,
    requests: u64,
}

impl HoldupDetector {
    pub fn new(kinds: usize) -> Self {
        Self {
            quickest: vec![None; kinds],
            current: None,
            stalls: VecDeque::new(),
            found: Vec::new(),
            turn: 0,
        }
    }

    #[inline]
    pub fn is_slow(&self, kind: usize, waited: Nanos) -> bool {
        waited > SLACK + 2 * self.quickest[kind].unwrap_or(0)
    }

    /// The lowest latency of the slowest kind of request.
    pub fn longest_need(&self) -> Nanos {
        self.quickest.iter().flatten().copied().max().unwrap_or(0)
    }

    /// Records that this many `requests` of one kind waited throughout `time`.
    #[inline]
    pub fn waited(&mut self, kind: usize, time: Range<Nanos>, requests: u64) {
        let waited = time.end - time.start;
        let needed = self.quickest[kind].map_or(waited, |quickest| quickest.min(waited));
        self.quickest[kind] = Some(needed);
        if self
            .current
            .as_ref()
            .is_some_and(|stretch| stretch.time.end < time.start)
        {
            self.close();
        }
        if self.is_slow(kind, waited) {
            let stretch = self.current.get_or_insert(OpenHoldup {
                time: time.clone(),
                delay: 0,
                requests: 0,
            });
            stretch.time = stretch.time.start.min(time.start)..time.end;
            stretch.delay = stretch.delay.max(waited - needed);
            stretch.requests += requests;
        }
    }

    pub fn stalled(&mut self, time: Range<Nanos>) {
        if self.stalls.len() == MAX_STALLS {
            self.stalls.pop_front();
        }
        self.stalls.push_back(time);
    }

    pub fn end_turn(&mut self) {
        self.close();
        self.turn += 1;
    }

    #[cold]
    fn close(&mut self) {
        let Some(OpenHoldup {
            time,
            delay,
            requests,
        }) = self.current.take()
        else {
            return;
        };
        let overlap = |stall: &Range<Nanos>| {
            stall
                .end
                .min(time.end)
                .saturating_sub(stall.start.max(time.start))
        };
        let stalled: Nanos = self.stalls.iter().map(overlap).sum();
        let holdup = Holdup {
            turn: self.turn,
            delay_us: delay / 1000,
            requests,
            load_stalled_us: stalled / 1000,
        };
        let place = self
            .found
            .partition_point(|other| other.delay_us >= holdup.delay_us);
        self.found.insert(place, holdup);
        self.found.truncate(MAX_HOLDUPS);
    }

    /// The hold-ups found since the last call, the longest first.
    pub fn take(&mut self) -> Vec<Holdup> {
        self.turn = 0;
        std::mem::take(&mut self.found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A request each millisecond for 100, of which those due in `pause` are answered at its end.
    fn turn(holdups: &mut HoldupDetector, needs: Nanos, pause: Range<Nanos>) {
        for due in (0..100).map(|millis| millis * MILLISECOND) {
            let begun = if pause.contains(&(due / MILLISECOND)) {
                pause.end * MILLISECOND
            } else {
                due
            };
            holdups.waited(0, due..begun + needs, 1);
        }
        holdups.end_turn();
    }

    #[test]
    fn a_pause_is_one_holdup_with_the_generators_part_in_it() {
        let mut holdups = HoldupDetector::new(1);
        turn(&mut holdups, 50_000, 0..0);
        holdups.stalled(5 * MILLISECOND..13 * MILLISECOND);
        turn(&mut holdups, 50_000, 10..30);
        assert_eq!(
            holdups.take(),
            [Holdup {
                turn: 1,
                delay_us: 20_000,
                requests: 19,
                load_stalled_us: 3_000
            }]
        );
    }

    #[test]
    fn a_request_that_always_takes_long_is_no_holdup() {
        let mut holdups = HoldupDetector::new(1);
        turn(&mut holdups, 30 * MILLISECOND, 0..0);
        assert_eq!(holdups.take(), []);
    }
}
