//! Reads a metric off a cell's rounds.

use ioduel_results::{
    Cell, Histogram, Histograms, Interval, Metric, Percentile, Problem, Round, Tally, Times,
    Workload,
};

use crate::{estimate, tail};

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

/// The metric's value in one round.
pub fn value(metric: &Metric, workload: &Workload, cell: &Cell, round: &Round) -> Option<f64> {
    let tally = &round.measurement.tally;
    let per_request = |amount: f64| (tally.requests > 0).then(|| amount / tally.requests as f64);
    let knows_costs = cell.costs_unknown.is_none();
    let server = knows_costs.then_some(&round.server);
    let memory = round.bytes_per_connection.filter(|_| knows_costs);
    match metric {
        Metric::Rate => Some(round.measurement.rate),
        Metric::SloRate => round.slo?.rate,
        Metric::Cpu => per_request(server?.cpu_seconds * 1e6),
        Metric::CpuPerDelivery => {
            (tally.deliveries > 0).then_some(server?.cpu_seconds * 1e6 / tally.deliveries as f64)
        }
        Metric::CpuPerRead => per_request(server?.cpu_seconds * 1e6 / workload.reads_per_request?),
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
        _ => return estimate::paired_ratio(&ratios(metric, workload, a, b), alpha),
    };
    let rounds = a.rounds.iter().filter_map(|ours| {
        let index = (b.rounds).binary_search_by_key(&ours.round, |theirs| theirs.round);
        let [ours, theirs] = [ours, &b.rounds[index.ok()?]]
            .map(|round| histogram(times, &round.measurement.tally.histograms));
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
