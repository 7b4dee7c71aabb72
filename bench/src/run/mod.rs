//! Runs a plan: point by point, round by round, saving as it goes.

mod contender;
mod cores;
mod disk;
mod error;
mod fit;
mod folder;
mod interrupts;
mod launcher;
mod link;
mod placement;
mod progress;
mod replies;
mod round;
mod runner;
mod score;
mod settling;
mod sides;
mod slo;
mod start;
mod survey;
mod suspension;
mod unscored;
mod upstreams;
mod warmup;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

pub use error::Error;
pub use launcher::Hosts;

use crate::scenario::{MAX_ROUNDS, Plan, Point};

use folder::Folder;
use ioduel_results::Scenario;
use ioduel_results::stats::{self};
use ioduel_results::{ALPHA, Interval};
use ioduel_results::{FORMAT, Results};

use progress::Progress;
use runner::Runner;
use sides::Sides;

const DEFAULT_BUDGET: Duration = Duration::from_secs(600);

pub struct Outcome {
    pub results: Results,
    pub folder: PathBuf,
    /// What ended the run early. The rounds before it are saved.
    pub aborted: Option<anyhow::Error>,
}

pub fn run(
    scenario: Scenario,
    plan: &mut Plan,
    hosts: &Hosts,
    out: Option<&Path>,
) -> Result<Outcome> {
    interrupts::catch()?;
    let now = SystemTime::now();
    let seed = plan.settings.load.seed.unwrap_or_else(|| {
        now.duration_since(SystemTime::UNIX_EPOCH)
            .map_or(0, |time| time.subsec_nanos().into())
    });
    let (sides, environment) = Sides::launch(hosts, plan)?;
    let mut results = Results {
        format: FORMAT,
        started: humantime::format_rfc3339_seconds(now).to_string(),
        command: ioduel_results::secrets::conceal_command_line(),
        seed,
        environment,
        scenario,
        ..Results::default()
    };
    survey::other_builds(&sides, plan)?;
    fit::descriptors(plan, &sides, &mut results)?;
    sides.prepare(plan, &mut results)?;
    if sides.placement.shared {
        results.note("The server and the load share one core, so each slows the other and the gaps shrink. Use two or more.".to_owned());
    }
    if cfg!(debug_assertions) {
        results.note(
            "This is a debug build, whose figures say little. Build with --release.".to_owned(),
        );
    }
    if plan.points.iter().any(|point| point.settings.profile == Some(true))
        && let Some(note) = crate::system::NO_FRAME_POINTERS
    {
        results.note(note.to_owned());
    }
    survey::machines(&sides, &mut results)?;
    let folder = Folder::claim(out, &results)?;
    let mut runner = Runner {
        sides,
        results,
        folder,
        progress: Progress::new(&plan.points),
        random: Xoshiro256PlusPlus::seed_from_u64(seed),
        warmups: Default::default(),
        suspension: suspension::Suspension::watch()?,
        tax_steps: 0,
        differing: Vec::new(),
    };
    runner
        .results
        .notes
        .iter()
        .for_each(|note| runner.progress.warn(note));

    let aborted = runner.points(plan).err();
    let Runner {
        mut results,
        folder,
        ..
    } = runner;
    results.finished = aborted.is_none();
    if let Some(error) = &aborted {
        results.note(format!(
            "The run ended early ({error:#}). These are the rounds that had finished."
        ));
        (0..results.points.len()).for_each(|point| stats::summarise(&mut results, point));
    }
    let saved = folder
        .save(&results)
        .and_then(|()| folder.write_reports(&results));
    Ok(Outcome {
        results,
        folder: folder.0,
        aborted: aborted.or(saved.err()),
    })
}

impl Runner {
    fn points(&mut self, plan: &Plan) -> Result<()> {
        let budget =
            plan.settings.budget.map_or(DEFAULT_BUDGET, |span| span.0) / plan.points.len() as u32;
        // Where each point of the plan is in the results, if it was run.
        let mut places: Vec<Option<usize>> = Vec::new();
        for point in &plan.points {
            let peak = point
                .peak
                .and_then(|earlier| self.slowest_peak(places[earlier]?, point));
            let rate = point
                .settings
                .of_peak
                .zip(peak)
                .map(|(share, peak)| ((peak * share.0 / 100.0) as u64).max(1));
            let mut workload = fit::workload(
                point,
                rate.or(point.settings.load.rate.map(|rate| rate.0)),
                &self.sides,
            );
            // Fitting can make two points one.
            let repeated = self
                .results
                .points
                .iter()
                .any(|earlier| earlier.point == workload.point);
            if repeated || (point.peak.is_some() && peak.is_none()) {
                places.push(None);
                continue;
            }
            workload.plain = (point.plain.and_then(|twin| places[twin]))
                .map(|place| self.results.points[place].point.clone());
            self.sides.start_upstreams(point)?;
            let tax = survey::tax(&self.sides, point)?;
            (self.tax_steps, workload.syscall_tax_ns) =
                (tax.map_or(0, |tax| tax.steps), tax.map(|tax| tax.nanos));
            places.push(Some(self.results.points.len()));
            self.progress.point(&workload.title);
            let cells = point
                .entries
                .iter()
                .map(|entry| crate::models::cell(&entry.label, &entry.program, &workload.point));
            self.results.cells.extend(cells.collect::<Vec<_>>());
            self.results.points.push(workload);
            self.rounds(point, budget)?;
        }
        Ok(())
    }

    fn slowest_peak(&self, place: usize, point: &Point) -> Option<f64> {
        let mut cells = self.results.measured(&self.results.points[place]);
        cells.retain(|cell| point.entries.iter().any(|entry| entry.label == cell.model));
        cells.retain(|cell| {
            point
                .settings
                .peak_of
                .as_ref()
                .is_none_or(|label| *label == cell.model)
        });
        cells
            .iter()
            .filter(|cell| cell.failure.is_none())
            .filter_map(|cell| Some(cell.summary.rate?.value))
            .min_by(f64::total_cmp)
    }

    /// Runs the newest point.
    fn rounds(&mut self, point: &Point, budget: Duration) -> Result<()> {
        let (place, deadline) = (self.results.points.len() - 1, Instant::now() + budget);
        let (mut done, mut wanted) = (0, point.rounds());
        loop {
            while done < wanted && (done < point.rounds() || Instant::now() < deadline) {
                done += 1;
                self.progress.show(format!(
                    "round {done} of {wanted}: {}",
                    self.results.points[place].title
                ));
                self.time_bare_sync(point)?;
                self.round(point, done)?;
                let Results {
                    cells, unavailable, ..
                } = &mut self.results;
                cells.retain(|cell| {
                    let mut own = unavailable
                        .iter()
                        .filter(|missing| missing.model == cell.model);
                    !own.any(|missing| missing.points.contains(&cell.point))
                });
                stats::summarise(&mut self.results, place);
                self.folder.save(&self.results)?;
                if self.all_replies_differ(point)? {
                    return Ok(());
                }
            }
            let Some((precision, reach)) = point.settings.precision.zip(self.widest_reach(place))
            else {
                return Ok(());
            };
            let shortfall = reach / (precision.0 / 100.0);
            if shortfall <= 1.0 {
                return Ok(());
            }
            if Instant::now() >= deadline || done >= MAX_ROUNDS {
                let title = &self.results.points[place].title;
                self.results.note(format!("The budget ended after {done} rounds of {title}, with intervals of ±{:.1}% and not ±{}%. A larger --budget would narrow them.", reach * 100.0, precision.0));
                return Ok(());
            }
            // Each look widens the intervals, so take few, and aim past what seems enough.
            wanted = ((done as f64 * (1.3 * shortfall * shortfall).clamp(1.5, 4.0)).ceil() as u64)
                .min(MAX_ROUNDS);
            self.progress
                .extend(progress::cost(point) * (wanted - done) * point.entries.len() as u64);
            let left = deadline.saturating_duration_since(Instant::now()).as_secs();
            self.progress.log(format_args!("at ±{:.1}% after {done} rounds; going on to {wanted}, or for {left} s more of --budget", reach * 100.0));
            self.results.points[place].looks =
                self.results.points[place].looks.map(|looks| looks + 1);
        }
    }

    /// Of the point's own metric: over its comparisons, or over its one cell.
    fn widest_reach(&self, place: usize) -> Option<f64> {
        let workload = &self.results.points[place];
        let own = self
            .results
            .comparisons
            .iter()
            .filter(|pair| pair.point == workload.point && pair.metric == workload.metric)
.filter(|pair| {
    // No number of rounds earns a verdict between entries that do different work.
    let cells = [&pair.a, &pair.b].map(|label| self.results.cell(workload, label));
    !matches!(cells, [Some(a), Some(b)] if stats::agreement::difference(workload, a, b).is_some())
});
        let widest = |a: f64, b: f64| a.max(b);
        let reach = |interval: Interval| interval.reach().unwrap_or(f64::INFINITY);
        let alone = || {
            Interval::of(
                &workload
                    .metric
                    .values(workload, self.results.measured(workload).first()?),
                ALPHA,
            )
        };
        own.map(|pair| reach(pair.ratio))
            .reduce(widest)
            .or_else(|| alone().map(reach))
    }
}
