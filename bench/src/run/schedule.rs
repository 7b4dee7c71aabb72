//! Shares a run's time among its points, and says how much is left.
//!
//! The probes come first. Then the batches take their rounds in rotation, so that every point
//! samples the whole run. A batch that is settled leaves its time to the others. A batch with
//! services has its rounds in a row, as their work on timers must be counted at the right points.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::batch::Batch;
use super::point::PointRun;
use super::progress::TimeLeft;
use super::state::Run;
use crate::scenario::{Experiment, Point};

pub fn measure(run: &mut Run, experiment: &Experiment, deadline: Instant) -> Result<()> {
    let floor = |point: &Point| point.has_floor().then(|| point.floor()).transpose();
    let floors = experiment.points.iter().map(floor);
    let floors = floors.collect::<Result<Vec<_>>>()?;
    let ids = 0..experiment.points.len();
    let (probes, others): (Vec<_>, Vec<_>) = ids.partition(|&id| experiment.points[id].probe);
    for (ids, is_final) in [(probes, false), (others, true)] {
        let mut batches: Vec<Batch<'_>> = Vec::new();
        for id in ids {
            let point = PointRun::begin(run, experiment, id, floors[id].as_ref())?;
            match (batches.iter_mut()).find(|batch| batch.can_serve(&point, run)) {
                Some(batch) => batch.add(point),
                None => batches.push(Batch::new(point)),
            }
        }
        let least_end = Instant::now() + experiment.least_time();
        let total = |batches: &[Batch<'_>], of: fn(&Batch<'_>) -> Duration| {
            batches.iter().map(of).sum::<Duration>()
        };
        let in_budget = || deadline.saturating_duration_since(Instant::now());
        batches.sort_by_key(Batch::has_services);
        let mut rest = &mut batches[..];
        while !rest.is_empty() {
            let count = rest.partition_point(|batch| !batch.has_services()).max(1);
            let (group, later) = rest.split_at_mut(count);
            let [own, others] =
                [&*group, &*later].map(|batches| total(batches, |batch| batch.whole_round_time()));
            let own_deadline =
                Instant::now() + in_budget().mul_f64(own.div_duration_f64(own + others));
            let time_left = |group: &[Batch<'_>], run: &Run| {
                let owed = total(group, |batch| batch.owed()) + total(later, |batch| batch.owed());
                let is_open = group.iter().chain(&*later).any(|batch| batch.is_open(run));
                if !is_final {
                    TimeLeft::AtMost(
                        in_budget().max(least_end.saturating_duration_since(Instant::now())),
                    )
                } else if in_budget() > owed && is_open {
                    TimeLeft::AtMost(in_budget())
                } else {
                    TimeLeft::About(owed)
                }
            };
            rotate(run, group, own_deadline, time_left)?;
            rest = later;
        }
    }
    Ok(())
}

/// Gives each batch a round in turn, until none wants another.
fn rotate<'a>(
    run: &mut Run,
    batches: &mut [Batch<'a>],
    deadline: Instant,
    time_left: impl Fn(&[Batch<'a>], &Run) -> TimeLeft,
) -> Result<()> {
    for number in 1.. {
        // Either every open batch gets this round or none does, so that none is favoured.
        let owed: Duration = batches.iter().map(Batch::owed).sum();
        let extra: Duration = batches
            .iter()
            .map(|batch| batch.extra_round_time(run))
            .sum();
        let has_time = Instant::now() + owed + extra < deadline;
        let mut is_over = true;
        for index in 0..batches.len() {
            if batches[index].wants_round(run, has_time) {
                let left = time_left(batches, run);
                batches[index].round(run, has_time, left)?;
                is_over = false;
            }
        }
        if is_over {
            break;
        }
        run.progress
            .end_pass(&run.results, number, time_left(batches, run));
    }
    batches.iter_mut().try_for_each(|batch| batch.conclude(run))
}
