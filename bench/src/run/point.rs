//! Runs the rounds of one point, and stops them when its differences are resolved.

use std::time::{Duration, Instant};

use anyhow::Result;
use ioduel_analysis::stopping;
use ioduel_results::{Cell, PointId, PointView};

use super::prepare::{background, disk, mirror, survey};
use super::progress::TimeLeft;
use super::round::{self, differences};
use super::state::{PointState, Run};
use crate::scenario::{Experiment, MAX_ROUNDS, Point, Rounds};

/// The analysis and the file are brought up to date whenever that takes no more than this share
/// of the time. They grow slower with every round.
const UPKEEP: f64 = 0.03;

/// A point that has been begun, and how far it has come.
pub struct PointRun<'a> {
    pub state: PointState<'a>,
    /// How long each round has taken.
    times: Vec<Duration>,
    /// The number of points among which a gate shares its chance of error; 1 without a gate.
    family: usize,
    /// Whether the point needs no more rounds.
    is_settled: bool,
    next_upkeep: Instant,
}

impl<'a> PointRun<'a> {
    /// Measures what the point's rounds depend on: its share of a peak, and any system-call tax.
    pub fn begin(run: &mut Run, experiment: &'a Experiment, id: PointId) -> Result<Self> {
        let point = &experiment.points[id];
        if let Some(share) = point.settings.of_peak {
            let peak = point
                .peak
                .and_then(|peak| slowest_peak(run.results.point(peak), point));
            let record = run.record(id);
            record.offered_rate = peak.map(|peak| ((peak * share.0 / 100.0) as u64).max(1));
            record.skipped =
                (peak.is_none()).then(|| "there was no peak rate to take a share of".to_owned());
        }
        if let Some(probe) = point.peak.filter(|&peak| experiment.points[peak].probe) {
            inherit_problems(run, probe, id);
        }
        let tax = survey::tax(&run.sides, point)?;
        run.record(id).syscall_tax_ns = tax.map(|tax| tax.nanos);
        let gated = experiment.points.iter().filter(|point| point.gated).count();
        Ok(Self {
            state: PointState {
                point,
                id,
                tax_steps: tax.map_or(0, |tax| tax.steps),
                log_bytes: None,
                settled: Default::default(),
                latencies: Default::default(),
                differing: Vec::new(),
            },
            times: Vec::new(),
            family: if point.gated { gated } else { 1 },
            is_settled: false,
            next_upkeep: Instant::now(),
        })
    }

    /// Says that the point's rounds begin or go on, and starts the upstreams that they need.
    pub fn announce(&self, run: &mut Run, left: TimeLeft) -> Result<()> {
        run.progress.begin(run.results.point(self.state.id), left);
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
        let record = run.results.point(self.state.id).record;
        record.skipped.is_none()
            && self.rounds_done() < MAX_ROUNDS
            && !self.is_settled
            && record.cells.iter().any(Cell::is_running)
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
        let (point, id) = (self.state.point, self.state.id);
        let is_interim_test = self.is_open(run)
            && number >= point.rounds().least()
            && stopping::INTERIM_TESTS.contains(&number);
        if is_interim_test || number <= 2 || Instant::now() >= self.next_upkeep {
            self.analyse_and_save(run, stopping::INTERIM_SHARE)?;
            run.progress.estimates(&run.results, id);
            let no_two_agree = differences::report(run, &mut self.state, number)?;
            // The flag `--rounds` is among the scenario's own settings, and is obeyed regardless.
            let has_fixed_rounds = run.results.plan.scenario.settings.contains_key("rounds");
            let precision = point.settings.precision.map(|percent| percent.0);
            self.is_settled = no_two_agree && !has_fixed_rounds
                || is_interim_test && stopping::is_settled(&run.results, id, precision);
        }
        self.times.push(start.elapsed());
        Ok(())
    }

    /// Ends the point's rounds, for now or for good.
    pub fn pause(&mut self, run: &mut Run) -> Result<()> {
        let share = if self.is_settled {
            stopping::INTERIM_SHARE
        } else {
            stopping::FINAL_SHARE
        };
        self.analyse_and_save(run, share)?;
        differences::report(run, &mut self.state, self.times.len() as u64)?;
        Ok(())
    }

    /// Unless the number of the point's rounds is fixed, its intervals spend only `share` of the
    /// chance of error.
    fn analyse_and_save(&mut self, run: &mut Run, share: f64) -> Result<()> {
        let start = Instant::now();
        let share = match self.state.point.rounds() {
            Rounds::Exactly(_) => 1.0,
            Rounds::AtLeast(_) => share,
        };
        run.record(self.state.id).error_share = Some(share / self.family as f64);
        ioduel_analysis::update(&mut run.results, self.state.id);
        run.progress.warn_if_disturbed(&run.results);
        run.folder.save(&run.results)?;
        self.next_upkeep = start + start.elapsed().div_f64(UPKEEP);
        Ok(())
    }
}

/// The peak rate that `point` takes a share of, from the closed-loop point `peak`.
fn slowest_peak(peak: PointView<'_>, point: &Point) -> Option<f64> {
    let counts = |label: &str| {
        point.entries.iter().any(|entry| entry.label == label)
            && (point.settings.peak_of.as_ref()).is_none_or(|chosen| chosen == label)
    };
    (peak.cells())
        .filter(|entry| entry.cell.is_running() && counts(entry.label()))
        .filter_map(|entry| Some(entry.summary.rate?.value))
        .min_by(f64::total_cmp)
}

/// A probe is not shown, so what went wrong in it is recorded at the point that it prepares.
fn inherit_problems(run: &mut Run, probe: PointId, id: PointId) {
    for index in 0..run.record(id).cells.len() {
        let label = run.record(id).cells[index].label.clone();
        let Some(probed) = run.results.point(probe).cell(&label) else {
            continue;
        };
        let failure =
            (probed.cell.failure.as_ref()).map(|why| format!("in the probe of its peak, {why}"));
        let (limit, faults) = (
            probed.cell.limit_reached.clone(),
            probed.summary.faults.clone(),
        );
        let unavailable = probed.cell.unavailable.clone();
        let cell = &mut run.record(id).cells[index];
        if failure.is_none() {
            cell.probe_faults = faults;
        }
        (cell.failure, cell.limit_reached, cell.unavailable) = (failure, limit, unavailable);
    }
}
