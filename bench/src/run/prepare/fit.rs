//! Fits an experiment to the machines. Each adjustment adds a note, and what cannot fit is refused.

use ioduel_common::limits;
use ioduel_results::Measurements;
use ioduel_results::format;
use ioduel_sys::units::Usage;

use crate::run::hosts::Sides;
use crate::scenario::{self, Experiment, Point};
use crate::worker::MAX_HELPERS;

/// Descriptors that a process needs besides its connections.
const SPARE: u64 = 100;
/// The most that `serve --upstream-connections` takes.
const MAX_POOL: u64 = 65_535;
/// The most processes that a model with one for each connection gets.
pub const MAX_PROCESSES: usize = 2048;

/// Leaves out the points that need more server cores than there are. If what is left cannot answer
/// the question, or a gate would lose a point, the run is refused.
pub fn cores(
    experiment: &mut Experiment,
    sides: &Sides,
    measurements: &mut Measurements,
) -> Result<(), Usage> {
    let cores = sides.placement.server.0.len();
    end_sweeps_at(cores as u64, experiment, measurements);
    let shortfall = |point: &Point| {
        point
            .needed_cores()
            .filter(|&needed| needed > sides.placement.server_cpus(point).len())
    };
    let Some(needed) = experiment.points.iter().filter_map(shortfall).min() else {
        return Ok(());
    };
    let (left_out, rest): (Vec<_>, Vec<_>) = experiment
        .points
        .iter()
        .partition(|point| shortfall(point).is_some());
    let is_single_point = matches!(rest[..], [point] if !point.axes.is_empty());
    if rest.is_empty() || is_single_point || left_out.iter().any(|point| point.gated) {
        return Err(Usage(format!(
            "this machine cannot answer the question: it needs {needed} cores for the server besides the load's, and the server would have {cores}; \
             run it on a larger machine, or send the load from another with --load-host"
        )));
    }
    let names = format::few(
        left_out
            .iter()
            .filter(|point| !point.probe)
            .map(|point| point.name()),
    );
    measurements.note(format!(
        "Left out, as the server can have only {}: {names}.",
        format::counted(cores as u64, "core")
    ));
    let kept: Vec<_> = experiment
        .points
        .iter()
        .map(|point| shortfall(point).is_none())
        .collect();
    scenario::keep(&mut experiment.points, &kept);
    Ok(())
}

/// A sweep of workers that need a core each ends with as many workers as there are `cores`.
fn end_sweeps_at(cores: u64, experiment: &mut Experiment, measurements: &mut Measurements) {
    let workers = |point: &Point| point.axes.get("workers")?.as_u64();
    let is_beyond = |point: &Point| {
        workers(point).is_some() && !point.gated && point.needed_cores() > Some(cores as usize)
    };
    if cores < 2 || !experiment.points.iter().any(is_beyond) {
        return;
    }
    for point in experiment
        .points
        .iter_mut()
        .filter(|point| is_beyond(point))
    {
        point.cut_workers(cores);
    }
    drop_duplicates(experiment);
    measurements.note(format!(
        "The sweep ends at {cores} workers, as the server can have only that many cores."
    ));
}

/// Removes the points that fitting has made the same as an earlier one.
pub fn drop_duplicates(experiment: &mut Experiment) {
    let keys: Vec<_> = experiment
        .points
        .iter()
        .map(crate::run::plan::key)
        .collect();
    let is_first = |index: usize| !keys[..index].contains(&keys[index]);
    let kept: Vec<_> = (0..keys.len()).map(is_first).collect();
    scenario::keep(&mut experiment.points, &kept);
}

/// Idle connections shrink to the descriptor limit. Too many busy ones, or calls, are refused.
pub fn descriptors(
    experiment: &mut Experiment,
    sides: &Sides,
    measurements: &mut Measurements,
) -> Result<(), Usage> {
    let limit = descriptor_limit(sides);
    for point in &mut experiment.points {
        let calls = point.calls_in_flight();
        if calls > MAX_POOL {
            return Err(Usage(format!(
                "this workload can have {calls} calls under way, and a server keeps at most {MAX_POOL} connections to an upstream; lower --connections or --calls"
            )));
        }
        let needed = descriptors_without_calls(point, sides) + calls * point.upstreams.len() as u64;
        let Some(room) = limit.checked_sub(needed) else {
            let busy = point.spec.sockets() - point.spec.idle;
            return Err(Usage(format!(
                "{busy} connections need {needed} descriptors, and the hard limit is {limit}; run `ulimit -Hn {needed}` as root, or lower --connections"
            )));
        };
        if point.spec.idle as u64 > room {
            measurements.note(format!("Idle connections were cut from {} to {room}, to fit the hard limit of {limit} descriptors (`ulimit -Hn`).", point.spec.idle));
            point.cut_idle(room);
        }
    }
    Ok(())
}

fn descriptor_limit(sides: &Sides) -> u64 {
    let of_loads = sides
        .load_descriptors
        .saturating_mul(sides.loads.len() as u64);
    sides.server_descriptors.min(of_loads)
}

/// What a server needs besides idle connections and those to upstreams.
fn descriptors_without_calls(point: &Point, sides: &Sides) -> u64 {
    let busy = (point.spec.sockets() - point.spec.idle) as u64;
    // A model that reads files off the worker can hold one open for each connection.
    let files = if point.uses_files() {
        point.spec.connections as u64
    } else {
        0
    };
    // Each read in flight has a descriptor of its own.
    let reads = point.reads_in_flight().0.min(MAX_HELPERS);
    busy + files
        + reads
        + 8 * sides.placement.workers(point) as u64
        + SPARE * sides.loads.len() as u64
}

/// The size of a worker's pool for each upstream, such that no call waits for a connection. A pool
/// opens only what it needs, so a user's handler, whose calls are unknown, gets room for many.
pub fn upstream_connections(point: &Point, sides: &Sides) -> u64 {
    if point.settings.upstream.is_none() {
        return point.calls_in_flight();
    }
    let taken = descriptors_without_calls(point, sides) + point.spec.idle as u64;
    let room = descriptor_limit(sides).saturating_sub(taken) / point.upstreams.len().max(1) as u64;
    (point.spec.connections as u64 * limits::CALLS)
        .min(room)
        .min(MAX_POOL)
}

/// Whether every entry can hold its connections at once.
pub fn all_at_once(point: &Point, sides: &Sides) -> bool {
    let each = (point.spec.sockets() / sides.loads.len()) as u64
        + 20 * sides.placement.load_threads(point) as u64;
    // The upstream holds every entry's pool.
    let pools = point.calls_in_flight() * point.entries.len() as u64;
    !point.spec.use_idle
        && each * u64::from(point.servers()) + SPARE <= sides.load_descriptors
        && pools + SPARE <= sides.server_descriptors
}

/// A model that serves one connection per process needs one for each that stays open.
pub fn processes(point: &Point) -> usize {
    match point.settings.workers {
        Some(workers) if point.connects_per_request() => (workers.0 as usize).min(MAX_PROCESSES),
        _ => point.spec.connections + point.spec.idle,
    }
}
