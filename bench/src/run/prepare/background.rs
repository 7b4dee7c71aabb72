//! What else uses the CPUs while there is no load.

use ioduel_results::Background;

use crate::run::error::Result;
use crate::run::state::{PointState, Run};
use crate::worker::orders;

/// Watches the CPUs before a round in which other programs cannot be told from the kernel's work for
/// the server: where it writes a log, or has more workers than CPUs.
pub fn watch(run: &mut Run, state: &PointState<'_>) -> Result<()> {
    let (point, sides) = (state.point, &run.sides);
    let cpus = sides.placement.server_cpus(point);
    if point.record_length().is_none() && sides.placement.workers(point) <= cpus.len() {
        return Ok(());
    }
    let of_server = sides.server.send(orders::Watch(cpus))?;
    let of_loads = sides.each_load(|host| orders::Watch(sides.placement.loads[host].0.clone()));
    let background = Background {
        server: of_server.receive()?,
        load: of_loads?.into_iter().fold(f64::MIN, f64::max),
    };
    run.record(state.id).background.push(background);
    Ok(())
}
