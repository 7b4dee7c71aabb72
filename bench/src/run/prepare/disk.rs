//! What a workload needs of a disk: a data file, or a folder for logs; and what that disk is like.

use anyhow::ensure;
use ioduel_results::Measurements;
use ioduel_sys::units::Usage;

use crate::run::error::{Error, Result};
use crate::run::hosts::Sides;
use crate::run::state::{PointState, Run};
use crate::scenario::{Experiment, Point};
use crate::worker::{DirectIo, orders};

/// No disk flushes its cache this quickly, so a sync that takes less has not waited for one.
const HOLLOW_MICROS: f64 = 20.0;

/// Has the data file made, if any point reads one. A run that needs `O_DIRECT` where that is
/// refused is refused itself.
pub fn prepare_data(
    sides: &Sides,
    experiment: &Experiment,
    measurements: &mut Measurements,
) -> anyhow::Result<()> {
    const REMEDY: &str = "TMPDIR to a folder on ext4, XFS or Btrfs";
    let Some(size) = experiment.points.iter().find_map(Point::data_size) else {
        return Ok(());
    };
    let (system, direct) = match sides.server.call(orders::MakeData(size.0)) {
        Err(Error::Failed(why)) => return Err(Usage(why).into()),
        made => made?,
    };
    let name = system.name.as_deref().unwrap_or("a file system");
    if experiment.points.iter().any(Point::bypasses_page_cache) {
        ensure!(
            direct != DirectIo::Refused,
            Usage(format!(
                "the data file is on {name}, which refuses O_DIRECT; set {REMEDY}, or give --page-cache on"
            ))
        );
        if direct == DirectIo::Ignored {
            measurements.note(format!("The data file is on {name}, where O_DIRECT does nothing, so no read reached a disk. Set {REMEDY}."));
        }
    }
    if system.tries_reads == Some(false)
        && !experiment.points.iter().all(Point::bypasses_page_cache)
    {
        measurements.note(format!("The data file is on {name}, where io_uring hands every cached read to a kernel thread. That costs the models that read through a ring. Set {REMEDY}."));
    }
    measurements
        .environment
        .facts
        .insert("data_file_system".to_owned(), system.name);
    Ok(())
}

/// Before each round of a point with a log: times a bare sync, since a disk's speed drifts too.
pub fn prepare_log(run: &mut Run, state: &mut PointState<'_>) -> Result<()> {
    let (point, sides) = (state.point, &run.sides);
    let Some(length) = point.record_length() else {
        return Ok(());
    };
    let order = orders::PrepareLog(
        point.settings.log_dir.clone(),
        length,
        sides.placement.server.0[0],
    );
    let disk = sides.server.call(order).map_err(|error| match error {
        Error::Failed(why) => Error::Lost(format!("cannot write a log: {why}")),
        other => other,
    })?;
    // The logs last for one round, and together leave half of the free space alone.
    state.log_bytes = Some(disk.free_bytes / 2 / point.entries.len() as u64);
    if disk.system.is_in_memory() || disk.sync_micros < HOLLOW_MICROS {
        let name = disk.system.name.as_deref().unwrap_or("a file system");
        run.warn(format!("The log is on {name}, where a sync does nothing, so these figures say nothing of durable writes. Give a --log-dir on a disk."));
    }
    run.results
        .measurements
        .environment
        .facts
        .insert("log_file_system".to_owned(), disk.system.name);
    run.record(state.id).bare_sync_us.push(disk.sync_micros);
    Ok(())
}
