//! What limited an entry's rate: the server, the load generator, the upstream or the disk.

use ioduel_results::{Cell, Limit, PointRecord, Round, UpstreamCosts, Workload};

use crate::figure::{self, total};

/// The generator is saturated if this share of the injected work shows up as lost throughput.
const SATURATED_ELASTICITY: f64 = 0.4;
/// Shares of a side's CPU time.
const IDLE: f64 = 0.2;
const BUSY: f64 = 0.8;
const SATURATED: f64 = 0.9;

/// The busy share of each side's CPUs, from 0 to 1.
#[derive(Clone, Copy)]
pub struct Utilisation {
    pub server: f64,
    pub load: f64,
    pub upstream: Option<f64>,
    /// The share of one CPU that the server's busiest thread used, and that the upstream's did.
    busiest_threads: (f64, f64),
}

impl Utilisation {
    /// `None` if the cell has no scored time.
    pub fn of(workload: &Workload, cell: &Cell) -> Option<Self> {
        let seconds = Some(figure::seconds(cell)).filter(|&seconds| seconds > 0.0)?;
        let share =
            |cpus: usize, of: &dyn Fn(&Round) -> f64| total(cell, of) / seconds / cpus as f64;
        let of_upstream = |cpus, of: fn(UpstreamCosts) -> f64| {
            share(cpus, &|round| round.upstream.map_or(0.0, of))
        };
        Some(Self {
            server: share(workload.server_cpus, &|round| round.server.cpu_seconds),
            load: share(workload.load_threads, &|round| {
                round.measurement.tally.cpu_seconds - round.measurement.tally.spin_seconds
            }),
            upstream: (workload.upstream)
                .map(|place| of_upstream(place.cpus, |costs| costs.cpu_seconds)),
            busiest_threads: (
                share(1, &|round| round.server.busiest_thread()),
                of_upstream(1, |costs| costs.busiest_thread_seconds),
            ),
        })
    }
}

pub fn find(
    workload: &Workload,
    record: &PointRecord,
    cell: &Cell,
    busy: Utilisation,
) -> Option<Limit> {
    // One saturated thread limits a server, however many of its cores are idle.
    let (server, load) = (busy.server.max(busy.busiest_threads.0), busy.load);
    let Some(upstream) = busy.upstream.map(|all| all.max(busy.busiest_threads.1)) else {
        return server_or_load(workload, record, cell, server, load);
    };
    let is_shared = workload.upstream_shares_load_cores();
    let load_cores = if is_shared { load + upstream } else { load };
    // An upstream can be the limit without using its CPU, as when it waits for a disk.
    let is_awaited = workload.open_loop || server + load < IDLE;
    Some(
        match server_or_load(workload, record, cell, server, load_cores)? {
            Limit::Load if is_shared && upstream > load => Limit::Upstream,
            Limit::Server if !is_shared && upstream >= SATURATED => Limit::Upstream,
            Limit::Neither if upstream >= BUSY || is_awaited && load_cores < BUSY => {
                Limit::Upstream
            }
            Limit::Neither if is_shared && load_cores >= BUSY && upstream > load => Limit::Upstream,
            Limit::Neither if is_shared && load_cores >= BUSY => Limit::Load,
            other => other,
        },
    )
}

/// The bottleneck if any upstream is ignored. `server` and `load` are the sides' busy shares.
fn server_or_load(
    workload: &Workload,
    record: &PointRecord,
    cell: &Cell,
    server: f64,
    load: f64,
) -> Option<Limit> {
    let rounds = cell.rounds.len() as f64;
    if workload.slo.is_some() {
        let by_load = total(cell, |round| {
            f64::from(round.slo.is_some_and(|slo| slo.load_limited))
        });
        return Some(if by_load * 2.0 >= rounds {
            Limit::Load
        } else {
            Limit::Server
        });
    }
    let is_load_saturated = if workload.open_loop {
        let scheduled = total(cell, |round| round.measurement.tally.scheduled as f64);
        let answered = total(cell, |round| round.measurement.tally.requests as f64);
        let achieved = total(cell, |round| round.measurement.rate) / rounds;
        let keeps_pace =
            (record.offered_rate).is_some_and(|offered| achieved >= 0.98 * offered as f64);
        // A saturated side serves its backlog after the turn's end, so the count alone can deceive.
        if answered >= 0.99 * scheduled && (server.max(load) < 0.98 || keeps_pace) {
            return Some(Limit::Rate);
        }
        load >= SATURATED
    } else {
        // Busy time cannot tell, since each side batches more as it falls behind.
        interquartile_elasticity(cell)? >= SATURATED_ELASTICITY
    };
    let is_server_busy = server >= if is_load_saturated { SATURATED } else { BUSY };
    // A generator that idles for longer than the injected work takes has measured only noise.
    Some(match (is_load_saturated && load >= BUSY, is_server_busy) {
        (true, true) => Limit::Both,
        (true, false) => Limit::Load,
        (false, true) => Limit::Server,
        (false, false) if workload.bypasses_page_cache => Limit::Disk,
        (false, false) => Limit::Neither,
    })
}

/// The mean of the middle half of the rounds' `load_elasticity`.
fn interquartile_elasticity(cell: &Cell) -> Option<f64> {
    let mut all: Vec<_> = (cell.rounds.iter().filter_map(|round| round.load_elasticity)).collect();
    all.sort_by(f64::total_cmp);
    let middle = &all[all.len() / 4..all.len() - all.len() / 4];
    (!middle.is_empty()).then(|| middle.iter().sum::<f64>() / middle.len() as f64)
}
