//! Load that a fresh server gets before any is scored.

use std::time::Duration;

use ioduel_analysis::estimate;
use ioduel_results::{Problem, Program};

use super::contender::Contender;
use super::settling::{LONGEST_WATCH, Settled, WINDOW};
use super::turns::RoundState;
use crate::run::error::Result;
use crate::scenario::Warmup;

/// The warm-up is timed in this many parts, so that one stall cannot decide the length of the turns.
const PARTS: u32 = 3;

/// Warms the server up, and learns from that how long its turns must be.
pub fn warm_up(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    let point = round.point;
    if !contender.needs_warmup {
        contender.turn_length = point.turn_length(Duration::ZERO);
        return Ok(());
    }
    let mut length = point.steady_warmup(round.run.record(round.state.id).offered_rate);
    match (
        is_warm(round, contender),
        point.settings.warmup,
        &round.cell(contender).program,
    ) {
        // Only its connections are new.
        (true, ..) => length = length.min(WINDOW),
        (_, Some(Warmup::For(_)), _) | (_, None, Program::Model { .. }) => {}
        _ => settle(round, contender)?,
    }
    let mut warmed = Duration::ZERO;
    // A turn waits for its last reply, so a slow server's first part can be its whole warm-up.
    for _ in 0..PARTS {
        if warmed >= length {
            break;
        }
        let totals = round
            .turn(contender, &round.lasting(length / PARTS))?
            .totals;
        warmed += Duration::from_secs_f64(totals.seconds);
        let latency = point.in_flight() as f64 * totals.seconds / totals.replies.max(1) as f64;
        round
            .state
            .latencies
            .entry(contender.id)
            .or_default()
            .push(latency);
        if totals.stray_line_ends {
            let label = round.cell(contender).label.clone();
            round.run.warn(format!(
                "{label} sends a line end after a reply, outside its stated length. It was passed over."
            ));
        }
    }
    // The median is over all rounds so far.
    let latencies = round.state.latencies.entry(contender.id).or_default();
    let latency = estimate::median(latencies.iter().copied()).unwrap_or(0.0);
    contender.turn_length = point.turn_length(Duration::from_secs_f64(latency));
    Ok(())
}

/// Whether a service's process has had these requests before. A fixed rate does not warm it for
/// full load.
fn is_warm(round: &mut RoundState<'_, '_>, contender: &Contender) -> bool {
    let (requests, is_paced) = (round.point.key(), round.point.is_open_loop());
    round.life(contender).is_some_and(|life| {
        let is_warm = (life.warmed.iter())
            .any(|(known, was_paced)| *known == requests && (is_paced || !was_paced));
        life.warmed
            .extend((!is_warm).then_some((requests, is_paced)));
        is_warm
    })
}

/// The entry's first process is watched until its cost has settled. That says where the later
/// ones' will, and about when.
fn settle(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    let (label, mut costs) = (round.cell(contender).label.clone(), Vec::new());
    if round.run.steady.contains(&label) {
        return Ok(());
    }
    if let Some(&first) = round.state.settled.get(&contender.id) {
        while !first.is_matched_by(&costs) {
            costs.extend(costs_of_a_turn(round, contender)?);
        }
        return Ok(());
    }
    let settled = loop {
        costs.extend(costs_of_a_turn(round, contender)?);
        if let Some(settled) = Settled::of(&costs) {
            break settled;
        }
    };
    let time = WINDOW * settled.after as u32;
    if settled.after == 0 {
        round.run.steady.push(label.clone());
    } else if settled.after < LONGEST_WATCH {
        round.run.progress.log(format_args!(
            "{label}'s cost per request settled after {time:.1?}"
        ));
    } else {
        round.run.warn(format!("{label}'s cost per request was still falling after {time:?} of warm-up, so its figures may be too poor. Give a longer --warmup."));
    }
    round.state.settled.insert(contender.id, settled);
    Ok(())
}

/// Says early that an external cannot keep up with the offered rate, once that has lasted a while.
fn warn_if_overloaded(round: &mut RoundState<'_, '_>, contender: &mut Contender, rate: f64) {
    const LASTING: usize = 10;
    let Some(offered) = round
        .whole
        .rate
        .filter(|&offered| offered * WINDOW.as_secs_f64() >= 50.0)
    else {
        return;
    };
    if rate > 0.85 * offered {
        contender.short_rates.clear();
        return;
    }
    contender.short_rates.push(rate);
    if contender.short_rates.len() == LASTING {
        let peak = estimate::median(contender.short_rates.iter().copied()).unwrap_or(rate);
        let label = round.cell(contender).label.clone();
        round
            .run
            .progress
            .warn(&format!("{label}: {}", Problem::BeyondPeak(peak)));
    }
}

/// The cost per request, once for each window: a turn waits for its last reply, so a slow one
/// fills several.
fn costs_of_a_turn(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<Vec<f64>> {
    let report = round.turn(contender, &round.lasting(WINDOW))?;
    let (replies, seconds) = (report.totals.replies, report.totals.seconds);
    warn_if_overloaded(round, contender, replies as f64 / seconds);
    let cost = match round.cell(contender).costs_unknown {
        Some(_) => seconds,
        None => report.costs.cpu_seconds,
    };
    let windows = (seconds / WINDOW.as_secs_f64()).round().max(1.0) as usize;
    Ok(vec![cost / replies.max(1) as f64; windows])
}
