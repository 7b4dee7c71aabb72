//! The coordinator: turns an experiment into a plan, measures its points round by round,
//! and saves the results as it goes.

mod batch;
mod error;
mod folder;
mod hosts;
mod interrupts;
mod plan;
mod point;
mod prepare;
mod progress;
mod round;
mod schedule;
mod state;
mod suspension;

use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use anyhow::Result;
use ioduel_results::{Measurements, Plan, Results, format};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

pub use error::Error;
pub use hosts::Hosts;
pub use progress::Progress;

use crate::scenario::{Experiment, Point};
use folder::Folder;
use hosts::Sides;
use prepare::{disk, fit, survey};
use state::Run;
use suspension::Suspension;

/// What a run produced.
pub struct Outcome {
    pub results: Results,
    /// The path of the run's page, if that could be written.
    pub page: Option<PathBuf>,
    /// What ended the run early. The rounds before it are saved.
    pub aborted: Option<anyhow::Error>,
}

/// `plan` has the scenario and the command line. The rest of it is filled in here.
pub fn run(
    plan: Plan,
    experiment: &mut Experiment,
    hosts: &Hosts,
    out: Option<&Path>,
    progress: Progress,
) -> Result<Outcome> {
    interrupts::catch()?;
    let (start, now) = (Instant::now(), SystemTime::now());
    let seed = experiment.settings.load.seed.unwrap_or_else(|| {
        now.duration_since(SystemTime::UNIX_EPOCH)
            .map_or(0, |time| time.subsec_nanos().into())
    });
    let (sides, environment) = Sides::launch(hosts, experiment)?;
    let mut measurements = Measurements {
        environment,
        ..Measurements::default()
    };
    prepare(experiment, &sides, &mut measurements)?;
    measurements.points = experiment.points.iter().map(plan::empty_record).collect();
    let plan = Plan {
        started: humantime::format_rfc3339_seconds(now).to_string(),
        seed,
        points: plan::workloads(experiment, &sides, &plan.scenario),
        ..plan
    };
    let results = ioduel_analysis::results(plan, measurements);
    let folder = Folder::claim(out, &results)?;
    for note in &results.measurements.notes {
        progress.warn(note);
    }
    warn_of_saturation(experiment, &progress);
    let mut run = Run {
        sides,
        results,
        folder,
        progress,
        random: Xoshiro256PlusPlus::seed_from_u64(seed),
        suspension: Suspension::watch()?,
        steady: Vec::new(),
        lives: Default::default(),
        reply_starts: Default::default(),
    };

    let aborted = schedule::measure(&mut run, experiment, start + experiment.budget()).err();
    let aborted = aborted.or_else(|| {
        round::lives::end_all_but(&mut run, &[])
            .err()
            .map(Into::into)
    });
    let Run {
        results, folder, ..
    } = run;
    let mut measurements = results.measurements;
    measurements.finished = aborted.is_none();
    let results = ioduel_analysis::results(results.plan, measurements);
    let saved = folder
        .save(&results)
        .and_then(|()| folder.write_reports(&results));
    Ok(Outcome {
        results,
        page: saved.as_ref().ok().cloned(),
        aborted: aborted.or(saved.err()),
    })
}

/// A service that is running already may have other users.
fn warn_of_saturation(experiment: &Experiment, progress: &Progress) {
    let points = experiment
        .points
        .iter()
        .filter(|point| !point.is_open_loop() || point.slo.is_some());
    let running = points
        .flat_map(|point| &point.entries)
        .filter(|entry| entry.url().is_some());
    let labels = format::distinct(running.map(|entry| &entry.label));
    if !labels.is_empty() {
        progress.warn(&format!(
            "this run is about to saturate {}, which slows any other users. For less load, press Ctrl-C and give a --rate.",
            format::list(&labels)
        ));
    }
}

/// Fits the experiment to the machines, sets up what it needs, and notes what would spoil it.
fn prepare(
    experiment: &mut Experiment,
    sides: &Sides,
    measurements: &mut Measurements,
) -> Result<()> {
    measurements.notes.append(&mut experiment.notes);
    for point in &mut experiment.points {
        point.crosses_network = !measurements.environment.is_loopback();
    }
    survey::other_builds(sides, experiment)?;
    fit::cores(experiment, sides, measurements)?;
    fit::descriptors(experiment, sides, measurements)?;
    fit::drop_duplicates(experiment);
    sides.prepare(experiment, measurements)?;
    disk::prepare_data(sides, experiment, measurements)?;
    if sides.placement.shared && !experiment.points.iter().all(Point::has_heavy_requests) {
        measurements.note("The server and the load generator share one core, so each slows the other and the differences shrink. Use two or more cores.");
    }
    if cfg!(debug_assertions) {
        measurements.note("This is a debug build, whose figures say little. Build with --release.");
    }
    let is_profiled = (experiment.points.iter()).any(|point| point.settings.profile == Some(true));
    if let Some(note) = crate::system::NO_FRAME_POINTERS.filter(|_| is_profiled) {
        measurements.note(note);
    }
    Ok(survey::machines(sides, measurements)?)
}
