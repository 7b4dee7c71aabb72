//! Starts an entry's server, with each of its limits sized to the workload.

use ioduel_report::format;
use ioduel_results::{Cell, Program, Round, Unit};

use super::contender::Contender;
use super::error::{Error, Result};
use super::fit;
use super::state::PointState;
use super::turns::RoundState;
use crate::worker::{Launch, Limits, Readiness, Started, orders};

/// Starts a fresh server, and waits until it answers.
pub fn launch(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    let (point, sides) = (round.point, &round.run.sides);
    let cell = &mut round.run.results.cells[contender.id];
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
        workers: match has_process_per_connection(cell) {
            true => fit::processes(point).min(fit::MAX_PROCESSES),
            false => sides.placement.workers(point),
        },
        tax_steps: round.state.tax_steps,
        limits: Limits {
            upload_bytes: point.upload_bytes(),
            log_bytes: round.state.log_bytes,
            upstream_connections: fit::upstream_connections(point, sides),
            timeout: point.spec.timeout,
        },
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
        vet: cell.rounds.is_empty(),
    };
    match sides.server.call(orders::Start(contender.id, launch))? {
        Started::Unavailable(reason) => return Err(Error::Unavailable(reason)),
        Started::Ready {
            port,
            settings,
            build,
            probes,
            costs_unknown,
        } => {
            (cell.settings, cell.build, contender.port) = (settings, build, port);
            contender.unscored += probes;
            if let Some(why) = costs_unknown {
                let note = format!(
                    "{}'s CPU time and memory are unknown, and it is not kept to the server's CPUs: {why}.",
                    cell.model
                );
                cell.costs_unknown = Some(why);
                round.run.warn(note);
            }
        }
    }
    Ok(())
}

fn has_process_per_connection(cell: &Cell) -> bool {
    cell.traits
        .as_ref()
        .is_some_and(|traits| traits.process_per_connection)
}

/// The limit of ours that a model ran into in this round, of those that cannot always be sized to
/// the workload.
pub fn limit_reached(state: &PointState<'_>, cell: &Cell, round: &Round) -> Option<String> {
    cell.program.model_name()?;
    let tally = &round.measurement.tally;
    let is_log_full =
        tally.statuses.contains_key("507") || tally.unscored_errors.contains_key("status 507");
    match state.log_bytes {
        Some(bytes) if is_log_full => Some(format!(
            "{}'s log filled its {}, a share of the disk's free space; give a --log-dir with more room, or a shorter -d",
            cell.model,
            format::value(bytes as f64, Unit::Bytes)
        )),
        _ if has_process_per_connection(cell)
            && fit::processes(state.point) > fit::MAX_PROCESSES =>
        {
            Some(format!(
                "{} needs a process for each connection, and gets at most {}",
                cell.model,
                fit::MAX_PROCESSES
            ))
        }
        _ => None,
    }
}
