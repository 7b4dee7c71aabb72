//! Runs the rounds of one point, and stops them when its gaps are decided.

use std::time::{Duration, Instant};

use anyhow::Result;
use ioduel_results::stats::{self, stopping};
use ioduel_results::{Cell, Metric, Results};

use super::progress::TimeLeft;
use super::state::{PointState, Run};
use super::{background, differences, disk, mirror, round, survey, workload};
use crate::scenario::{MAX_ROUNDS, Plan, Point, Rounds};

/// The statistics and the file are brought up to date whenever that takes no more than this share
/// of the time. They grow slower with every round.
const UPKEEP: f64 = 0.03;

/// A point that has been begun, and how far it has come.
pub struct PointRun<'a> {
    pub state: PointState<'a>,
    /// How long each round has taken.
    times: Vec<Duration>,
    /// The number of points among which a gate shares its chance of error; 1 without a gate.
    family: usize,
    /// Set once the point needs no more rounds, which holds as long as it is judged by this metric.
    settled_on: Option<Metric>,
    next_upkeep: Instant,
}

impl<'a> PointRun<'a> {
    /// Adds the point and its cells to the results. `peak` and `plain` are the indices there of the
    /// earlier points that it refers to. `None` if the results have such a point already.
    pub fn begin(
        run: &mut Run,
        point: &'a Point,
        peak: Option<Option<usize>>,
        plain: Option<usize>,
        plan: &Plan,
    ) -> Result<Option<Self>> {
        let results = &mut run.results;
        let peak_rate = peak
            .flatten()
            .and_then(|index| slowest_peak(results, index, point));
        let of_peak = point.settings.of_peak.zip(peak_rate);
        let rate = of_peak.map(|(share, peak)| ((peak * share.0 / 100.0) as u64).max(1));
        let rate = rate.or(point.settings.load.rate.map(|rate| rate.0));
        let mut workload = workload::of(point, rate, &run.sides, &results.scenario);
        if results
            .points
            .iter()
            .any(|earlier| earlier.point == workload.point)
        {
            return Ok(None);
        }
        workload.plain = plain.map(|index| results.points[index].point.clone());
        workload.skipped = (peak.is_some() && peak_rate.is_none())
            .then(|| "there was no peak rate to take a share of".to_owned());
        let tax = survey::tax(&run.sides, point)?;
        workload.syscall_tax_ns = tax.map(|tax| tax.nanos);
        let probe = peak
            .flatten()
            .map(|index| &results.points[index])
            .filter(|earlier| earlier.probe);
        let cells = point.entries.iter().map(|entry| {
            let mut cell = crate::models::cell(&entry.label, &entry.program, &workload.point);
            if let Some(probed) = probe.and_then(|probe| results.cell(probe, &entry.label)) {
                inherit_troubles(&mut cell, probed);
            }
            cell
        });
        let cells: Vec<_> = cells.collect();
        results.cells.extend(cells);
        results.points.push(workload);
        let gated = plan.points.iter().filter(|point| point.gated).count();
        Ok(Some(Self {
            state: PointState {
                point,
                index: results.points.len() - 1,
                tax_steps: tax.map_or(0, |tax| tax.steps),
                log_bytes: None,
                settled: Default::default(),
                differing: Vec::new(),
            },
            times: Vec::new(),
            family: if point.gated { gated } else { 1 },
            settled_on: None,
            next_upkeep: Instant::now(),
        }))
    }

    /// Says that its rounds begin or go on, and starts the upstreams that they need.
    pub fn announce(&self, run: &mut Run, left: TimeLeft) -> Result<()> {
        run.progress.begin(self.state.workload(&run.results), left);
        Ok(run.sides.start_upstreams(self.state.point)?)
    }

    pub fn rounds_done(&self) -> u64 {
        self.times.len() as u64
    }

    /// How long its next round will take. The first has more to do than the others.
    pub fn round_time(&self) -> Duration {
        let latest = self.times.iter().skip(1).rev().take(4);
        match latest.len() {
            0 => self.state.point.round_time(),
            count => latest.sum::<Duration>() / count as u32,
        }
    }

    /// The time of the rounds that it must still have.
    pub fn owed(&self) -> Duration {
        let rounds = self
            .state
            .point
            .rounds()
            .least()
            .saturating_sub(self.rounds_done());
        self.round_time() * rounds as u32
    }

    /// Whether more time could decide something here.
    pub fn is_open(&self, run: &Run) -> bool {
        self.state.point.rounds() != Rounds::Exactly(self.state.point.rounds().least())
            && self.can_go_on(run)
    }

    fn can_go_on(&self, run: &Run) -> bool {
        let workload = self.state.workload(&run.results);
        workload.skipped.is_none()
            && self.rounds_done() < MAX_ROUNDS
            && self.settled_on.as_ref() != Some(workload.judged_metric())
            && run
                .results
                .cells_of(workload)
                .any(|cell| cell.failure.is_none())
    }

    pub fn wants_round(&self, run: &Run, until: Instant) -> bool {
        let has_time = Instant::now() + self.round_time() / 2 < until;
        let is_owed = self.rounds_done() < self.state.point.rounds().least();
        is_owed && self.can_go_on(run) || has_time && self.is_open(run)
    }

    pub fn round(&mut self, run: &mut Run) -> Result<()> {
        let (start, number) = (Instant::now(), self.rounds_done() + 1);
        background::watch(run, &self.state)?;
        disk::prepare_log(run, &mut self.state)?;
        mirror::copy_replies(run, &mut self.state, number)?;
        round::run(run, &mut self.state, number)?;
        drop_unavailable(&mut run.results);
        let (point, index) = (self.state.point, self.state.index);
        let is_look = self.is_open(run)
            && number >= point.rounds().least()
            && stopping::LOOKS.contains(&number);
        let is_due = is_look || number <= 2 || Instant::now() >= self.next_upkeep;
        if is_due {
            self.take_stock(run, stopping::LOOK_SHARE)?;
            run.progress
                .estimates(&run.results, &run.results.points[index]);
        }
        let no_two_agree = is_due && differences::report(run, &mut self.state, number)?;
        let (results, workload) = (&run.results, &run.results.points[index]);
        let precision = point.settings.precision.map(|percent| percent.0);
        // The flag `--rounds` is among the scenario's own settings, and is obeyed regardless.
        let is_in_vain = no_two_agree && !results.scenario.settings.contains_key("rounds");
        if is_in_vain || is_look && stopping::is_settled(results, workload, precision) {
            self.settled_on = Some(workload.judged_metric().clone());
        }
        self.times.push(start.elapsed());
        Ok(())
    }

    /// Ends its rounds, for now or for good.
    pub fn pause(&mut self, run: &mut Run) -> Result<()> {
        let share = match self.settled_on {
            Some(_) => stopping::LOOK_SHARE,
            None => stopping::FINAL_SHARE,
        };
        self.take_stock(run, share)?;
        differences::report(run, &mut self.state, self.times.len() as u64)?;
        Ok(())
    }

    /// Redoes the point's statistics and saves the results. If the number of its rounds is not
    /// fixed, its intervals spend only `share` of the chance of error.
    fn take_stock(&mut self, run: &mut Run, share: f64) -> Result<()> {
        let start = Instant::now();
        let share = match self.state.point.rounds() {
            Rounds::Exactly(_) => 1.0,
            Rounds::AtLeast(_) => share,
        };
        run.results.points[self.state.index].error_share = Some(share / self.family as f64);
        stats::summarise(&mut run.results, self.state.index);
        run.folder.save(&run.results)?;
        self.next_upkeep = start + start.elapsed().div_f64(UPKEEP);
        Ok(())
    }
}

/// The peak that `of-peak` takes a share of, from the point at `index` of the results.
fn slowest_peak(results: &Results, index: usize, point: &Point) -> Option<f64> {
    let counts = |cell: &&Cell| {
        cell.failure.is_none()
            && point.entries.iter().any(|entry| entry.label == cell.model)
            && (point.settings.peak_of.as_ref()).is_none_or(|label| *label == cell.model)
    };
    let cells = results.cells_of(&results.points[index]).filter(counts);
    cells
        .filter_map(|cell| Some(cell.summary.rate?.value))
        .min_by(f64::total_cmp)
}

/// A probe is not shown, so what went wrong in it is recorded at the point that it prepares.
fn inherit_troubles(cell: &mut Cell, probed: &Cell) {
    cell.limit_reached.clone_from(&probed.limit_reached);
    match &probed.failure {
        Some(failure) => cell.failure = Some(format!("in the probe of its peak, {failure}")),
        None => cell.probe_faults.clone_from(&probed.summary.faults),
    }
}

/// An entry has no cell at a point that it cannot run.
fn drop_unavailable(
    Results {
        cells, unavailable, ..
    }: &mut Results,
) {
    cells.retain(|cell| {
        let mut own = unavailable
            .iter()
            .filter(|missing| missing.model == cell.model);
        !own.any(|missing| missing.points.contains(&cell.point))
    });
}
