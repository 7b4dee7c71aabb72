//! What requests wait for besides the server's I/O: a timer, a disk, or something unknown.

use ioduel_results::{Cell, Limit, Metric, Results, Unit, Workload};

use super::finding::whereabouts;
use crate::{describe, figures, format};

/// Whether what the point is judged by depends on how long a request takes, and not on the CPU.
fn is_timed(results: &Results, workload: &Workload) -> bool {
    let metric = &workload.metric;
    let saturated = |cell: &&Cell| {
        matches!(
            cell.summary.limited_by,
            Some(Limit::Server | Limit::Both | Limit::Load)
        )
    };
    let cells = results.measured(workload);
    !cells.is_empty()
        && (metric.percentile().is_some()
            || *metric == Metric::SloRate
            || *metric == Metric::Rate && !cells.iter().all(saturated))
}

pub fn timers(results: &Results) -> Option<String> {
    let waits = |workload: &Workload| {
        workload
            .sleep_millis
            .map_or(workload.uses_timers, |millis| millis > 0.0)
    };
    let timed: Vec<_> = results
        .points
        .iter()
        .filter(|workload| waits(workload) && is_timed(results, workload))
        .collect();
    let wait = match format::distinct(timed.iter().map(|workload| workload.sleep_millis)).as_slice()
    {
        [] => return None,
        [Some(millis)] => format!(
            "each request waits {}",
            format::value(millis * 1e3, Unit::Micros)
        ),
        _ => "requests ask for a wait".to_owned(),
    };
    Some(format!(
        "Timers decide the result{}, not I/O: {wait}, and each server's timer runs late by its own amount.",
        whereabouts(results, timed)
    ))
}

/// A user's handler does not say that it waits. It shows in slow replies while both sides idle.
pub fn waiting(results: &Results) -> Option<String> {
    const LONG_MICROS: f64 = 500.0;
    let waits = |cell: &Cell| {
        let (median, late) = (
            cell.summary.latency_us.p50?,
            cell.rounds
                .first()?
                .measurement
                .lateness_us
                .as_ref()
                .and_then(|late| late.p50),
        );
        let idle = figures::server_busy(cell)? < 0.5
            && cell.summary.load_busy? < 0.5
            && cell.summary.contention.is_none();
        // A server that queues for a CPU is not idle, however little it gets to run.
        let queued = cell.total(|round| round.server.run_queue_seconds.unwrap_or(0.0));
        let idle = idle && queued < 0.1 * cell.total(|round| round.measurement.tally.seconds);
        let wait = median - late.unwrap_or(0.0);
        (idle
            && wait >= LONG_MICROS.max(4.0 * figures::cpu(cell)?)
            && cell.summary.faults.is_empty())
        .then_some(wait)
    };
    let least = |workload: &Workload| {
        let waits: Option<Vec<_>> = results.measured(workload).into_iter().map(waits).collect();
        waits?.into_iter().reduce(f64::min)
    };
    describe::fact(&results.environment.facts, "network")
        .filter(|&network| network == "loopback")?;
    let unexplained = results.points.iter().filter(|workload| {
        !workload.uses_timers
            && workload.upstream.is_none()
            && workload.subscribers == 0
            && workload.bare_sync_us.is_empty()
            && workload.sleep_millis.is_none()
            && is_timed(results, workload)
    });
    let (points, waits): (Vec<_>, Vec<_>) = unexplained
        .filter_map(|workload| Some((workload, least(workload)?)))
        .unzip();
    Some(format!(
        "Most requests took {} or more{} while both sides were mostly idle, so they wait for something. If that is a timer, timers decide the result, not I/O.",
        format::value(waits.into_iter().reduce(f64::min)?, Unit::Micros),
        whereabouts(results, points)
    ))
}

pub fn bare_sync(results: &Results) -> Option<String> {
    let micros = results.points.iter().find_map(Workload::bare_sync)?;
    let system =
        describe::fact(&results.environment.facts, "log_file_system").unwrap_or("this disk");
    Some(format!(
        "On {system}, a bare write and sync of one record took {}.",
        format::value(micros, Unit::Micros)
    ))
}
