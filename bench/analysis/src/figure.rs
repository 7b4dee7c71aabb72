//! Reads a metric off a cell's rounds.

use ioduel_results::{
    Cell, Histogram, Histograms, Interval, Metric, Percentile, Problem, Round, Tally, Times,
    Workload,
};

use crate::estimate::{self, RatioOfSums};
use crate::tail;

/// The samples that must lie beyond a percentile, in the average round, for it to be judged.
const TAIL_SAMPLES: f64 = 5.0;

pub fn tallies(cell: &Cell) -> impl Iterator<Item = &Tally> + Clone {
    cell.rounds.iter().map(|round| &round.measurement.tally)
}

pub fn total(cell: &Cell, of: impl Fn(&Round) -> f64) -> f64 {
    cell.rounds.iter().map(of).sum()
}

/// The scored time of all rounds.
pub fn seconds(cell: &Cell) -> f64 {
    tallies(cell).map(|tally| tally.seconds).sum()
}

/// The sum of something over the rounds, per request; `None` if any round lacks it.
pub fn per_request(cell: &Cell, of: impl Fn(&Round) -> Option<f64>) -> Option<f64> {
    let requests: f64 = tallies(cell).map(|tally| tally.requests as f64).sum();
    let sum = cell.rounds.iter().map(of).sum::<Option<f64>>()?;
    (requests > 0.0).then(|| sum / requests)
}

/// One of the histograms of all rounds, added together.
pub fn pooled(cell: &Cell, of: impl Fn(&Histograms) -> Option<&Histogram>) -> Histogram {
    let mut pooled = Histogram::default();
    for histogram in tallies(cell).filter_map(|tally| of(&tally.histograms)) {
        pooled.add(histogram);
    }
    pooled
}

pub fn histogram<'a>(times: &Times, all: &'a Histograms) -> Option<&'a Histogram> {
    match times {
        Times::Connect => Some(&all.connect),
        // A request of a mix may have one of these three names, and then keeps it.
        Times::Undisturbed => all.groups.get("undisturbed").or(Some(&all.undisturbed)),
        Times::Handshake => all.groups.get("handshake").or(Some(&all.handshake)),
        Times::Delivery => all.groups.get("delivery").or(Some(&all.delivery)),
        Times::FirstByte => Some(&all.first_byte),
        Times::Request(name) if !all.groups.is_empty() => all.groups.get(name),
        _ => Some(&all.latency),
    }
}

/// The microseconds to subtract from each time. For lateness, that is the wait that was asked for.
pub fn asked_wait(times: &Times, workload: &Workload) -> Option<f64> {
    match times {
        Times::Late => Some(workload.sleep_millis? * 1e3),
        _ => Some(0.0),
    }
}

/// In microseconds. It includes a service's work between its turns, and not a mirror's added work.
fn cpu_per_request(round: &Round) -> Option<f64> {
    let requests = Some(round.measurement.tally.requests).filter(|&requests| requests > 0)?;
    let between_turns = round
        .service
        .map_or(0.0, |service| service.between_turns_us);
    let in_turns = round.server.cpu_seconds * 1e6 / requests as f64;
    Some(in_turns + between_turns - round.added_work_us.unwrap_or(0.0))
}

/// A service can put work off until its turn has ended. Under sustained load it would have no such
/// time, so its rate is at most what its CPUs can do.
fn sustainable_rate(workload: &Workload, round: &Round) -> f64 {
    let (mut rate, seconds) = (round.measurement.rate, round.measurement.tally.seconds);
    // Nor is an entry slower for the time that another's work took from it.
    if !workload.open_loop && round.crowded_out_seconds > 0.0 {
        let lost = round.crowded_out_seconds / workload.server_cpus as f64 / seconds;
        rate /= 1.0 - lost.min(0.75);
    }
    let cpus = round.service.and_then(|service| service.cpus);
    let limit = (cpus.zip(cpu_per_request(round))).map(|(cpus, each)| cpus as f64 * 1e6 / each);
    rate.min(limit.unwrap_or(f64::MAX))
}

/// The metric over these rounds, if it is one that can be summed.
fn summed<'a>(
    metric: &Metric,
    workload: &Workload,
    cell: &Cell,
    rounds: impl Iterator<Item = &'a Round>,
) -> Option<RatioOfSums> {
    let parts = rounds.map(|round| {
        let requests = round.measurement.tally.requests as f64;
        let value = value(metric, workload, cell, round).filter(|_| requests > 0.0)?;
        match metric {
            Metric::Rate => Some((requests, requests / value)),
            _ => Some((value * requests, requests)),
        }
    });
    RatioOfSums::of(&parts.collect::<Option<Vec<_>>>()?)
}

/// A service's wild round may be its own garbage collection or timer, so none is discounted.
fn is_summed(metric: &Metric, cell: &Cell) -> bool {
    cell.is_service() && matches!(metric, Metric::Rate | Metric::Cpu | Metric::CpuPerRead)
}

/// The metric over all rounds, with an interval that misses with chance `alpha`.
pub fn mean(metric: &Metric, workload: &Workload, cell: &Cell, alpha: f64) -> Option<Interval> {
    if is_summed(metric, cell) {
        return Some(summed(metric, workload, cell, cell.rounds.iter())?.interval(alpha));
    }
    estimate::geometric_mean(&values(metric, workload, cell), alpha)
}

/// The metric's value in one round.
pub fn value(metric: &Metric, workload: &Workload, cell: &Cell, round: &Round) -> Option<f64> {
    let tally = &round.measurement.tally;
    let per_request = |amount: f64| (tally.requests > 0).then(|| amount / tally.requests as f64);
    let knows_costs = cell.costs_unknown.is_none();
    let server = knows_costs.then_some(&round.server);
    let memory = round.bytes_per_connection.filter(|_| knows_costs);
    match metric {
        Metric::Rate => Some(sustainable_rate(workload, round)),
        Metric::SloRate => round.slo?.rate,
        Metric::Cpu => cpu_per_request(round).filter(|_| knows_costs),
        Metric::MemoryGrowth => Some(round.service.filter(|_| knows_costs)?.memory_growth_bytes),
        Metric::CpuPerDelivery => {
            (tally.deliveries > 0).then_some(server?.cpu_seconds * 1e6 / tally.deliveries as f64)
        }
        Metric::CpuPerRead => {
            Some(value(&Metric::Cpu, workload, cell, round)? / workload.reads_per_request?)
        }
        Metric::ContextSwitches => per_request(server?.context_switches? as f64),
        Metric::ListenOverflows => Some(server?.listen_overflows? as f64),
        Metric::SynRetransmits => Some(round.syn_retransmits? as f64),
        Metric::IdleOpen => Some(tally.idle_open? as f64),
        Metric::RateSpread => standard_deviation(&tally.replies_per_second),
        Metric::SchedulerShare => cell.profile.as_ref()?.share("scheduler"),
        Metric::UserBytesPerConnection => Some(memory?.user),
        Metric::KernelBytesPerConnection => memory?.kernel,
        Metric::BytesPerConnection => memory?.total(),
        Metric::BytesPerMillion => Some(memory?.total()? * 1e6),
        // A request of a mix may be named `typical`, and then keeps the name.
        Metric::Latency(Times::Typical, at) => match tally.histograms.groups.get("typical") {
            Some(times) => times.micros_at(at.quantile()),
            None => tally.histograms.windows.get(at)?.micros_at(0.5),
        },
        Metric::Latency(times, at) => {
            let micros = histogram(times, &tally.histograms)?.micros_at(at.quantile())?;
            Some(micros - asked_wait(times, workload)?)
        }
    }
}

/// The metric's value in each round, with that round's number. There are none if the entry achieved
/// nothing in some round, since the other rounds alone would flatter the entry.
fn numbered_values(metric: &Metric, workload: &Workload, cell: &Cell) -> Vec<(u64, f64)> {
    let numbered = |round: &Round| Some((round.round, value(metric, workload, cell, round)?));
    let values: Vec<_> = cell.rounds.iter().filter_map(numbered).collect();
    let needs_every_round = *metric == Metric::SloRate || metric.is_cpu_time();
    if needs_every_round && values.len() < cell.rounds.len() {
        return Vec::new();
    }
    values
}

/// The metric's value in each round.
pub fn values(metric: &Metric, workload: &Workload, cell: &Cell) -> Vec<f64> {
    let numbered = numbered_values(metric, workload, cell);
    numbered.into_iter().map(|(_, value)| value).collect()
}

/// `a` over `b` in each round that both finished.
pub fn ratios(metric: &Metric, workload: &Workload, a: &Cell, b: &Cell) -> Vec<f64> {
    let theirs = numbered_values(metric, workload, b);
    let ratio = |(round, ours): (u64, f64)| {
        let index = theirs.binary_search_by_key(&round, |theirs| theirs.0);
        Some(ours / theirs[index.ok()?].1)
    };
    let ours = numbered_values(metric, workload, a);
    ours.into_iter().filter_map(ratio).collect()
}

/// The rounds that both entries finished, in pairs.
fn paired<'a>(a: &'a Cell, b: &'a Cell) -> impl Iterator<Item = [&'a Round; 2]> + Clone {
    a.rounds.iter().filter_map(|ours| {
        let index = (b.rounds).binary_search_by_key(&ours.round, |theirs| theirs.round);
        Some([ours, &b.rounds[index.ok()?]])
    })
}

/// The rate or the CPU time of `a` over that of `b`, each summed over the `chosen` rounds.
pub fn ratio_of_sums(
    metric: &Metric,
    workload: &Workload,
    [a, b]: [&Cell; 2],
    chosen: fn(&Round) -> bool,
) -> Option<RatioOfSums> {
    let rounds = paired(a, b).filter(|[ours, _]| chosen(ours));
    let ours = summed(metric, workload, a, rounds.clone().map(|pair| pair[0]))?;
    Some(ours.over(&summed(metric, workload, b, rounds.map(|pair| pair[1]))?))
}

/// `a` over `b` in the rounds that both finished, with an interval that misses with chance `alpha`.
pub fn ratio(
    metric: &Metric,
    workload: &Workload,
    a: &Cell,
    b: &Cell,
    alpha: f64,
) -> Option<Interval> {
    let (times, at) = match metric {
        Metric::Latency(times, at) if *at >= Percentile::P99 && *times != Times::Typical => {
            (times, at)
        }
        _ if is_summed(metric, a) || is_summed(metric, b) => {
            return Some(ratio_of_sums(metric, workload, [a, b], |_| true)?.interval(alpha));
        }
        _ => return estimate::paired_ratio(&ratios(metric, workload, a, b), alpha),
    };
    let rounds = paired(a, b).filter_map(|pair| {
        let [ours, theirs] =
            pair.map(|round| histogram(times, &round.measurement.tally.histograms));
        Some([ours?, theirs?])
    });
    let rounds: Vec<_> = rounds.collect();
    tail::ratio(&rounds, at.quantile(), asked_wait(times, workload)?, alpha)
}

/// For a percentile: how many samples the average round needs for it to be judged.
pub fn samples_needed(metric: &Metric) -> Option<f64> {
    Some((TAIL_SAMPLES / (1.0 - metric.percentile()?.quantile())).round())
}

/// Whether the metric is a percentile for which the cell's average round has too few samples.
pub fn lacks_samples(metric: &Metric, cell: &Cell) -> bool {
    let (Metric::Latency(times, _), Some(needed)) = (metric, samples_needed(metric)) else {
        return false;
    };
    // The rounds are sized for all their requests, since nobody knows how many turns will be disturbed.
    let times = if *times == Times::Undisturbed {
        &Times::All
    } else {
        times
    };
    let histograms = tallies(cell).filter_map(|tally| histogram(times, &tally.histograms));
    let samples: f64 = histograms.map(|times| times.len() as f64).sum();
    samples / (cell.rounds.len() as f64) < needed
}

/// Why the cell's figure may be shown but not judged.
pub fn obstacle(metric: &Metric, workload: &Workload, cell: &Cell) -> Option<Problem> {
    match metric {
        Metric::SchedulerShare => Some(Problem::SingleProfile),
        Metric::Latency(..) if !workload.open_loop => Some(Problem::ClosedLoopPercentile),
        _ => lacks_samples(metric, cell).then(|| Problem::TooFewSamples(metric.clone())),
    }
}

fn standard_deviation(counts: &[u64]) -> Option<f64> {
    let values = counts.iter().map(|&count| count as f64);
    let count = counts.len() as f64;
    let mean = values.clone().sum::<f64>() / count;
    let squares: f64 = values.map(|value| (value - mean).powi(2)).sum();
    (count > 1.0).then(|| (squares / (count - 1.0)).sqrt())
}
