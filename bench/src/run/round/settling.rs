//! When a server's cost per request has settled. One that compiles its code as it runs can hold a
//! high cost for seconds and then drop, so a flat start proves nothing.

use std::time::Duration;

/// The period of load over which one cost per request is taken.
pub const WINDOW: Duration = Duration::from_millis(100);
/// A first process is watched for at least this many windows, and for at most `LONGEST_WATCH`.
const LEAST_WATCH: usize = 30;
pub const LONGEST_WATCH: usize = 150;
/// The number of windows whose median is taken as the current cost.
const STRETCH: usize = 6;
/// The fewest windows whose median one stall cannot move.
const GLANCE: usize = 3;
/// A cost within this factor of another is the same, but for noise.
const ALIKE: f64 = 1.15;

/// The level at which a process's cost per request settled, and how long that took.
#[derive(Clone, Copy)]
pub struct Settled {
    /// How many windows that took; [`LONGEST_WATCH`] if it was still falling then.
    pub after: usize,
    level: f64,
}

impl Settled {
    /// Takes the cost in each window so far. `None` while it is to be watched further.
    pub fn of(costs: &[f64]) -> Option<Self> {
        let mut stretches = costs.rchunks(STRETCH).map(median);
        let level = stretches.next().filter(|_| costs.len() >= LEAST_WATCH)?;
        let after = if stretches.take(2).any(|earlier| earlier > ALIKE * level) {
            (costs.len() >= LONGEST_WATCH).then_some(LONGEST_WATCH)?
        } else {
            let mut glances = costs.windows(GLANCE).map(median);
            glances.position(|cost| cost <= ALIKE * level)?
        };
        Some(Self { after, level })
    }

    /// Whether a later process has come down as far, or has had half as long again to do so.
    pub fn is_matched_by(&self, costs: &[f64]) -> bool {
        let latest = costs.last_chunk::<GLANCE>();
        latest.is_some_and(|latest| median(latest) <= self.level)
            || costs.len() >= ((self.after + GLANCE) * 3 / 2).min(LONGEST_WATCH)
    }
}

fn median(costs: &[f64]) -> f64 {
    let mut sorted = costs.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn costs(count: usize, cost: impl Fn(usize) -> f64) -> Vec<f64> {
        (0..count).map(cost).collect()
    }

    /// For how many windows it was watched, and what came of that.
    fn watch(cost: impl Fn(usize) -> f64) -> (usize, Settled) {
        let ends = |count| Some((count, Settled::of(&costs(count, &cost))?));
        (0..=LONGEST_WATCH).find_map(ends).unwrap()
    }

    fn dropping_at(drop: usize) -> impl Fn(usize) -> f64 {
        move |window| if window < drop { 81.0 } else { 21.0 }
    }

    #[test]
    fn a_steady_server_needs_no_time_despite_stalls() {
        let (watched, settled) = watch(|window| if window % 7 == 0 { 60.0 } else { 20.0 });
        assert_eq!((watched, settled.after), (LEAST_WATCH, 0));
    }

    #[test]
    fn a_cost_that_drops_after_a_plateau_is_waited_for() {
        for drop in [5, 20, 26] {
            assert_eq!(watch(dropping_at(drop)).1.after, drop - 1);
        }
    }

    #[test]
    fn a_cost_that_keeps_falling_is_watched_up_to_the_bound() {
        let (_, settled) = watch(|window| 0.98f64.powi(window as i32));
        assert_eq!(settled.after, LONGEST_WATCH);
    }

    #[test]
    fn a_later_process_is_warmed_until_it_is_as_cheap_or_has_had_its_time() {
        let (_, first) = watch(dropping_at(20));
        let warmed =
            |drop| (0..).find(|&count| first.is_matched_by(&costs(count, dropping_at(drop))));
        assert_eq!([0, 20, 1000].map(warmed), [3, 22, 33].map(Some));
    }
}
