//! One cell's figures, and the faults that bar it from winning.

use std::collections::BTreeMap;

use ioduel_results::{
    Cell, CellView, Costs, Family, Interval, Limit, Metric, Percentile, Percentiles, PointRecord,
    Readings, ResourceUsage, Round, Summary, Times, Workload, format, is_refusal,
};

use crate::bottleneck::{self, Utilisation};
use crate::estimate::ALPHA;
use crate::figure::{self, tallies, total};
use crate::{comparison, stalls, undisturbed};

/// The fewest clock ticks by which CPU time is split into user and kernel time. With fewer, the
/// split can be off by over a tenth of the total.
const FEWEST_TICKS: f64 = 100.0;
/// A service's time is mostly of one kind, which needs fewer ticks for the same error.
const FEWEST_TICKS_OF_SERVICE: f64 = 40.0;

/// All of a summary but its readings, which depend on the other entries too.
pub fn of(workload: &Workload, record: &PointRecord, cell: &Cell) -> Summary {
    let mean = |metric| figure::mean(&metric, workload, cell, ALPHA);
    let busy = Utilisation::of(workload, cell);
    let bottleneck = busy.and_then(|busy| bottleneck::find(workload, record, cell, busy));
    let contention = stalls::contention(workload, record, cell);
    let errors = sum(tallies(cell).map(|tally| &tally.errors));
    let mut refusals = sum(tallies(cell).map(|tally| &tally.statuses));
    refusals.retain(|status, _| is_refusal(status));
    let cpu = mean(Metric::Cpu);
    Summary {
        rate: mean(Metric::Rate),
        cpu_us_per_request: cpu,
        slo_rate: mean(Metric::SloRate),
        stalls: stalls::shares(workload, record, cell),
        contention,
        bottleneck,
        limited_by: contention.map(|_| Limit::Contended).or(bottleneck),
        server_busy: (busy.map(|busy| busy.server)).filter(|_| cell.costs_unknown.is_none()),
        load_busy: busy.map(|busy| busy.load),
        upstream_busy: busy.and_then(|busy| busy.upstream),
        faults: faults(workload, cell, &errors, &refusals),
        errors,
        refusals: (refusals.values()).fold(0, |sum, &count| sum.saturating_add(count)),
        latency_us: figure::pooled(cell, |all| Some(&all.latency)).percentiles(),
        undisturbed_us: figure::pooled(cell, |all| Some(&all.undisturbed)).percentiles(),
        undisturbed_share: undisturbed::share([cell]),
        typical_us: typical(workload, cell),
        send_delay_us: figure::pooled(cell, |all| Some(&all.lateness)).percentiles(),
        usage: usage(cell, cpu.map(|cpu| cpu.value)).unwrap_or_default(),
        replies_per_second: (tallies(cell).flat_map(|tally| &tally.replies_per_second))
            .copied()
            .collect(),
        ..Summary::default()
    }
}

pub fn readings(entry: CellView<'_>) -> Readings {
    let (workload, distributions) = (entry.point.workload, distributions(entry));
    let metrics = comparison::metrics(workload).into_iter();
    let metrics = metrics
        .chain([Metric::Rate, Metric::Cpu])
        .chain(workload.show.clone());
    let figures = format::distinct(metrics).into_iter().filter_map(|metric| {
        let figure = match &metric {
            Metric::Latency(times, at) => {
                let (_, percentiles) = distributions.iter().find(|(own, _)| own == times)?;
                Interval::new(percentiles.at(*at)?, None)
            }
            _ => mean_of_rounds(&metric, workload, entry.cell)?,
        };
        Some((metric, figure))
    });
    Readings {
        figures: figures.collect(),
        distributions,
        at_floor: undisturbed::at_floor(entry),
    }
}

/// The mean of the rounds. It is the arithmetic one where some of them are zero.
fn mean_of_rounds(metric: &Metric, workload: &Workload, cell: &Cell) -> Option<Interval> {
    let values = figure::values(metric, workload, cell);
    // Each round has the growth since the start of its process.
    if *metric == Metric::MemoryGrowth {
        return Some(Interval::new(values.into_iter().reduce(f64::max)?, None));
    }
    let arithmetic = || Interval::new(values.iter().sum::<f64>() / values.len() as f64, None);
    figure::mean(metric, workload, cell, ALPHA).or_else(|| (!values.is_empty()).then(arithmetic))
}

/// The percentiles of all rounds together, for each kind of time that has samples.
fn distributions(entry: CellView<'_>) -> Vec<(Times, Percentiles)> {
    use Times::{All, Connect, Delivery, FirstByte, Handshake, Late, Typical, Undisturbed};
    let (workload, cell, summary) = (entry.point.workload, entry.cell, entry.summary);
    let requests = tallies(cell).flat_map(|tally| tally.histograms.groups.keys());
    let requests = format::distinct(requests).into_iter().cloned();
    let asked = workload.show.iter().chain([&workload.metric]);
    let asked = asked.filter_map(|metric| match metric {
        Metric::Latency(times, _) => Some(times.clone()),
        _ => None,
    });
    let kinds = (workload.open_loop.then_some(Undisturbed).into_iter())
        .chain([All, Typical, Connect, Handshake, FirstByte, Delivery, Late])
        .chain(requests.map(Times::Request))
        .chain(asked);
    let percentiles = |times: &Times| match times {
        Undisturbed if undisturbed::is_pooled(entry) => Some(summary.latency_us.clone()),
        All => Some(summary.latency_us.clone()),
        Typical => Some(summary.typical_us.clone()),
        _ => {
            let wait = figure::asked_wait(times, workload)?;
            let pooled = figure::pooled(cell, |all| figure::histogram(times, all));
            Some(pooled.percentiles().minus(wait))
        }
    };
    (format::distinct(kinds).into_iter())
        .filter_map(|times| Some((times.clone(), percentiles(&times)?)))
        .filter(|(_, percentiles)| percentiles.p50.is_some())
        .collect()
}

fn typical(workload: &Workload, cell: &Cell) -> Percentiles {
    let [p50, p90, p99, p99_9, p99_99] = Percentile::ALL.map(Metric::typical).map(|metric| {
        let mean = mean_of_rounds(&metric, workload, cell)?;
        (!figure::lacks_samples(&metric, cell)).then_some(mean.value)
    });
    Percentiles {
        p50,
        p90,
        p99,
        p99_9,
        p99_99,
        ..Percentiles::default()
    }
}

fn usage(cell: &Cell, cpu_us: Option<f64>) -> Option<ResourceUsage> {
    if cell.costs_unknown.is_some() {
        return None;
    }
    let user_ticks = total(cell, |round| round.server.user_ticks as f64);
    let ticks = user_ticks + total(cell, |round| round.server.kernel_ticks as f64);
    let fewest = if cell.is_service() {
        FEWEST_TICKS_OF_SERVICE
    } else {
        FEWEST_TICKS
    };
    let has_added_work = cell
        .rounds
        .iter()
        .any(|round| round.added_work_us.is_some());
    let split = cpu_us.filter(|_| ticks >= fewest && !has_added_work);
    let load_us = figure::per_request(cell, |round| {
        let tally = &round.measurement.tally;
        Some((tally.cpu_seconds - tally.spin_seconds) * 1e6)
    });
    let most = |of: fn(&Costs) -> u64| cell.rounds.iter().map(|round| of(&round.server)).max();
    let busiest = total(cell, |round| round.server.busiest_thread())
        / total(cell, |round| round.server.cpu_seconds);
    Some(ResourceUsage {
        user_us: split.map(|cpu| cpu * user_ticks / ticks),
        kernel_us: split.map(|cpu| cpu * (1.0 - user_ticks / ticks)),
        with_load_us: cpu_us.zip(load_us).map(|(server, load)| server + load),
        syscalls: cell.syscalls.as_ref().map(|calls| calls.values().sum()),
        context_switches: figure::per_request(cell, |round| {
            Some(round.server.context_switches? as f64)
        }),
        run_queue_us: figure::per_request(cell, |round| {
            Some(round.server.run_queue_seconds? * 1e6)
        }),
        peak_memory_bytes: most(|costs| costs.peak_memory_bytes),
        threads: most(|costs| costs.threads),
        io_uring_threads: most(|costs| costs.io_uring_threads),
        busiest_thread: (busiest > 0.0).then(|| busiest.min(1.0)),
        worker_shares: mean_worker_shares(cell),
    })
}

fn mean_worker_shares(cell: &Cell) -> Vec<f64> {
    let rounds = cell
        .rounds
        .iter()
        .filter_map(|round| worker_shares(cell, round));
    let rounds: Vec<_> = rounds.collect();
    let mean = |rank| {
        rounds
            .iter()
            .map(|shares: &Vec<f64>| shares[rank])
            .sum::<f64>()
    };
    (0..rounds.first().map_or(0, Vec::len))
        .map(|rank| mean(rank) / rounds.len() as f64)
        .collect()
}

/// Each worker's share of the workers' CPU time in a round, the busiest first. `None` unless the
/// server has several workers, and those are the threads that did its work.
fn worker_shares(cell: &Cell, round: &Round) -> Option<Vec<f64>> {
    let workers: usize = cell.setting("workers")?.parse().ok()?;
    if workers < 2 || cell.family == Family::Blocking {
        return None;
    }
    let mut seconds: Vec<_> = round.server.thread_seconds.values().copied().collect();
    seconds.sort_by(|a, b| b.total_cmp(a));
    seconds.resize(workers.min(4096), 0.0);
    let total: f64 = seconds.iter().sum();
    (total > 0.8 * round.server.cpu_seconds)
        .then(|| seconds.iter().map(|own| own / total).collect())
}

type Counts = BTreeMap<String, u64>;

fn sum<'a>(counts: impl Iterator<Item = &'a Counts>) -> Counts {
    let mut sum = Counts::new();
    for (name, count) in counts.flatten().filter(|(_, count)| **count > 0) {
        let total = sum.entry(name.clone()).or_default();
        *total = total.saturating_add(*count);
    }
    sum
}

/// Everything that went wrong with the entry, in any phase of the run.
fn faults(workload: &Workload, cell: &Cell, errors: &Counts, refusals: &Counts) -> Vec<String> {
    let mut faults = Vec::new();
    for (kind, count) in errors {
        faults.push(format!("{count} errors of the kind `{kind}`"));
    }
    for (status, count) in refusals {
        faults.push(format!("{count} replies with status {status}"));
    }
    if let Some(count @ 1..) = tallies(cell).map(|tally| tally.unserved).max() {
        faults.push(format!("{count} connections that were never served"));
    }
    if (cell.rounds.iter()).any(|round| round.slo.is_some_and(|slo| slo.rate.is_none())) {
        faults.push("rounds in which no rate held the target".to_owned());
    }
    if workload.subscribers > 0 && tallies(cell).any(|tally| tally.deliveries == 0) {
        faults.push("rounds in which no event reached a subscriber".to_owned());
    }
    for (kind, count) in sum(tallies(cell).map(|tally| &tally.unscored_errors)) {
        let is_named_above = errors.contains_key(&kind)
            || (kind.strip_prefix("status ")).is_some_and(|status| refusals.contains_key(status));
        // A server that is still warming up, or is being traced, may fall behind the offered rate.
        if kind != "unsent" && !is_named_above {
            faults.push(format!(
                "{count} errors of the kind `{kind}` outside the scored turns"
            ));
        }
    }
    for fault in &cell.probe_faults {
        faults.push(format!("{fault} in the probe of its peak"));
    }
    if cell.failure.is_some() {
        faults.push("a failure".to_owned());
    }
    faults
}
