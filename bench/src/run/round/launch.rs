//! Starts an entry's server, with each of its limits sized to the workload.

use std::net::IpAddr;

use ioduel_results::{Cell, Program, Unit, format};
use ioduel_tls::{Offer, Trust};

use super::contender::Contender;
use super::lives::{self, Life};
use super::turns::RoundState;
use crate::run::error::{Error, Result};
use crate::run::hosts::{Endpoint, Sides};
use crate::run::prepare::fit;
use crate::run::state::{PointState, Run};
use crate::scenario::{self, PageCache};
use crate::worker::{Id, Launch, Limits, Readiness, Started, Stopped, orders};

/// Brings up an entry's server, and waits until it answers. A service may be running already.
pub fn launch(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    describe_other_build(round, contender)?;
    let mut endpoint = endpoint(round, contender)?;
    let launch = describe(round, contender, &endpoint);
    let key = launch.process_key() + &endpoint.headers.concat();
    if lives::resume(round, contender, &key)? {
        return Ok(());
    }
    let is_running = scenario::running_at(&launch.program).is_some();
    let ready = match round
        .run
        .sides
        .server
        .call(orders::Start(contender.id, Box::new(launch)))?
    {
        Started::Unavailable(reason) => return Err(Error::Unavailable(reason)),
        Started::Ready(ready) => ready,
    };
    (endpoint.ip, endpoint.port) = (
        is_running.then_some(ready.address.ip()),
        ready.address.port(),
    );
    let (point, cell) = (round.point, round.cell(contender));
    let (label, is_external) = (cell.label.clone(), cell.is_external());
    if point.crosses_network && endpoint.ip.is_some_and(|ip| ip.is_loopback()) {
        return Err(Error::Failed("its URL is a loopback address, which the load hosts cannot reach; give the host's own address".to_owned()));
    }
    (cell.settings, cell.build) = (ready.settings, ready.build);
    cell.missing_features = ready.missing_features;
    contender.unscored += ready.probes;
    cell.costs_unknown = ready.costs_unknown.or(cell.costs_unknown.take());
    let costs_unknown = cell.costs_unknown.clone();
    if let Some(why) = &costs_unknown {
        round
            .run
            .progress
            .warn_once(format!("{label}'s CPU time and memory are unknown: {why}."));
    }
    if let Some(command) = point.settings.setup.clone().filter(|_| is_external) {
        let headers = round
            .run
            .sides
            .server
            .call(orders::SetUp(command, ready.address));
        endpoint
            .headers
            .extend(headers.map_err(|error| match error {
                Error::Failed(why) => Error::Lost(format!("--setup failed for {label}: {why}")),
                ending => ending,
            })?);
    }
    if round.state.service(contender.id).is_some() {
        round
            .run
            .lives
            .insert(label, Life::new(key, endpoint.clone(), costs_unknown));
    }
    contender.endpoint = endpoint;
    Ok(())
}

/// Asks another build what kind of model it runs, the first time that it is started.
fn describe_other_build(round: &mut RoundState<'_, '_>, contender: &Contender) -> Result<()> {
    let cell = round.cell(contender);
    let (
        Program::Model {
            build: Some(build), ..
        },
        Some(name),
        None,
    ) = (&cell.program, cell.program.model_name(), &cell.traits)
    else {
        return Ok(());
    };
    let order = orders::DescribeModel(build.clone(), name.to_owned());
    round
        .run
        .sides
        .server
        .call(order)?
        .describe(round.cell(contender));
    Ok(())
}

/// How the server will be reached, but for its address.
fn endpoint(round: &mut RoundState<'_, '_>, contender: &Contender) -> Result<Endpoint> {
    let (point, program) = (round.point, round.cell(contender).program.clone());
    let Some(Ok(url)) = scenario::running_at(&program) else {
        let is_model = program.model_name().is_some();
        return Ok(Endpoint {
            tls: round.run.sides.offer(point)?,
            headers: if is_model {
                round.state.mirrored_headers.clone()
            } else {
                Vec::new()
            },
            ..Endpoint::default()
        });
    };
    let mut headers: Vec<_> = [format!("Host: {}", url.host())]
        .into_iter()
        .chain(url.authorization())
        .collect();
    let is_given = |name: &str| point.spec.mix.iter().any(|request| request.mentions(name));
    headers.retain(|header| !header.split(':').next().is_some_and(is_given));
    // No certificate authority vouches for a loopback address, and no one else can listen there.
    let is_loopback =
        url.name() == "localhost" || url.name().parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let tls = url.is_https().then(|| Offer {
        name: url.name().to_owned(),
        trust: if is_loopback {
            Trust::Anyone
        } else {
            Trust::System
        },
        resume: point.settings.load.tls_resume == Some(true),
        one_cipher: true,
    });
    Ok(Endpoint {
        tls,
        headers,
        ..Endpoint::default()
    })
}

fn describe(round: &mut RoundState<'_, '_>, contender: &Contender, endpoint: &Endpoint) -> Launch {
    let (point, sides) = (round.point, &round.run.sides);
    let record = &mut round.run.results.measurements.points[round.state.id];
    let cell = round.state.cell_in(record, contender.id);
    let first_request = point.spec.mix.first().filter(|_| !point.spec.connect_only);
    Launch {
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
                .filter(|_| cell.is_external())
                .map(|request| endpoint.request(request)),
            tls: endpoint.tls.clone(),
            needs_success: point.ready.is_some(),
            timeout: point.spec.timeout,
        },
        data: point
            .data_size()
            .map(|_| point.settings.page_cache.unwrap_or(PageCache::On)),
        mirror_work: point
            .settings
            .mirror
            .as_ref()
            .map(|_| round.state.mirror_work),
        pid: point.pid(&cell.label),
        vet: cell.rounds.is_empty(),
    }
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
