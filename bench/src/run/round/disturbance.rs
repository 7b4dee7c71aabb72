//! Whether the machine disturbed an open-loop turn. The evidence is about the machine alone, and
//! never the turn's latency.

use ioduel_results::{Cores, Workload};

use crate::run::hosts::TurnReport;

/// A side may be stalled for this share of a turn, within these bounds in seconds. The allowance
/// grows with the turn, or a server's own pause, which prolongs its turn, would count as a stall.
const ALLOWED_SHARE: f64 = 0.02;
const ALLOWED_SECONDS: [f64; 2] = [400e-6, 2e-3];
/// Even on an idle core, a thread waits up to about this many seconds each time that it wakes.
const WAKE_UP: f64 = 1e-6;

pub fn is_undisturbed(workload: &Workload, turn: &TurnReport) -> bool {
    let taken_away = |cores: Option<Cores>| {
        cores.map_or(0.0, |cores| cores.stolen_seconds + cores.throttled_seconds)
    };
    // A side that shares its core with another part of the run waits for that part, and not for
    // the machine.
    let server = if workload.shared_cores {
        taken_away(turn.costs.cores)
    } else {
        let wake_ups = turn.costs.context_switches.unwrap_or(0) as f64;
        (turn.costs.stalled_seconds() - wake_ups * WAKE_UP).max(taken_away(turn.costs.cores))
    };
    let load = if workload.shared_cores || workload.upstream_shares_load_cores() {
        taken_away(turn.load_cores)
    } else {
        turn.totals.stalled_seconds
    };
    let [least, most] = ALLOWED_SECONDS;
    server.max(load) <= (ALLOWED_SHARE * turn.totals.seconds).clamp(least, most)
}

#[cfg(test)]
mod tests {
    use ioduel_load::Totals;
    use ioduel_results::Costs;

    use super::*;

    /// A turn of 20 ms with 500 wake-ups, in which the server was queued for this long.
    fn turn(queued: f64, edit: impl FnOnce(&mut TurnReport)) -> TurnReport {
        let mut turn = TurnReport {
            totals: Totals {
                seconds: 0.02,
                ..Totals::default()
            },
            costs: Costs {
                context_switches: Some(500),
                run_queue_seconds: Some(queued),
                cores: Some(Cores::default()),
                ..Costs::default()
            },
            upstream: None,
            load_cores: Some(Cores::default()),
            syn_retransmits: None,
        };
        edit(&mut turn);
        turn
    }

    #[test]
    fn only_the_machines_stalls_disturb_a_turn() {
        let apart = |turn| is_undisturbed(&Workload::default(), &turn);
        assert!(apart(turn(0.0005, |_| {})), "the usual wake-ups");
        assert!(!apart(turn(0.002, |_| {})), "another program");
        assert!(apart(
            turn(0.002, |turn| turn.costs.own_queue_seconds = 0.002)
        ));
        assert!(!apart(
            turn(0.0, |turn| turn.totals.stalled_seconds = 0.0007)
        ));
        let prolonged = |turn: &mut TurnReport| {
            (turn.totals.seconds, turn.totals.stalled_seconds) = (0.04, 0.0007);
        };
        assert!(apart(turn(0.0, prolonged)));

        let shared = Workload {
            shared_cores: true,
            ..Workload::default()
        };
        let mut waiting = turn(0.005, |turn| turn.totals.stalled_seconds = 0.005);
        assert!(is_undisturbed(&shared, &waiting));
        waiting.load_cores.as_mut().unwrap().stolen_seconds = 0.01;
        assert!(!is_undisturbed(&shared, &waiting));
    }
}
