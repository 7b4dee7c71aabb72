//! `--quick`: cuts a plan down to what about twenty seconds can measure.

use std::time::Duration;

use ioduel_results::format;
use ioduel_sys::units::{Count, Span};

use super::point::{self, Point};

pub const BUDGET: Duration = Duration::from_secs(18);
/// A point is kept only if there is time for this many of its rounds.
const ROUNDS: u32 = 4;
const LONGEST_ROUND: Span = Span(Duration::from_millis(200));
const MOST_IDLE: u64 = 2000;
const MOST_REQUESTS: u64 = 8000;

/// Shortens every point, and leaves out those that there is no time for. Returns what was left out,
/// in words.
pub fn shrink(points: &mut Vec<Point>) -> String {
    let mut cuts = Vec::new();
    points
        .iter_mut()
        .for_each(|point| shorten(point, &mut cuts));
    // A gate must judge all that it was asked to.
    let kept = if points.iter().any(|point| point.gated) {
        vec![true; points.len()]
    } else {
        choose(points)
    };
    let left_out = points
        .iter()
        .zip(&kept)
        .filter(|(point, kept)| !**kept && !point.probe);
    let names: Vec<_> = left_out.map(|(point, _)| point.name()).collect();
    cuts.extend((!names.is_empty()).then(|| format::few(names)));
    point::keep(points, &kept);
    cuts.push("most of the rounds, so its intervals are wider".to_owned());
    format!("--quick left out: {}.", format::distinct(cuts).join("; "))
}

fn shorten(point: &mut Point, cuts: &mut Vec<String>) {
    if point.spec.idle as u64 > MOST_IDLE {
        point.cut_idle(MOST_IDLE);
        cuts.push(format!("idle connections beyond {MOST_IDLE}"));
    }
    let is_long = point
        .duration(None)
        .is_some_and(|time| time > LONGEST_ROUND.0);
    let settings = &mut point.settings;
    settings.rounds = None;
    if is_long {
        settings.load.duration = Some(LONGEST_ROUND);
    }
    if settings
        .load
        .requests
        .is_some_and(|count| count.0 > MOST_REQUESTS)
    {
        settings.load.requests = Some(Count(MOST_REQUESTS));
        cuts.push(format!("requests beyond {MOST_REQUESTS} a round"));
    }
    if settings.profile.take() == Some(true) {
        cuts.push("the profiles".to_owned());
    }
}

/// Which points to keep: the first, then the ends of each part, then the rest, while they fit.
fn choose(points: &[Point]) -> Vec<bool> {
    let is_inner = |index: usize| {
        let in_part = |other: &Point| other.part == points[index].part;
        points[..index].iter().any(in_part) && points[index + 1..].iter().any(in_part)
    };
    let mut order: Vec<_> = (0..points.len())
        .filter(|&index| !points[index].probe)
        .collect();
    order.sort_by_key(|&index| is_inner(index));
    let (mut kept, mut time) = (vec![false; points.len()], Duration::ZERO);
    for index in order {
        let needed = [points[index].peak, Some(index)].into_iter().flatten();
        let needed: Vec<_> = needed.filter(|&index| !kept[index]).collect();
        let cost = |&index: &usize| {
            points[index].round_time() * if points[index].probe { 1 } else { ROUNDS }
        };
        let cost: Duration = needed.iter().map(cost).sum();
        if time.is_zero() || time + cost <= BUDGET {
            time += cost;
            for index in needed {
                kept[index] = true;
            }
        }
    }
    kept
}
