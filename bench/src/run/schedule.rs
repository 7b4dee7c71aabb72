//! Shares a run's time among its points, and says how much is left.
//!
//! The points are measured in order, each with its part of the time that is left. What a point
//! saves by stopping early goes to the later ones, and then back to any that are still open. How
//! long a point runs never depends on its own figures, except through the stopping rule.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::point::PointRun;
use super::progress::TimeLeft;
use super::state::Run;
use crate::scenario::{Experiment, Point, Rounds};

/// Less than this share of the budget would hardly narrow an interval.
const WORTH_RETURNING: f64 = 0.15;

pub fn measure(run: &mut Run, experiment: &Experiment, deadline: Instant) -> Result<()> {
    let mut begun: Vec<PointRun<'_>> = Vec::new();
    for id in 0..experiment.points.len() {
        let mut current = PointRun::begin(run, experiment, id)?;
        let is_any_open = begun.iter().any(|earlier| earlier.is_open(run));
        let rest = RemainingWork::of(experiment.points[id + 1..].iter(), pace(begun.iter()));
        go_on(run, &mut current, &rest, is_any_open, deadline)?;
        begun.push(current);
    }

    let mut open = begun;
    open.retain(|point| point.is_open(run));
    if deadline.saturating_duration_since(Instant::now())
        < experiment.budget().mul_f64(WORTH_RETURNING)
    {
        return Ok(());
    }
    while !open.is_empty() {
        let mut current = open.remove(0);
        let rest = RemainingWork {
            owed: Duration::ZERO,
            ..RemainingWork::of(open.iter().map(|later| later.state.point), 1.0)
        };
        go_on(run, &mut current, &rest, false, deadline)?;
    }
    Ok(())
}

/// The time that the points after the current one still need.
struct RemainingWork {
    /// The time of the rounds that they must have.
    owed: Duration,
    /// The part of `owed` that is for points with a fixed number of rounds.
    fixed: Duration,
    /// The time of one round of each of the other points, which share the budget by it.
    weight: Duration,
}

impl RemainingWork {
    fn of<'a>(points: impl Iterator<Item = &'a Point>, pace: f64) -> Self {
        let (mut owed, mut fixed, mut weight) = Default::default();
        for point in points {
            let least = point.round_time().mul_f64(pace) * point.rounds().least() as u32;
            owed += least;
            match point.rounds() {
                Rounds::Exactly(_) => fixed += least,
                Rounds::AtLeast(_) => weight += point.round_time(),
            }
        }
        Self {
            owed,
            fixed,
            weight,
        }
    }
}

/// Runs rounds of `current` until it is settled, or its part of the time until `deadline` is spent.
fn go_on(
    run: &mut Run,
    current: &mut PointRun<'_>,
    rest: &RemainingWork,
    is_any_open: bool,
    deadline: Instant,
) -> Result<()> {
    let until_deadline = || deadline.saturating_duration_since(Instant::now());
    let (own, shared) = (
        current.state.point.round_time(),
        until_deadline().saturating_sub(rest.fixed),
    );
    let until = Instant::now() + shared.mul_f64(own.div_duration_f64(own + rest.weight));
    let may_stop_early = is_any_open || !rest.weight.is_zero() || current.is_open(run);
    let left = |current: &PointRun<'_>| {
        let owed = current.owed() + rest.owed;
        if may_stop_early && until_deadline() > owed {
            TimeLeft::AtMost(until_deadline())
        } else {
            TimeLeft::About(owed)
        }
    };
    current.announce(run, left(current))?;
    while current.wants_round(run, until) {
        current.round(run)?;
        run.progress.advance(current.rounds_done(), left(current));
    }
    current.pause(run)
}

/// How much longer than guessed the rounds have taken so far.
fn pace<'a>(points: impl Iterator<Item = &'a PointRun<'a>>) -> f64 {
    let (mut taken, mut guessed) = (1.0, 1.0);
    for point in points.filter(|point| !point.state.point.probe) {
        taken += point.round_time().as_secs_f64();
        guessed += point.state.point.round_time().as_secs_f64();
    }
    taken / guessed
}
