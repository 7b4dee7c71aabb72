//! Turns that explain a result, and would distort it if they were scored.

use std::time::Duration;

use ioduel_load::{Totals, Turn};

use super::contender::Contender;
use super::turns::RoundState;
use crate::run::error::{Error, Result};
use crate::worker::orders::{self, Order};

/// The work added to the generator, as a share of the time that a request took.
const HANDICAP: f64 = 0.25;
/// How many rounds test whether the generator was the limit. Later ones skip that experiment.
const LIMIT_ROUNDS: u64 = 6;
/// The shortest and the longest turn of an experiment.
const BRIEF: [Duration; 2] = [Duration::from_millis(25), Duration::from_millis(200)];
const PROFILE: Duration = Duration::from_secs(2);

pub fn run(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    // A server that hung in its last turn has only timeouts to show for it. One more tells.
    let mut errors = contender
        .round
        .iter()
        .map(|figures| &figures.measurement.tally.errors);
    if errors.any(|errors| errors.contains_key("timeout")) {
        round.turn(contender, &round.lasting(contender.turn_length))?;
    }
    let Some(figures) = contender.round.as_ref().filter(|_| {
        !contender.timed_out
            && !round.point.probe
            && round.state.floor_id.is_none()
            && round.number > 0
    }) else {
        return Ok(());
    };
    let (rate, slo_rate) = (
        figures.measurement.rate,
        figures.slo.and_then(|slo| slo.rate),
    );
    // After a run by count, one wave over its connections will do.
    let length = match round.whole.requests {
        Some(_) => BRIEF[0],
        None => contender.turn_length.clamp(BRIEF[0], BRIEF[1]),
    };
    let brief = Turn {
        rate: round.whole.rate.or(slo_rate),
        ..round.lasting(length)
    };
    let is_rate_judged = !round.point.is_open_loop() && round.point.settings.mirror.is_none();
    if is_rate_judged && rate > 0.0 && round.number <= LIMIT_ROUNDS {
        let elasticity = load_elasticity(round, contender, &brief, rate)?;
        contender
            .round
            .iter_mut()
            .for_each(|figures| figures.load_elasticity = elasticity);
    }
    if contender.has_usual_bodies {
        let turn = Turn {
            checks_bodies: true,
            ..brief.clone()
        };
        let bodies = round.turn(contender, &turn)?.totals.bodies;
        if let Some(figures) = &mut contender.round {
            figures.bodies = Some(bodies);
        }
    }
    if round.number > 1 {
        return Ok(());
    }
    count_system_calls(round, contender, &brief)?;
    if round.point.settings.profile == Some(true) {
        let duration = round
            .whole
            .duration
            .map_or(PROFILE, |duration| (2 * duration).min(PROFILE));
        let turn = Turn {
            duration: Some(duration),
            ..brief
        };
        let instrument = (
            orders::BeginProfile(contender.id),
            orders::EndProfile(contender.id),
        );
        let sampled = watch(round, "There is no profile", instrument, contender, &turn)?;
        round.cell(contender).profile = sampled.map(|(profile, _)| profile);
    }
    Ok(())
}

/// Gives the generator extra work for each request, and finds how much of it shows in the time
/// that a request takes.
fn load_elasticity(
    round: &mut RoundState<'_, '_>,
    contender: &mut Contender,
    turn: &Turn,
    rate: f64,
) -> Result<Option<f64>> {
    let threads = round.workload().load_threads as f64;
    let room = Duration::from_millis(10).saturating_sub(turn.handicap);
    let added = Duration::from_secs_f64(HANDICAP * threads / rate).min(room);
    let handicapped = Turn {
        handicap: turn.handicap + added,
        ..turn.clone()
    };
    // The machine's speed drifts, so the turn to compare with is the one just before.
    let each = |totals: Totals| totals.seconds / totals.replies as f64;
    let plain = each(round.turn(contender, turn)?.totals);
    let slowdown = each(round.turn(contender, &handicapped)?.totals) - plain;
    Ok(
        Some(slowdown / (added.as_secs_f64() / threads))
            .filter(|elasticity| elasticity.is_finite()),
    )
}

fn count_system_calls(
    round: &mut RoundState<'_, '_>,
    contender: &mut Contender,
    turn: &Turn,
) -> Result<()> {
    let instrument = (
        orders::BeginSyscallCount(contender.id),
        orders::EndSyscallCount(contender.id),
    );
    let counted = watch(
        round,
        "System calls were not counted",
        instrument,
        contender,
        turn,
    )?;
    round.cell(contender).syscalls =
        counted
            .filter(|(_, totals)| totals.replies > 0)
            .map(|(calls, totals)| {
                let each = |(name, count): (String, f64)| (name, count / totals.replies as f64);
                calls.into_iter().map(each).collect()
            });
    Ok(())
}

/// A turn under an instrument. If the instrument cannot be had, the run goes on and says why.
fn watch<End: Order>(
    round: &mut RoundState<'_, '_>,
    missing: &str,
    (begin, end): (impl Order<Reply = ()>, End),
    contender: &mut Contender,
    turn: &Turn,
) -> Result<Option<(End::Reply, Totals)>> {
    let reading = match round.run.sides.server.call(begin) {
        Ok(()) => {
            let totals = round.turn(contender, turn)?.totals;
            round
                .run
                .sides
                .server
                .call(end)
                .map(|reading| (reading, totals))
        }
        Err(error) => Err(error),
    };
    match reading {
        Err(Error::Failed(why)) => {
            round.run.warn(format!("{missing}: {why}."));
            Ok(None)
        }
        reading => reading.map(Some),
    }
}
