//! Tells what the machine did to a cell from what its server did.

use crate::{
    Cell, Contention, Cores, Holdup, Pauses, Percentile, Round, Side, Slo, Stalls, Summary,
    Workload,
};

/// From this share of a side's time, a loss is contention and not a shared machine's usual stalls.
const CONTENDED: f64 = 0.1;
/// A pause stands this many times above the typical p99; else it is the usual queueing.
const STANDS_OUT: f64 = 3.0;
/// Fewer may be stalls that no counter saw.
const MIN_PAUSES: usize = 3;

/// The shares of a side's time that it lost, from 0 to 1.
struct Losses {
    side: Side,
    to_others: f64,
    to_quota: f64,
}

impl Losses {
    fn of(side: Side, workload: &Workload, cell: &Cell) -> Option<Self> {
        let read = |round: &Round| {
            let (tally, server) = (&round.measurement.tally, &round.server);
            Some(match side {
                Side::Server => (server.cores?, server.cpu_seconds, server.run_queue_seconds),
                Side::Load => (
                    round.load_cores?,
                    tally.cpu_seconds,
                    tally.run_queue_seconds,
                ),
            })
        };
        let rounds = cell.rounds.iter().map(read).collect::<Option<Vec<_>>>()?;
        let cores = rounds.iter().map(|round| round.0).reduce(Cores::and)?;
        let own: f64 = rounds.iter().map(|round| round.1).sum();
        let waited: Option<f64> = rounds.iter().map(|round| round.2).sum();
        // A side's threads also wait for each other, and other work may only fill its idle time.
        let others = (cores.busy_seconds - own).max(0.0);
        let crowded_out = if workload.shared_cores {
            0.0
        } else {
            waited.map_or(others, |waited| waited.min(others))
        };
        let cpus = match side {
            Side::Server => workload.server_cpus,
            Side::Load => workload.load_threads,
        };
        let time = cell.total(|round| round.measurement.tally.seconds) * cpus as f64;
        let share = |seconds: f64| (seconds / time).clamp(0.0, 1.0);
        (time > 0.0).then(|| Self {
            side,
            to_others: share(crowded_out + cores.stolen_seconds),
            to_quota: share(cores.throttled_seconds),
        })
    }

    fn total(&self) -> f64 {
        (self.to_others + self.to_quota).min(1.0)
    }
}

pub fn stalls(workload: &Workload, cell: &Cell) -> Option<Stalls> {
    let time = cell.total(|round| round.measurement.tally.seconds) * workload.load_threads as f64;
    // The generator's own watch also sees stalls that the kernel is not told of.
    let watched = cell.total(|round| round.measurement.tally.stalled_seconds) / time;
    Some(Stalls {
        server: Losses::of(Side::Server, workload, cell)?.total(),
        load: Losses::of(Side::Load, workload, cell)?.total().max(watched),
    })
}

pub fn contention(workload: &Workload, cell: &Cell) -> Option<Contention> {
    let sides = [Side::Server, Side::Load]
        .into_iter()
        .filter_map(|side| Losses::of(side, workload, cell));
    let worst = sides.max_by(|a, b| a.total().total_cmp(&b.total()))?;
    let (side, share) = (worst.side, worst.total());
    (share >= CONTENDED).then_some(if worst.to_quota > worst.to_others {
        Contention::Quota { side, share }
    } else {
        Contention::OtherWork { side, share }
    })
}

/// The hold-ups of which the stalls on both sides explain less than half.
fn own_holdups(round: &Round) -> impl Iterator<Item = &Holdup> {
    round.measurement.tally.holdups.iter().filter(|holdup| {
        let server = round
            .server_stalls_us
            .get(holdup.turn)
            .copied()
            .unwrap_or(0);
        holdup.delay_us / 2 > holdup.load_stalled_us.saturating_add(server)
    })
}

pub fn pauses(cell: &Cell, summary: &Summary) -> Option<Pauses> {
    let usual = summary.typical_us.p99.or(summary.latency_us.p90)?;
    let floor = (STANDS_OUT * usual).max(5000.0);
    let own = cell
        .rounds
        .iter()
        .flat_map(own_holdups)
        .map(|holdup| holdup.delay_us as f64);
    let mut lengths: Vec<_> = own.filter(|&micros| micros > floor).collect();
    lengths.sort_by(f64::total_cmp);
    (lengths.len() >= MIN_PAUSES).then(|| Pauses {
        micros: lengths[lengths.len() / 2],
        per_second: lengths.len() as f64 / cell.total(|round| round.measurement.tally.seconds),
    })
}

/// The lowest percentile that is far above its typical value, with enough stalls to account for it.
pub fn machine_tail(summary: &Summary) -> Option<Percentile> {
    let stalls = summary.stalls.filter(|_| summary.pauses.is_none())?;
    Percentile::ALL.into_iter().find(|&at| {
        let times = summary.latency_us.at(at).zip(summary.typical_us.at(at));
        times.is_some_and(|(pooled, typical)| pooled > 2.0 * typical)
            && stalls.server + stalls.load >= (1.0 - at.quantile()) / 2.0
    })
}

/// Whether a turn held a latency target, once what the machine's stalls did is taken out.
pub fn holds_target(round: &Round, slo: &Slo) -> bool {
    let (tally, limit) = (&round.measurement.tally, slo.limit.0.as_secs_f64() * 1e6);
    let within = |micros: Option<f64>| micros.is_some_and(|micros| micros <= limit);
    let typical = tally
        .histograms
        .windows
        .get(&slo.percentile)
        .and_then(|values| values.micros_at(0.5));
    // The waits of a hold-up run evenly from its delay down to nothing.
    let too_late =
        |holdup: &Holdup| holdup.requests as f64 * (1.0 - limit / holdup.delay_us as f64).max(0.0);
    let allowed = (1.0 - slo.percentile.quantile()) * tally.requests as f64;
    let but_for_stalls =
        within(typical) && own_holdups(round).map(too_late).sum::<f64>() <= allowed;
    tally.error_count() == 0
        && (within(round.measurement.latency_us.at(slo.percentile)) || but_for_stalls)
}
