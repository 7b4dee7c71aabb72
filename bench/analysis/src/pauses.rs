//! Whether slow requests were caused by the machine's stalls or by the server's own pauses.

use std::collections::HashMap;

use ioduel_results::{Cell, Holdup, Pauses, Percentile, Round, Slo, Summary, Workload};

use crate::figure;

/// A pause stands this many times above the typical p99; else it is the usual queueing.
const STANDS_OUT: f64 = 3.0;
/// The shortest pause, in microseconds.
const SHORTEST: u64 = 1_500;
/// Up to here, an idle core may be slow to wake without any counter showing it.
const SLOW_WAKE: u64 = 12_000;
/// The latency spikes count as a server's own pauses only if there are this many more, and this many
/// times more, than the machine alone would give.
const EXCESS: f64 = 3.0;

/// A round's latency spikes, each with whether measured stalls explain two thirds of it. A stall explains
/// only one. Half would be too little: stolen time is counted in ticks of 10 ms, and many small
/// thefts can add up to one in any turn.
fn attributed(round: &Round) -> Vec<(Holdup, bool)> {
    let mut holdups = round.measurement.tally.holdups.clone();
    holdups.sort_by_key(|holdup| std::cmp::Reverse(holdup.delay_us));
    let mut unspent: HashMap<_, _> = round.server_stalls_us.iter().copied().enumerate().collect();
    let attribute = |holdup: Holdup| {
        let stalled = unspent.entry(holdup.turn).or_default();
        let needed = holdup.delay_us / 3 * 2;
        let rest = stalled.checked_sub(needed.saturating_sub(holdup.load_stalled_us));
        *stalled = rest.unwrap_or(*stalled);
        (holdup, rest.is_some())
    };
    holdups.into_iter().map(attribute).collect()
}

/// The delays of the latency spikes that no stall explains, in rising order.
fn unexplained(cell: &Cell) -> Vec<u64> {
    let own = cell
        .rounds
        .iter()
        .flat_map(attributed)
        .filter(|(_, explained)| !explained);
    let mut delays: Vec<_> = own.map(|(holdup, _)| holdup.delay_us).collect();
    delays.sort_unstable();
    delays
}

/// The delays that are at least `length`. `delays` must be sorted.
fn from(delays: &[u64], length: u64) -> &[u64] {
    &delays[delays.partition_point(|&delay| delay < length)..]
}

/// Fills in each summary's `pauses` and `machine_tail`.
pub fn attribute(workload: &Workload, cells: &[Cell], summaries: &mut [Summary]) {
    let found = own_pauses(cells, summaries);
    for (summary, pauses) in summaries.iter_mut().zip(found) {
        // A disk's stalls are not measured, so they cannot be told from the server's pauses. Spikes
        // on hot connections, or that fill half of the time, are requests in a queue.
        let is_queue = |pauses: &Pauses| {
            workload.has_hot_connections() || pauses.micros * pauses.per_second >= 0.5e6
        };
        summary.pauses = pauses.filter(|pauses| !workload.waits_for_disk() && !is_queue(pauses));
        summary.machine_tail = machine_tail(summary);
    }
}

/// The own pauses of each of a point's cells. The kernel is not told of every stall, so there are
/// two controls: how often the generator's core stalled for half as long, and the calmest other entry.
fn own_pauses(cells: &[Cell], summaries: &[Summary]) -> Vec<Option<Pauses>> {
    let seconds: Vec<_> = cells.iter().map(figure::seconds).collect();
    let own: Vec<_> = cells.iter().map(unexplained).collect();
    let mut at_load: Vec<_> = cells
        .iter()
        .flat_map(|cell| &cell.rounds)
        .flat_map(|round| &round.measurement.tally.holdups)
        .map(|holdup| holdup.load_stalled_us)
        .collect();
    at_load.sort_unstable();
    let machine_rate = |index: usize, length: u64| {
        let others = (0..cells.len()).filter(|&other| {
            other != index && length < SLOW_WAKE && !cells[other].rounds.is_empty()
        });
        let calmest = others
            .map(|other| from(&own[other], length / 2).len() as f64 / seconds[other])
            .reduce(f64::min);
        (from(&at_load, length / 2).len() as f64 / seconds.iter().sum::<f64>())
            .max(calmest.unwrap_or(0.0))
    };
    let of = |(index, summary): (usize, &Summary)| {
        let usual = summary.typical_us.p99.or(summary.latency_us.p90)?;
        // The machine's stalls grow rarer with their length, so each length gets its own count.
        let lengths = from(&own[index], SHORTEST.max((STANDS_OUT * usual) as u64));
        let delays = lengths.iter().find_map(|&length| {
            let (delays, expected) = (
                from(lengths, length),
                machine_rate(index, length) * seconds[index],
            );
            (delays.len() as f64 >= EXCESS * (1.0 + expected)).then_some(delays)
        })?;
        // By time and not by count: a turn that begins within a pause sees only its end.
        let total: f64 = delays.iter().map(|&delay| delay as f64).sum();
        let mut shorter = 0.0;
        let micros = delays.iter().map(|&delay| delay as f64).find(|delay| {
            shorter += delay;
            2.0 * shorter >= total
        })?;
        Some(Pauses {
            micros,
            per_second: total / micros / seconds[index],
        })
    };
    summaries.iter().enumerate().map(of).collect()
}

/// The lowest percentile that is far above its typical value, with enough stalls to account for it.
fn machine_tail(summary: &Summary) -> Option<Percentile> {
    let stalls = summary.stalls.filter(|_| summary.pauses.is_none())?;
    Percentile::ALL.into_iter().find(|&at| {
        let times = summary.latency_us.at(at).zip(summary.typical_us.at(at));
        times.is_some_and(|(pooled, typical)| pooled > 2.0 * typical)
            && stalls.server + stalls.load >= (1.0 - at.quantile()) / 2.0
    })
}

/// Whether a round held a latency target, once the requests that stalls made late are left out.
pub fn holds_target(round: &Round, slo: &Slo) -> bool {
    let (tally, limit) = (&round.measurement.tally, slo.limit.0.as_secs_f64() * 1e6);
    let within = |micros: Option<f64>| micros.is_some_and(|micros| micros <= limit);
    let typical = tally
        .histograms
        .windows
        .get(&slo.percentile)
        .and_then(|values| values.micros_at(0.5));
    // The waits of a latency spike run evenly from its delay down to nothing.
    let too_late =
        |holdup: Holdup| holdup.requests as f64 * (1.0 - limit / holdup.delay_us as f64).max(0.0);
    let explained = attributed(round)
        .into_iter()
        .filter(|(_, explained)| *explained);
    let mut excused =
        explained.map(|(holdup, _)| too_late(holdup)).sum::<f64>() / tally.requests as f64;
    // Stalls too short to be latency spikes can still break so tight a target.
    if limit < 1e3 {
        excused += (tally.stalled_seconds
            + round.server_stalls_us.iter().sum::<u64>() as f64 / 1e6)
            / tally.seconds;
    }
    let quantile = slo.percentile.quantile();
    let pooled = |quantile: f64| within(tally.histograms.latency.micros_at(quantile.max(0.5)));
    tally.error_count() == 0 && (pooled(quantile) || within(typical) && pooled(quantile - excused))
}
