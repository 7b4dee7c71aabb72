//! Cuts an entry's scored load into turns.

use std::time::{Duration, Instant};

use ioduel_load::{Arrivals, Turn};
use ioduel_results::Round;

use super::contender::Contender;
use super::disturbance::is_undisturbed;
use super::turns::RoundState;
use crate::run::error::Result;
use crate::worker::orders;

/// Linux holds an acknowledgement back for at most this long. Connections that steady load uses less
/// often are cold in any case, so a lead-in leaves them so.
const DELAYED_ACK: Duration = Duration::from_millis(40);
/// How long an entry gets the offered rate, unscored, before each open-loop turn.
const PACED_LEAD_IN: Duration = Duration::from_millis(5);
/// A service that pauses at the end of its round gets this long to catch up, before it counts as
/// overloaded.
const OVERTIME: Duration = Duration::from_secs(2);

/// Whether an entry has some of its scored load still to come.
pub fn is_owed(round: &RoundState<'_, '_>, contender: &Contender) -> bool {
    let due = round.whole.duration.unwrap_or_default().mul_f64(0.98);
    !contender.timed_out
        && (contender.scored.is_empty() || round.interleaved && contender.scored_time() < due)
}

fn is_mirrored(round: &RoundState<'_, '_>, contender: &Contender) -> bool {
    let label = round.point.settings.mirror.as_ref();
    label.is_some_and(|label| *label == round.point.entries[contender.id].label)
}

/// Runs the next turn of `whole`, which is all of the entry's scored load.
pub fn next_turn(
    round: &mut RoundState<'_, '_>,
    whole: &Turn,
    contender: &mut Contender,
) -> Result<()> {
    let left = whole
        .duration
        .unwrap_or_default()
        .saturating_sub(contender.scored_time());
    let length = if is_mirrored(round, contender) {
        round.point.mirrored_duration(left)
    } else if !round.interleaved || left < contender.turn_length.mul_f64(1.5) {
        // What would be left over is too short to be a turn of its own.
        left
    } else {
        contender.turn_length
    };
    // Every entry's turn of one number has the same arrivals and requests.
    let seed = whole.seed.wrapping_add(contender.scored.len() as u64);
    let turn = match whole.rate {
        _ if !round.state.is_interleaved(round.run) => whole.clone(),
        None => Turn {
            seed,
            duration: Some(length),
            ..whole.clone()
        },
        Some(rate) => {
            lead_in(round, rate, contender)?;
            let overtime = round.life(contender).map_or(Duration::ZERO, |_| OVERTIME);
            // It goes on past `length` while a request is late, so a pause or a backlog is seen whole.
            Turn {
                seed,
                enough: Some(until_last_arrival(whole, rate, length)),
                duration: Some(left.max(length) + overtime),
                ..whole.clone()
            }
        }
    };
    let start = Instant::now();
    let report = round.turn(contender, &turn)?;
    contender.next_arrival = start + Duration::from_secs_f64(report.totals.seconds);
    if turn.rate.is_some() && is_undisturbed(round.workload(), &report) {
        let sides = &round.run.sides;
        sides.each_load(|_| orders::KeepAsUndisturbed(contender.id))?;
    }
    contender.scored.push(report);
    Ok(())
}

/// How far into a turn of this `length` its last request has been sent. The turn need not wait out
/// the gap after that, which at a low rate is most of it.
fn until_last_arrival(whole: &Turn, rate: f64, length: Duration) -> Duration {
    const MARGIN: Duration = Duration::from_millis(1);
    match whole.arrivals {
        Arrivals::Poisson => length,
        Arrivals::Uniform => {
            let gaps = (length.as_secs_f64() * rate).ceil() - 1.0;
            (Duration::from_secs_f64(gaps.max(0.0) / rate) + MARGIN).min(length)
        }
    }
}

/// Brings a server back to the state that steady load would keep it in. While the others had their
/// turns, its caches went cold and its connections' delayed acknowledgements timed out, which
/// makes its first requests cost more.
fn lead_in(round: &mut RoundState<'_, '_>, rate: f64, contender: &mut Contender) -> Result<()> {
    // At a low rate a turn ends with its last reply, and the entry must not get the next one early.
    std::thread::sleep(
        contender
            .next_arrival
            .saturating_duration_since(Instant::now()),
    );
    if round.state.has_services {
        return Ok(());
    }
    let connections = round.point.spec.connections;
    if connections as f64 / rate < DELAYED_ACK.as_secs_f64() {
        let one_each = Turn {
            rate: None,
            requests: Some(connections as u64),
            ..round.lasting(Duration::from_secs(1))
        };
        round.lead_in(contender, &one_each)?;
    }
    if PACED_LEAD_IN.as_secs_f64() * rate >= 2.0 {
        let paced = Turn {
            arrivals: Arrivals::Uniform,
            rate: Some(rate),
            ..round.lasting(PACED_LEAD_IN)
        };
        round.lead_in(contender, &paced)?;
    }
    Ok(())
}

/// The figures of the turns that have been scored since they were last taken.
pub fn take(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<Round> {
    let tally = round.run.sides.take(contender.id, contender.tally)?;
    let is_mirror = round.point.settings.mirror.is_some() && !round.cell(contender).is_external();
    Ok(Round {
        sustained: round.state.has_services && !round.interleaved,
        added_work_us: is_mirror.then_some(round.state.mirror_work.as_secs_f64() * 1e6),
        ..contender.record(round.number, round.workload(), tally)
    })
}

/// Adds to a service's figures what it did between its turns, once they are all over.
pub fn add_life(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    let is_ours = contender.endpoint.ip.is_none();
    let cpus = is_ours.then(|| round.workload().server_cpus);
    let service = round.life(contender).map(|life| life.figures(cpus));
    if let Some(figures) = &mut contender.round {
        figures.service = service;
    }
    Ok(())
}
