//! The coordinator: runs a plan point by point and round by round, and saves as it goes.

mod background;
mod contender;
mod cores;
mod differences;
mod disk;
mod error;
mod experiments;
mod fit;
mod folder;
mod interrupts;
mod launch;
mod launcher;
mod link;
mod mirror;
mod placement;
mod point;
mod progress;
mod replies;
mod round;
mod schedule;
mod score;
mod settling;
mod sides;
mod slo;
mod start;
mod state;
mod survey;
mod suspension;
mod turns;
mod upstreams;
mod warmup;
mod workload;

use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use anyhow::Result;
use ioduel_results::{FORMAT, Results, Scenario, stats};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

pub use error::Error;
pub use launcher::Hosts;
pub use progress::Progress;

use crate::scenario::{Plan, Point};
use folder::Folder;
use sides::Sides;
use state::Run;
use suspension::Suspension;

/// What a run produced, and where it was saved.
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
    progress: Progress,
) -> Result<Outcome> {
    interrupts::catch()?;
    let (start, now) = (Instant::now(), SystemTime::now());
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
    plan.notes.drain(..).for_each(|note| results.note(note));
    survey::other_builds(&sides, plan)?;
    fit::cores(plan, &sides, &mut results)?;
    fit::descriptors(plan, &sides, &mut results)?;
    sides.prepare(plan, &mut results)?;
    disk::prepare_data(&sides, plan, &mut results)?;
    if sides.placement.shared && !plan.points.iter().all(Point::has_heavy_requests) {
        results.note("The server and the load share one core, so each slows the other and the gaps shrink. Use two or more.".to_owned());
    }
    if cfg!(debug_assertions) {
        results.note(
            "This is a debug build, whose figures say little. Build with --release.".to_owned(),
        );
    }
    if plan
        .points
        .iter()
        .any(|point| point.settings.profile == Some(true))
        && let Some(note) = crate::system::NO_FRAME_POINTERS
    {
        results.note(note.to_owned());
    }
    survey::machines(&sides, &mut results)?;
    let folder = Folder::claim(out, &results)?;
    results.notes.iter().for_each(|note| progress.warn(note));
    let mut run = Run {
        sides,
        results,
        folder,
        progress,
        random: Xoshiro256PlusPlus::seed_from_u64(seed),
        suspension: Suspension::watch()?,
        steady: Vec::new(),
        copied_point: None,
    };

    let aborted = schedule::measure(&mut run, plan, start + plan.budget()).err();
    let Run {
        mut results,
        folder,
        mut progress,
        ..
    } = run;
    results.finished = aborted.is_none();
    if let Some(error) = &aborted {
        results.note(format!("The run ended early ({error:#})."));
        (0..results.points.len()).for_each(|point| stats::summarise(&mut results, point));
    }
    progress.print_tables(&results, results.points.len());
    let saved = folder
        .save(&results)
        .and_then(|()| folder.write_reports(&results));
    Ok(Outcome {
        results,
        folder: folder.0,
        aborted: aborted.or(saved.err()),
    })
}
