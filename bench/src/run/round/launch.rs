//! Starts an entry's server, with each of its limits sized to the workload.

use ioduel_results::format;
use ioduel_results::{Cell, Program, Unit};

use super::contender::Contender;
use super::turns::RoundState;
use crate::run::error::{Error, Result};
use crate::run::hosts::Sides;
use crate::run::prepare::fit;
use crate::run::state::{PointState, Run};
use crate::scenario::PageCache;
use crate::worker::{Id, Launch, Limits, Readiness, Started, Stopped, orders};

/// Starts a fresh server, and waits until it answers.
pub fn launch(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    let (point, sides) = (round.point, &round.run.sides);
    let record = &mut round.run.results.measurements.points[round.state.id];
    let cell = round.state.cell_in(record, contender.id);
    if let (
        None,
        Program::Model {
            build: Some(build), ..
        },
        Some(name),
    ) = (&cell.traits, &cell.program, cell.program.model_name())
    {
        let order = orders::DescribeModel(build.clone(), name.to_owned());
        sides.server.call(order)?.describe(cell);
    }
    let first_request = point.spec.mix.first().filter(|_| !point.spec.connect_only);
    let launch = Launch {
        program: cell.program.clone(),
        workers: if has_process_per_connection(cell) {
            fit::processes(point).min(fit::MAX_PROCESSES)
        } else {
            sides.placement.workers(point)
        },
        tax_steps: round.state.tax_steps,
        limits: limits(round.state, sides),
        cpus: sides.placement.server_cpus(point),
        reached_at: sides.addresses[0],
        upstreams: sides.upstreams.addresses(),
        readiness: Readiness {
            request: (point.ready.as_ref().or(first_request))
                .filter(|_| cell.program.model_name().is_none())
                .cloned(),
            tls: sides.offer(point)?,
            needs_success: point.ready.is_some(),
            timeout: point.spec.timeout,
        },
        data: point
            .data_size()
            .map(|_| point.settings.page_cache.unwrap_or(PageCache::On)),
        mirrors: point.settings.mirror.is_some(),
        vet: cell.rounds.is_empty(),
    };
    match sides
        .server
        .call(orders::Start(contender.id, Box::new(launch)))?
    {
        Started::Unavailable(reason) => return Err(Error::Unavailable(reason)),
        Started::Ready {
            port,
            settings,
            missing_features,
            build,
            probes,
            costs_unknown,
        } => {
            (cell.settings, cell.build, contender.port) = (settings, build, port);
            cell.missing_features = missing_features;
            contender.unscored += probes;
            if let Some(why) = costs_unknown {
                let note = format!(
                    "{}'s CPU time and memory are unknown, and it is not kept to the server's CPUs: {why}.",
                    cell.label
                );
                cell.costs_unknown = Some(why);
                round.run.warn(note);
            }
        }
    }
    Ok(())
}

pub fn limits(state: &PointState<'_>, sides: &Sides) -> Limits {
    let point = state.point;
    Limits {
        requests: point.in_flight(),
        upload_bytes: point.upload_bytes(),
        event_bytes: point.event_bytes(state.whole.rate),
        reply_bytes: point.upstream_reply_bytes(),
        files: point.file_count(),
        reads: point.reads_in_flight().0,
        read_bytes: point.reads_in_flight().1,
        log_bytes: state.log_bytes,
        upstream_connections: fit::upstream_connections(point, sides),
        timeout: point.spec.timeout,
    }
}

fn has_process_per_connection(cell: &Cell) -> bool {
    cell.traits
        .as_ref()
        .is_some_and(|traits| traits.process_per_connection)
}

/// If a model ran into a limit of ours that could not be sized to the workload, its cell says so, and
/// gets no verdict.
pub fn note_limit(run: &mut Run, state: &PointState<'_>, id: Id, stopped: &Stopped) {
    let cell = state.cell(run, id);
    if !cell.is_external() && cell.limit_reached.is_none() {
        cell.limit_reached = explain_limit(state, cell, stopped.limit_reached.as_deref());
    }
}

/// Names the limit that a model reached, with the remedy. `announced` is what its server said.
fn explain_limit(state: &PointState<'_>, cell: &Cell, announced: Option<&str>) -> Option<String> {
    if has_process_per_connection(cell) && fit::processes(state.point) > fit::MAX_PROCESSES {
        let most = fit::MAX_PROCESSES;
        return Some(format!(
            "it needs a process for each connection, and gets at most {most}"
        ));
    }
    Some(match announced? {
        "log-limit" => format!(
            "the log filled its {}, a share of the disk's free space; give a --log-dir with more room, or a shorter -d",
            format::value(state.log_bytes.unwrap_or(0) as f64, Unit::Bytes)
        ),
        "descriptors" => "the server ran out of descriptors; raise `ulimit -Hn`".to_owned(),
        "pipe-size" => "the kernel gave the server smaller pipes than it asked for; raise the sysctl fs.pipe-user-pages-soft, or lower --connections".to_owned(),
        "cached-files" => "the server could not keep every file open; raise `ulimit -Hn`, or use fewer files".to_owned(),
        flag => format!("the server's --{flag} was too low for this workload; lower --connections"),
    })
}
