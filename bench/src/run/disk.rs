//! The folder that the servers' logs go to, and what a sync costs there.

use ioduel_results::Background;

use super::error::{Error, Result};
use super::state::{PointState, Run};
use crate::worker::orders;

/// No disk flushes its cache this quickly, so a sync that takes less has not waited for one.
const HOLLOW_MICROS: f64 = 20.0;

/// Before each round of a point with a log: times a bare sync, since a disk's speed drifts too, and
/// sees what else uses the CPUs.
pub fn prepare_log(run: &mut Run, state: &mut PointState<'_>) -> Result<()> {
    let (point, sides) = (state.point, &run.sides);
    let Some(length) = point.record_length() else {
        return Ok(());
    };
    let of_server = sides
        .server
        .send(orders::Watch(sides.placement.server_cpus(point)))?;
    let of_loads = sides.each_load(|host| orders::Watch(sides.placement.loads[host].0.clone()));
    let background = Background {
        server: of_server.receive()?,
        load: of_loads?.into_iter().fold(f64::MIN, f64::max),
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
        .environment
        .facts
        .insert("log_file_system".to_owned(), disk.system.name);
    let workload = &mut run.results.points[state.index];
    workload.bare_sync_us.push(disk.sync_micros);
    workload.background.push(background);
    Ok(())
}
