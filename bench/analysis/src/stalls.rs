//! How much of each side's time the machine took, and when that is contention.

use ioduel_results::{Cell, Contention, Cores, PointRecord, Round, Side, Stalls, Workload};

use crate::figure;

/// From this share of a side's time, a loss is contention and not a shared machine's usual stalls.
const CONTENDED: f64 = 0.1;

/// The kernel counts in steps of 10 ms, so a loss of fewer seconds may be a rounding error.
const LEAST_LOSS: f64 = 0.03;

/// CPUs that are this busy with no load run another program. A smaller share may be a rounding
/// error.
const BUSY_BACKGROUND: f64 = 0.25;

/// Part of a context switch is on no thread's clock, and would look like another program's work.
/// This is about the most that takes, in seconds.
const UNCHARGED_PER_SWITCH: f64 = 2e-6;

/// The mean share of a side's CPUs that was in use with no load.
fn background(side: Side, record: &PointRecord) -> f64 {
    let shares = record.background.iter().map(|busy| match side {
        Side::Server => busy.server,
        Side::Load => busy.load,
    });
    shares.sum::<f64>() / record.background.len().max(1) as f64
}

/// The shares of a side's time that it lost, from 0 to 1.
struct Losses {
    side: Side,
    to_others: f64,
    to_hypervisor: f64,
    to_quota: f64,
}

impl Losses {
    fn of(side: Side, workload: &Workload, record: &PointRecord, cell: &Cell) -> Option<Self> {
        let read = |round: &Round| {
            let (tally, server) = (&round.measurement.tally, &round.server);
            Some(match side {
                Side::Server => {
                    let switching =
                        server.context_switches.unwrap_or(0) as f64 * UNCHARGED_PER_SWITCH;
                    (
                        server.cores?,
                        server.cpu_seconds + switching,
                        server.run_queue_seconds,
                    )
                }
                Side::Load => (
                    round.load_cores?,
                    tally.cpu_seconds
                        + round
                            .upstream
                            .filter(|_| workload.upstream_shares_load_cores())
                            .map_or(0.0, |upstream| upstream.cpu_seconds),
                    tally.run_queue_seconds,
                ),
            })
        };
        let rounds = cell.rounds.iter().map(read).collect::<Option<Vec<_>>>()?;
        let cores = rounds.iter().map(|round| round.0).reduce(Cores::and)?;
        let own: f64 = rounds.iter().map(|round| round.1).sum();
        let waited: Option<f64> = rounds.iter().map(|round| round.2).sum();
        // A side's threads also wait for each other, and other work may only fill its idle time.
        // What the other entries do between their turns is no disturbance from outside.
        let of_other_entries = match side {
            Side::Server => figure::total(cell, |round| round.crowded_out_seconds),
            Side::Load => 0.0,
        };
        let others = (cores.busy_seconds - own - of_other_entries).max(0.0);
        // The kernel's work for a log looks like another program's, and so does its work to wake an
        // idle CPU that several workers share. Only other programs stay busy when the load stops.
        let may_be_kernel_work =
            workload.uses_log || side == Side::Server && !record.background.is_empty();
        let is_kernel_work = may_be_kernel_work && background(side, record) < BUSY_BACKGROUND;
        let crowded_out = if workload.shared_cores || is_kernel_work {
            0.0
        } else {
            waited.map_or(others, |waited| waited.min(others))
        };
        let cpus = match side {
            Side::Server => workload.server_cpus,
            Side::Load => workload.load_threads,
        };
        let time = figure::seconds(cell) * cpus as f64;
        let share = |seconds: f64| (seconds / time).clamp(0.0, 1.0);
        (time > 0.0).then(|| Self {
            side,
            to_others: share(crowded_out),
            to_hypervisor: share(cores.stolen_seconds),
            to_quota: share(cores.throttled_seconds),
        })
    }

    fn total(&self) -> f64 {
        (self.to_others + self.to_hypervisor + self.to_quota).min(1.0)
    }
}

pub fn shares(workload: &Workload, record: &PointRecord, cell: &Cell) -> Option<Stalls> {
    let time = figure::seconds(cell) * workload.load_threads as f64;
    // The generator's own watch also sees stalls that the kernel is not told of.
    let watched = figure::total(cell, |round| round.measurement.tally.stalled_seconds) / time;
    Some(Stalls {
        server: Losses::of(Side::Server, workload, record, cell)?.total(),
        load: Losses::of(Side::Load, workload, record, cell)?
            .total()
            .max(watched),
    })
}

pub fn contention(workload: &Workload, record: &PointRecord, cell: &Cell) -> Option<Contention> {
    let sides = [Side::Server, Side::Load]
        .into_iter()
        .filter_map(|side| Losses::of(side, workload, record, cell));
    let worst = sides.max_by(|a, b| a.total().total_cmp(&b.total()))?;
    let (side, share) = (worst.side, worst.total());
    (share >= CONTENDED && share * figure::seconds(cell) >= LEAST_LOSS).then_some(
        if worst.to_quota > worst.to_others.max(worst.to_hypervisor) {
            Contention::Quota { side, share }
        } else if worst.to_hypervisor > worst.to_others {
            Contention::Hypervisor { side, share }
        } else {
            Contention::OtherWork { side, share }
        },
    )
}
