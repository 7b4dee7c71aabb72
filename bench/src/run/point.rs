//! How far one point has come, and whether it needs more rounds.

use anyhow::Result;
use ioduel_analysis::stopping;
use ioduel_results::{Cell, CellView, PointId, PointView};
use rand::RngExt;

use super::prepare::survey;
use super::round::differences;
use super::state::{PointState, Run};
use crate::scenario::{Experiment, MAX_ROUNDS, Point, Rounds};

/// A point that has been begun.
pub struct PointRun<'a> {
    pub state: PointState<'a>,
    /// The state of the point's bare responder, if it has one.
    floor: Option<PointState<'a>>,
    rounds_done: u64,
    /// The number of points among which a gate shares its chance of error; 1 without a gate.
    family: usize,
    /// Whether the point needs no more rounds.
    is_settled: bool,
}

impl<'a> PointRun<'a> {
    /// Finds what the point's rounds depend on: its share of a peak, and any system-call tax.
    pub fn begin(
        run: &mut Run,
        experiment: &'a Experiment,
        id: PointId,
        floor: Option<&'a Point>,
    ) -> Result<Self> {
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
        if let Some(probe) = point.peak {
            inherit_problems(run, probe, id);
        }
        let tax = survey::tax(&run.sides, point)?;
        run.record(id).syscall_tax_ns = tax.map(|tax| tax.nanos);
        let tax_steps = tax.map_or(0, |tax| tax.steps);
        let state = PointState::new(point, id, tax_steps, run.record(id).offered_rate);
        let floor = floor.filter(|_| state.takes_turns(run)).map(|floor| {
            let entry = &floor.entries[0];
            run.record(id).floor = Some(Cell::new(&entry.label, entry.program.clone()));
            state.for_floor(floor)
        });
        let gated = experiment.points.iter().filter(|point| point.gated).count();
        Ok(Self {
            state,
            floor,
            rounds_done: 0,
            family: if point.gated { gated } else { 1 },
            is_settled: run.record(id).skipped.is_some(),
        })
    }

    /// The number of rounds that it must still have.
    pub fn rounds_owed(&self) -> u64 {
        let least = self.state.point.rounds().least();
        if self.is_settled {
            0
        } else {
            least.saturating_sub(self.rounds_done)
        }
    }

    /// Whether more time could decide something here.
    pub fn is_open(&self, run: &Run) -> bool {
        matches!(self.state.point.rounds(), Rounds::AtLeast(_)) && self.can_go_on(run)
    }

    fn can_go_on(&self, run: &Run) -> bool {
        self.rounds_done < MAX_ROUNDS && !self.is_settled && !self.state.contenders(run).is_empty()
    }

    pub fn wants_round(&self, run: &Run, has_time: bool) -> bool {
        self.rounds_owed() > 0 && self.can_go_on(run) || has_time && self.is_open(run)
    }

    /// Counts the round, and draws its arrivals and requests.
    pub fn begin_round(&mut self, run: &mut Run) {
        self.rounds_done += 1;
        let seed = run.random.random();
        self.states().for_each(|state| state.whole.seed = seed);
    }

    /// Its own state, and that of any floor.
    pub fn states(&mut self) -> impl Iterator<Item = &mut PointState<'a>> {
        [&mut self.state].into_iter().chain(&mut self.floor)
    }

    /// Acts on a fresh analysis: reports replies that differ, and retires overloaded entries.
    pub fn review_entries(&mut self, run: &mut Run) -> Result<()> {
        let no_two_agree = differences::report(run, &mut self.state, self.rounds_done)?;
        // The flag `--rounds` is among the scenario's own settings, and is obeyed regardless.
        if run.results.plan.scenario.settings.contains_key("rounds") {
            return Ok(());
        }
        self.is_settled |= no_two_agree;
        let point = run.results.point(self.state.id);
        self.is_settled |= point.workload.gated && ioduel_analysis::has_failing_candidate(point);
        if !point.workload.gated {
            let hopeless = (0..)
                .zip(point.cells())
                .filter(|(_, entry)| is_far_behind(*entry));
            self.state.retired.extend(hopeless.map(|(id, _)| id));
        }
        Ok(())
    }

    /// Whether it has had the rounds that it is owed, and more would not change its answer.
    pub fn is_resolved(&self, run: &Run) -> bool {
        let precision = self.state.point.settings.precision.map(|percent| percent.0);
        self.rounds_owed() == 0 && stopping::is_settled(&run.results, self.state.id, precision)
    }

    pub fn settle(&mut self) {
        self.is_settled = true;
    }

    /// The part of the chance of error that belongs to the test at which the point stopped.
    pub fn final_error_share(&self) -> f64 {
        if self.is_settled {
            stopping::INTERIM_SHARE
        } else {
            stopping::FINAL_SHARE
        }
    }

    /// What the point's intervals spend at a test with this `share`. With a fixed number of rounds
    /// there is only one test.
    pub fn error_share(&self, share: f64) -> f64 {
        let share = match self.state.point.rounds() {
            Rounds::Exactly(_) => 1.0,
            Rounds::AtLeast(_) => share,
        };
        share / self.family as f64
    }
}

/// Whether the entry is overloaded, and fell well short of the offered rate in each of its last
/// three rounds. More rounds would then only take time from the other entries.
fn is_far_behind(entry: CellView<'_>) -> bool {
    let offered = entry.point.record.offered_rate.unwrap_or(0) as f64;
    let latest = entry.cell.rounds.last_chunk::<3>();
    entry.is_overloaded()
        && latest.is_some_and(|rounds| {
            rounds
                .iter()
                .all(|round| round.measurement.rate < 0.9 * offered)
        })
}

/// The peak rate that `point` takes a share of, from the probe `peak`.
fn slowest_peak(peak: PointView<'_>, point: &Point) -> Option<f64> {
    let counts = |label: &str| {
        point.entries.iter().any(|entry| entry.label == label)
            && (point.settings.peak_of.as_ref()).is_none_or(|chosen| chosen == label)
    };
    (peak.cells())
        .filter(|entry| entry.cell.is_running() && counts(entry.label()))
        .filter_map(peak_rate)
        .min_by(f64::total_cmp)
}

/// A passing disturbance only ever slows a turn, and would shift every load that depends on the
/// probe. So a model's peak is the upper quartile of its turns. A service's slow turns may be its own.
fn peak_rate(entry: CellView<'_>) -> Option<f64> {
    let mean = entry.summary.rate?.value;
    let turns = entry.cell.rounds.iter().flat_map(|round| &round.turns);
    let mut rates: Vec<_> = turns
        .map(|turn| turn.requests as f64 * 1e6 / turn.duration_us.max(1) as f64)
        .collect();
    rates.sort_by(f64::total_cmp);
    let quartile = rates
        .get(rates.len() * 3 / 4)
        .filter(|_| !entry.cell.is_service());
    Some(quartile.copied().unwrap_or(mean))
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
