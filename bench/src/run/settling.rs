//! When a server's cost per request has settled. One that compiles its code as it runs can hold a
//! high cost for seconds and then drop, so a flat start proves nothing.

use std::collections::HashMap;
use std::time::Duration;

use crate::worker::Id;

/// The warm-up of a server that is steady at once, and the unit in which others are watched.
pub const WINDOW: Duration = Duration::from_millis(100);
/// These three are in windows.
const LEAST_WATCH: usize = 30;
pub const LONGEST_WATCH: usize = 150;
const STRETCH: usize = 6;
/// A cost within this factor of another is the same, but for noise.
const ALIKE: f64 = 1.15;

/// What watching each entry's first process has taught, for its later ones.
#[derive(Default)]
pub struct Warmups {
    /// By cell, as other requests run other code.
    pub needed: HashMap<Id, Duration>,
    /// The labels of entries that were steady at once. They are not watched again.
    pub steady: Vec<String>,
}

/// Given the cost in each window so far: how many windows passed before it came down to where it
/// is now. `None` while it may still fall.
pub fn settled_after(costs: &[f64]) -> Option<usize> {
    if costs.len() < LEAST_WATCH {
        return None;
    }
    let mut stretches = costs.rchunks(STRETCH).map(median);
    let level = stretches.next()?;
    if stretches.take(2).any(|earlier| earlier > ALIKE * level) {
        return None;
    }
    let mut starts = costs.windows(STRETCH / 2).map(median);
    starts.position(|cost| cost <= ALIKE * level)
}

fn median(costs: &[f64]) -> f64 {
    let mut sorted = costs.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How long it was watched, and what came of that.
    fn watch(cost: impl Fn(usize) -> f64) -> Option<(usize, usize)> {
        let costs: Vec<_> = (0..LONGEST_WATCH).map(cost).collect();
        (0..costs.len()).find_map(|count| Some((count, settled_after(&costs[..count])?)))
    }

    #[test]
    fn a_steady_server_needs_no_time_despite_stalls() {
        let stalls = |window| if window % 7 == 0 { 60.0 } else { 20.0 };
        assert_eq!(watch(stalls), Some((LEAST_WATCH, 0)));
    }

    #[test]
    fn a_cost_that_drops_after_a_plateau_is_waited_for() {
        for drop in [5, 20, 26] {
            let (_, needed) = watch(|window| if window < drop { 81.0 } else { 21.0 }).unwrap();
            assert_eq!(needed, drop - 1);
        }
    }

    #[test]
    fn a_cost_that_keeps_falling_has_not_settled() {
        assert_eq!(watch(|window| 0.98f64.powi(window as i32)), None);
    }
}
