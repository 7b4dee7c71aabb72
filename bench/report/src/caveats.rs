//! What a reader must know before quoting a figure.

use ioduel_results::{Cell, Limit, Results, Workload, stats};
use ioduel_sys::task_clock::TASK_CLOCK_REMEDY;

use crate::format::{self, list};
use crate::{describe, figures, remarks};

pub const OWN_RATES: &str = "Each entry's latencies and costs are at the rate that it held, so they do not rank the entries.";

/// What sets this run apart, and that its answer does not say.
pub fn particular(results: &Results) -> Vec<String> {
    let mut notes = [results.notes.clone(), remarks::all(results)].concat();
    let fact = |name| describe::fact(&results.environment.facts, name).unwrap_or_default();
    let ours = format!("ioduel {}; {}", fact("ioduel"), fact("crates"));
    let altered: Vec<_> = versions(&ours)
        .filter(|version| version.ends_with(')'))
        .collect();
    notes.extend((!altered.is_empty()).then(|| format!("This build has {}.", list(&altered))));
    for cell in &results.cells {
        let left_off = cell
            .settings
            .as_ref()
            .filter(|_| cell.lacks_features())
            .map(|settings| format!("{} ran with {settings}.", cell.model));
        let build = cell.build.as_ref().map(|build| {
            let theirs: Vec<_> = versions(build)
                .filter(|version| versions(&ours).all(|own| own != *version))
                .collect();
            let difference = match theirs.as_slice() {
                [] if *build == ours => "the same versions as this one".to_owned(),
                [] => "fewer patched crates".to_owned(),
                theirs => list(theirs),
            };
            format!(
                "{} is from another build, which has {difference}.",
                cell.model
            )
        });
        for note in left_off.into_iter().chain(build) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
    notes
}

pub fn of_run(results: &Results) -> Vec<String> {
    let mut notes = particular(results);
    if !results.finished {
        notes.push("The run did not finish. These are the rounds that it had saved.".to_owned());
    }
    for missing in results.unavailable.chunk_by(|a, b| a.reason == b.reason) {
        let models: Vec<_> = missing
            .iter()
            .map(|missing| missing.model.clone())
            .collect();
        notes.push(format!(
            "Unavailable, so not measured: {}. {}",
            list(&models),
            missing[0].reason
        ));
    }
    if results.redone_rounds > 0 {
        let rounds = format::counted(results.redone_rounds, "round");
        notes.push(format!(
            "The run was suspended, which spoilt {rounds}. Each was run again."
        ));
    }
    let ran = |names: &[&str]| {
        results.cells.iter().any(|cell| {
            cell.program
                .model_name()
                .is_some_and(|name| names.contains(&name))
        })
    };
    if results
        .cells
        .iter()
        .filter_map(figures::costed)
        .flat_map(|cell| &cell.rounds)
        .any(|round| !round.server.exact_clock)
    {
        notes.push(format!("{TASK_CLOCK_REMEDY}."));
    }
    let standing = [
        (
            results
                .environment
                .facts
                .get("network")
                .is_some_and(|network| network.as_deref() == Some("loopback")),
            "On loopback there is no network card, and a sender pays for part of its receiver's TCP work.",
        ),
        (
            results
                .points
                .iter()
                .all(|workload| workload.server_cpus == 1),
            "With one server core, work stealing and accept strategies cannot show their multi-core effects.",
        ),
        (
            results
                .cells
                .iter()
                .any(|cell| cell.tls.is_some() && cell.program.model_name().is_some()),
            "The models share one TLS layer, on rustls. No runtime's own TLS adapter is measured.",
        ),
        (
            ran(&["monoio-epoll", "compio-epoll"]),
            "The epoll drivers of monoio and compio make 3 and 5 system calls where 2 would do, so their pairs flatter io_uring. The clean pair is uring and epoll.",
        ),
        (
            results.cells.iter().any(|cell| {
                cell.profile
                    .as_ref()
                    .is_some_and(|profile| !profile.sees_kernel())
            }),
            "The profiles lack the kernel: run as root, or `sysctl kernel.perf_event_paranoid=1`.",
        ),
    ];
    notes.extend(
        standing
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, note)| note.to_owned()),
    );
    notes
}

/// The items of what `ioduel --version` prints. One that is not a release says so in brackets.
fn versions(text: &str) -> impl Iterator<Item = String> {
    text.split([',', ';'])
        .map(|version| version.trim().to_owned())
}

/// Whether the server met an offered rate, but with no idle time left.
pub fn is_saturated(cell: &Cell) -> bool {
    cell.summary.bottleneck == Some(Limit::Rate)
        && figures::server_busy(cell).is_some_and(|busy| busy >= 0.98)
}

pub fn of_point(results: &Results, workload: &Workload) -> Vec<String> {
    let mut notes = Vec::new();
    for cell in results.cells_of(workload) {
        if let Some(failure) = &cell.failure {
            notes.push(format!("{} failed: {failure}", cell.model));
        } else if !cell.summary.faults.is_empty() {
            notes.push(format!(
                "{} had {}, so it wins nothing.",
                cell.model,
                list(&cell.summary.faults)
            ));
        }
        if let Some(limit) = &cell.limit_reached {
            notes.push(format!(
                "{} reached a limit of ioduel's own: {limit}.",
                cell.model
            ));
        }
        if let Some(why) = &cell.costs_unknown {
            notes.push(format!(
                "The costs of {} are unknown: {}.",
                cell.model,
                why.trim_end_matches('.')
            ));
        }
        if let Some(contention) = cell.summary.contention {
            notes.push(format!(
                "{} was contended: {}.",
                cell.model,
                describe::contention(contention)
            ));
        }
        if cell
            .traits
            .as_ref()
            .is_some_and(|traits| traits.process_per_connection)
        {
            let workers = cell.setting("workers");
            notes.extend(workers.map(|workers| format!("{} ran {workers} processes.", cell.model)));
        }
    }
    let cells = results.measured(workload);
    let mut note = |holds: &dyn Fn(&Cell) -> bool, before: &str, after: &str| {
        let models: Vec<_> = cells
            .iter()
            .filter(|cell| holds(cell))
            .map(|cell| cell.model.clone())
            .collect();
        notes.extend((!models.is_empty()).then(|| format!("{before}{}{after}", list(&models))));
    };
    note(
        &|cell| cell.summary.bottleneck == Some(Limit::Load),
        "The load generator, not the server, limited ",
        ": the rates are lower bounds.",
    );
    note(
        &|cell| cell.summary.bottleneck == Some(Limit::Upstream),
        "The upstream, not the server, limited ",
        ": the rates are lower bounds.",
    );
    note(
        &|cell| cell.summary.bottleneck == Some(Limit::Both),
        "The load generator was at its limit too for ",
        ", so the true lead may be larger.",
    );
    note(
        &|cell| {
            workload.offered_rate.is_some()
                && !matches!(cell.summary.bottleneck, None | Some(Limit::Rate))
        },
        "The offered rate was missed by ",
        ", whose latencies grow with the length of the turn.",
    );
    note(
        &is_saturated,
        "The offered rate took all the CPU of ",
        ": CPU per request can rise no further, and any more cost shows as latency.",
    );
    note(
        &|cell| cell.rounds.iter().any(|round| round.server.paused),
        "Still running with no load, and so stopped between turns: ",
        ".",
    );
    note(
        &|cell| {
            !workload.open_loop
                && in_flight(cell).is_some_and(|count| count < 0.5 * workload.in_flight as f64)
        },
        "Rate times mean latency is under half of the requests that should be in flight for ",
        ": these percentiles leave out time spent waiting elsewhere.",
    );
    note(
        &|cell| {
            cell.summary.contention.is_none()
                && cell.total(|round| round.server.steal_seconds.unwrap_or(0.0))
                    > 0.05 * cell.total(|round| round.measurement.tally.seconds)
        },
        "The hypervisor took over 5% of the server's time from ",
        ".",
    );
    note(
        &|cell| {
            cell.rounds.iter().any(|round| {
                round
                    .measurement
                    .tally
                    .idle_open
                    .is_some_and(|open| open < workload.idle)
            })
        },
        "Some idle connections were closed by ",
        ", which then had less to watch.",
    );
    note(
        &|cell| workload.open_loop && cell.summary.stalls.is_none() && one_bad_round(cell),
        "The overall p99 is over five times that of most rounds for ",
        ": a stall in few rounds made it, perhaps the machine's.",
    );
    if cells.len() > 1 && workload.slo.is_some() {
        notes.push(OWN_RATES.to_owned());
    }
    notes.extend(stats::drift(results, workload).map(|drift| {
        format!(
            "The machine was {} as slow in its slowest round as in its fastest. The entries took turns, so the gaps allow for that.",
            format::times(1.0 + drift)
        )
    }));
    notes
}

/// By Little's law, rate times mean latency is the number of requests in flight.
fn in_flight(cell: &Cell) -> Option<f64> {
    Some(cell.summary.rate?.value * cell.summary.latency_us.mean? / 1e6)
}

fn one_bad_round(cell: &Cell) -> bool {
    let pooled = cell.summary.latency_us.p99.unwrap_or(0.0);
    let calm = cell.rounds.iter().filter(|round| {
        round
            .measurement
            .latency_us
            .p99
            .is_some_and(|p99| 5.0 * p99 < pooled)
    });
    2 * calm.count() > cell.rounds.len()
}
