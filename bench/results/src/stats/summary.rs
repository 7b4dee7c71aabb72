//! One cell's figures, what limited it, and what bars it from winning.

use std::collections::BTreeMap;

use super::stalls;
use crate::{ALPHA, Cell, Interval, Limit, Metric, Summary, UpstreamCosts, Workload};
use crate::{Percentile, Percentiles, is_refusal};

/// From this share of added generator work showing in the rate, the generator had none to spare.
const ELASTIC: f64 = 0.4;
const IDLE: f64 = 0.2;
const BUSY: f64 = 0.8;
const SATURATED: f64 = 0.9;

pub fn of(workload: &Workload, cell: &Cell) -> Summary {
    let interval = |metric: Metric| Interval::of(&metric.values(workload, cell), ALPHA);
    let seconds = cell.total(|round| round.measurement.tally.seconds);
    let share = |busy: f64, cpus: usize| (seconds > 0.0).then(|| busy / seconds / cpus as f64);
    let upstream =
        |of: fn(UpstreamCosts) -> f64| cell.total(|round| round.upstream.map_or(0.0, of));
    let typical = |at| Metric::typical(at).figure(workload, cell);
    let [p50, p90, p99, p99_9, p99_99] = Percentile::ALL.map(typical);
    let mut summary = Summary {
        typical_us: Percentiles {
            p50,
            p90,
            p99,
            p99_9,
            p99_99,
            ..Percentiles::default()
        },
        stalls: stalls::stalls(workload, cell),
        contention: stalls::contention(workload, cell),
        rate: interval(Metric::Rate),
        cpu_us_per_request: interval(Metric::Cpu),
        slo_rate: interval(Metric::SloRate),
        latency_us: cell.pooled(|all| Some(&all.latency)).percentiles(),
        errors: sum(cell
            .rounds
            .iter()
            .map(|round| &round.measurement.tally.errors)),
        server_busy: share(
            cell.total(|round| round.server.cpu_seconds),
            workload.server_cpus,
        ),
        load_busy: share(
            cell.total(|round| {
                round.measurement.tally.cpu_seconds - round.measurement.tally.spin_seconds
            }),
            workload.load_threads,
        ),
        upstream_busy: workload
            .upstream
            .and_then(|place| share(upstream(|spent| spent.cpu_seconds), place.cpus)),
        ..Summary::default()
    };
    summary.faults = faults(workload, cell, &summary.errors);
    // One saturated thread limits a server, however many of its cores are idle.
    let busiest = share(cell.total(|round| round.server.busiest_thread()), 1);
    if let (Some(server), Some(busiest), Some(load)) =
        (summary.server_busy, busiest, summary.load_busy)
    {
        let thread = share(upstream(|spent| spent.busiest_thread_seconds), 1).unwrap_or(0.0);
        summary.bottleneck = match summary.upstream_busy {
            None => limit(workload, cell, server.max(busiest), load),
            Some(all) => limit_of_three(workload, cell, server.max(busiest), load, all.max(thread)),
        };
    }
    if cell.costs_unknown.is_some() {
        summary.server_busy = None;
    }
    summary.limited_by = (summary.contention.map(|_| Limit::Contended)).or(summary.bottleneck);
    summary
}

fn sum<'a>(counts: impl Iterator<Item = &'a BTreeMap<String, u64>>) -> BTreeMap<String, u64> {
    let mut sum = BTreeMap::<String, u64>::new();
    for (name, count) in counts.flatten().filter(|(_, count)| **count > 0) {
        let total = sum.entry(name.clone()).or_default();
        *total = total.saturating_add(*count);
    }
    sum
}

/// All that went wrong with the entry, in any phase of the run.
fn faults(workload: &Workload, cell: &Cell, errors: &BTreeMap<String, u64>) -> Vec<String> {
    let mut faults: Vec<_> = errors
        .iter()
        .map(|(kind, count)| format!("{count} errors of the kind `{kind}`"))
        .collect();
    let statuses = sum(cell
        .rounds
        .iter()
        .map(|round| &round.measurement.tally.statuses));
    let unexpected = statuses.iter().filter(|(status, _)| is_refusal(status));
    faults
        .extend(unexpected.map(|(status, count)| format!("{count} replies with status {status}")));
    let unserved = cell
        .rounds
        .iter()
        .map(|round| round.measurement.tally.unserved)
        .max()
        .filter(|&count| count > 0);
    faults.extend(unserved.map(|count| format!("{count} connections that were never served")));
    if cell
        .rounds
        .iter()
        .any(|round| round.slo.is_some_and(|slo| slo.rate.is_none()))
    {
        faults.push("rounds in which no rate held the target".to_owned());
    }
    let tallies = || cell.rounds.iter().map(|round| &round.measurement.tally);
    if workload.subscribers > 0 && tallies().any(|tally| tally.deliveries == 0) {
        faults.push("rounds in which no event reached a subscriber".to_owned());
    }
    let mut unscored = sum(tallies().map(|tally| &tally.unscored_errors));
    // A server that is still warming up, or is being traced, may fall behind the offered rate.
    unscored.remove("unsent");
    // A kind that the scored turns had too has been named above.
    let is_named = |kind: &str| {
        errors.contains_key(kind)
            || (kind.strip_prefix("status ")).is_some_and(|status| statuses.contains_key(status))
    };
    unscored.retain(|kind, _| !is_named(kind));
    faults.extend(unscored.iter().map(|(kind, count)| {
        format!("{count} errors of the kind `{kind}` outside the scored turns")
    }));
    faults.extend(
        (cell.probe_faults.iter()).map(|fault| format!("{fault} in the probe of its peak")),
    );
    if cell.failure.is_some() {
        faults.push("a failure".to_owned());
    }
    faults
}

/// As [`limit`], where the entries call an upstream.
fn limit_of_three(
    workload: &Workload,
    cell: &Cell,
    server: f64,
    load: f64,
    upstream: f64,
) -> Option<Limit> {
    let is_shared = workload.upstream_shares_load_cores();
    let load_cores = if is_shared { load + upstream } else { load };
    // An upstream can be the limit without using its CPU, as when it waits for a disk.
    let is_awaited = workload.open_loop || server + load < IDLE;
    Some(match limit(workload, cell, server, load_cores)? {
        Limit::Load if is_shared && upstream > load => Limit::Upstream,
        Limit::Server if !is_shared && upstream >= SATURATED => Limit::Upstream,
        Limit::Neither if upstream >= BUSY || is_awaited && load_cores < BUSY => Limit::Upstream,
        Limit::Neither if is_shared && load_cores >= BUSY && upstream > load => Limit::Upstream,
        Limit::Neither if is_shared && load_cores >= BUSY => Limit::Load,
        other => other,
    })
}

fn limit(workload: &Workload, cell: &Cell, server: f64, load: f64) -> Option<Limit> {
    let rounds = cell.rounds.len() as f64;
    if workload.slo.is_some() {
        let by_load = cell.total(|round| f64::from(round.slo.is_some_and(|slo| slo.load_limited)));
        return Some(if by_load * 2.0 >= rounds {
            Limit::Load
        } else {
            Limit::Server
        });
    }
    let load_is_limit = if workload.open_loop {
        let offered = cell.total(|round| round.measurement.tally.scheduled as f64);
        let met = cell.total(|round| round.measurement.tally.requests as f64) >= 0.99 * offered;
        // A saturated side serves its backlog after the turn's end, so the count alone can deceive.
        if met && (server.max(load) < 0.98 || keeps_pace(workload, cell)) {
            return Some(Limit::Rate);
        }
        load >= SATURATED
    } else {
        // Busy time cannot tell: each side batches more as it falls behind. The experiment can.
        let mut elasticities: Vec<_> = cell
            .rounds
            .iter()
            .filter_map(|round| round.load_elasticity)
            .collect();
        elasticities.sort_by(f64::total_cmp);
        let trimmed = elasticities
            .get(elasticities.len() / 4..elasticities.len() - elasticities.len() / 4)?;
        (!trimmed.is_empty()).then(|| trimmed.iter().sum::<f64>() / trimmed.len() as f64)?
            >= ELASTIC
    };
    // A generator that idles for longer than the work that was added has only seen noise.
    Some(match load_is_limit && load >= BUSY {
        true if server >= SATURATED => Limit::Both,
        true => Limit::Load,
        _ if server >= if load_is_limit { SATURATED } else { BUSY } => Limit::Server,
        _ if workload.bypasses_page_cache => Limit::Disk,
        _ => Limit::Neither,
    })
}

fn keeps_pace(workload: &Workload, cell: &Cell) -> bool {
    let achieved = cell.total(|round| round.measurement.rate) / cell.rounds.len() as f64;
    workload
        .offered_rate
        .is_some_and(|offered| achieved >= 0.98 * offered as f64)
}
