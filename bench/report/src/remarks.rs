//! What a reader needs beside the short tables in order to read them rightly.

use ioduel_results::{Cell, Limit, Metric, Results, Unit, Workload};

use crate::sweep::whereabouts;
use crate::{describe, figures, format};

pub fn all(results: &Results) -> Vec<String> {
    let each = [
        stand_in_for_rate,
        shared_upstream,
        light_load,
        slow_disk,
        stand_in_for_percentile,
        machine_tail,
        forgiven_stalls,
        bare_sync,
    ];
    each.into_iter()
        .filter_map(|remark| remark(results))
        .collect()
}

/// The points for which `holds`, as a phrase; `None` if there are none.
fn place(results: &Results, holds: impl Fn(&Workload) -> bool) -> Option<String> {
    let points: Vec<_> = results
        .shown_points()
        .filter(|workload| holds(workload))
        .collect();
    (!points.is_empty()).then(|| whereabouts(results, points))
}

fn stand_in_for_rate(results: &Results) -> Option<String> {
    let place = place(results, |workload| {
        workload.metric == Metric::Rate
            && *workload.judged_metric() == Metric::Cpu
            && !workload.upstream_shares_load_cores()
    })?;
    let side = match results
        .shown_cells()
        .any(|(_, cell)| cell.summary.bottleneck == Some(Limit::Upstream))
    {
        true => "upstream",
        false => "load generator",
    };
    Some(format!(
        "The {side} limited the rate{place}, so the server's CPU per request is judged in its place."
    ))
}

fn light_load(results: &Results) -> Option<String> {
    let shares = results
        .shown_points()
        .filter_map(|workload| figures::light_load(results, workload));
    Some(format!(
        "The load generator ran on the server's cores, and used at most {} of one.",
        format::share(shares.reduce(f64::max)?)
    ))
}

fn slow_disk(results: &Results) -> Option<String> {
    let is_waiting = |cell: &Cell| cell.summary.bottleneck == Some(Limit::Disk);
    let place = place(results, |workload| {
        results.cells_of(workload).any(is_waiting)
    })?;
    let waiting = results.shown_cells().filter(|(_, cell)| is_waiting(cell));
    let labels = format::few(format::distinct(waiting.map(|(_, cell)| &cell.model)));
    Some(format!(
        "The disk, and not the server, limited the rate of {labels}{place}. Their CPU per read can still be compared."
    ))
}

fn shared_upstream(results: &Results) -> Option<String> {
    let place = place(results, Workload::upstream_shares_load_cores)?;
    Some(format!(
        "The upstream shared the load generator's core{place}, so rates and latencies depend on that core too. The server's CPU time does not."
    ))
}

fn stand_in_for_percentile(results: &Results) -> Option<String> {
    results.shown_cells().find_map(|(workload, cell)| {
        let why = workload
            .metric
            .objection(workload, cell)
            .filter(|_| !cell.rounds.is_empty())?;
        let judged = Some(workload.judged_metric()).filter(|&judged| *judged != workload.metric)?;
        Some(format!(
            "The {} is what could be judged{}: {why}.",
            judged.label(),
            whereabouts(results, [workload])
        ))
    })
}

/// Says so if most entries' slowest requests are those that met a stall of the machine.
fn machine_tail(results: &Results) -> Option<String> {
    let open_loop = results
        .shown_cells()
        .filter(|(workload, _)| workload.open_loop);
    let mut starts: Vec<_> = open_loop
        .map(|(_, cell)| cell.summary.machine_tail)
        .collect();
    starts.sort_by_key(|start| (start.is_none(), *start));
    let from = (*starts.get(starts.len().checked_sub(1)? / 2)?)?;
    Some(format!(
        "From {from} up, times that are not marked typical mostly show the machine's stalls, and not the server."
    ))
}

fn forgiven_stalls(results: &Results) -> Option<String> {
    let seems_to_miss = |&(workload, cell): &(&Workload, &Cell)| {
        let slo = workload
            .slo
            .as_ref()
            .filter(|_| cell.summary.slo_rate.is_some());
        slo.is_some_and(|slo| {
            cell.summary.latency_us.at(slo.percentile) > Some(slo.limit.0.as_secs_f64() * 1e6)
        })
    };
    let cells: Vec<_> = results.shown_cells().filter(seems_to_miss).collect();
    Some(format!(
        "The {} of {} is above the target only for requests that met a stall of the machine, which the search leaves out.",
        cells.first()?.0.slo.as_ref()?.percentile,
        format::few(cells.iter().map(|(_, cell)| &cell.model))
    ))
}

fn bare_sync(results: &Results) -> Option<String> {
    let micros = format::value(
        results.points.iter().find_map(Workload::bare_sync)?,
        Unit::Micros,
    );
    let system =
        describe::fact(&results.environment.facts, "log_file_system").unwrap_or("this disk");
    Some(format!(
        "On {system}, a bare write and sync of one record took {micros}."
    ))
}
