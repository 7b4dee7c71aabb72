//! The lives of services. A real service warms up, collects garbage and works on timers, so its
//! process serves many rounds, and all the CPU time that it uses meanwhile is counted.

use std::time::{Duration, Instant};

use ioduel_results::{Costs, ServiceRound};

use super::contender::Contender;
use super::turns::RoundState;
use crate::run::error::Result;
use crate::run::hosts::Endpoint;
use crate::run::state::{PointState, Run};
use crate::scenario::Entry;
use crate::worker::{Id, Stopped, orders};

/// A process gets no new round after this much measured time, so that a long run samples the luck
/// of several. This is also the longest period of recurring work that a run can see.
const LIFE: Duration = Duration::from_secs(45);

/// One process of a service.
pub struct Life {
    /// What it was started with.
    key: String,
    pub endpoint: Endpoint,
    pub costs_unknown: Option<String>,
    /// The requests that it has been warmed up with, and whether that was in open loop.
    pub warmed: Vec<(String, bool)>,
    /// Whether it is waiting for its next round. Otherwise it is in one, or has ended.
    is_parked: bool,
    /// When its first scored turn at the current points began.
    measured_since: Option<Instant>,
    is_first_round: bool,
    first_memory: Option<u64>,
    latest_memory: u64,
    /// Its CPU time between turns, and its replies in all turns, since its last round ended.
    between_seconds: f64,
    replies: u64,
}

impl Life {
    pub fn new(key: String, endpoint: Endpoint, costs_unknown: Option<String>) -> Self {
        Self {
            key,
            endpoint,
            costs_unknown,
            warmed: Vec::new(),
            is_parked: false,
            measured_since: None,
            is_first_round: true,
            first_memory: None,
            latest_memory: 0,
            between_seconds: 0.0,
            replies: 0,
        }
    }

    /// Takes in a turn, or any other time in which the service was given something to do.
    pub fn count(&mut self, costs: &Costs, replies: u64) {
        self.between_seconds += costs.between_seconds;
        self.replies += replies;
    }

    pub fn note_memory(&mut self, bytes: u64) {
        self.first_memory.get_or_insert(bytes);
        self.latest_memory = bytes;
    }

    /// The figures of the round that is ending. Work between turns is shared among all of its
    /// requests, scored or not, as any of them may have caused it.
    pub fn figures(&self, cpus: Option<usize>) -> ServiceRound {
        ServiceRound {
            is_first: self.is_first_round,
            between_turns_us: self.between_seconds * 1e6 / self.replies.max(1) as f64,
            memory_growth_bytes: self.latest_memory as f64 - self.first_memory.unwrap_or(0) as f64,
            cpus,
        }
    }
}

/// Takes up the service's process from the last round, if that can serve this one.
pub fn resume(
    round: &mut RoundState<'_, '_>,
    contender: &mut Contender,
    key: &str,
) -> Result<bool> {
    let (point, id) = (round.point, contender.id);
    let Some(label) = round.state.service(id) else {
        if let Some(entry) = point
            .entries
            .get(id)
            .filter(|_| round.state.floor_id.is_none())
        {
            end(round.run, &entry.label)?;
        }
        return Ok(false);
    };
    // A mirror's copies and headers hold for one process only.
    let may_be_replaced = point.settings.mirror.is_none() && point.entries[id].url().is_none();
    let is_usable = |life: &&mut Life| {
        let is_old = life
            .measured_since
            .is_some_and(|since| since.elapsed() > LIFE);
        life.is_parked && life.key == key && !(is_old && may_be_replaced)
    };
    let Some(life) = round.run.lives.get_mut(label).filter(is_usable) else {
        return end(round.run, label).map(|()| false);
    };
    life.is_parked = false;
    contender.endpoint = life.endpoint.clone();
    let costs_unknown = life.costs_unknown.clone();
    round.cell(contender).costs_unknown = costs_unknown;
    round
        .run
        .sides
        .server
        .call(orders::Unpark(label.to_owned(), id))?;
    Ok(true)
}

/// Starts to count a service's time between turns, in its first round at these points. What it did
/// until then was its start and its warm-up.
pub fn begin_measuring(round: &mut RoundState<'_, '_>, contender: &mut Contender) -> Result<()> {
    let is_new_point = round.number <= 1;
    if round
        .life(contender)
        .is_none_or(|life| life.measured_since.is_some() && !is_new_point)
    {
        return Ok(());
    }
    round.outside_turns(contender, |_, _| Ok(()))?;
    if let Some(life) = round.life(contender) {
        (life.measured_since, life.is_first_round) = (Some(Instant::now()), true);
        (life.between_seconds, life.replies, life.first_memory) = (0.0, 0, None);
    }
    Ok(())
}

/// Ends a server's part in a round. A service runs on, and any other server is stopped.
pub fn release(run: &mut Run, state: &PointState<'_>, id: Id) -> Result<Stopped> {
    let label = state.service(id);
    let Some((label, life)) = label.and_then(|label| Some((label, run.lives.get_mut(label)?)))
    else {
        return run.sides.stop(id);
    };
    (life.is_parked, life.is_first_round) = (true, false);
    (life.between_seconds, life.replies) = (0.0, 0);
    run.sides.each_load(|_| orders::Close(id))?;
    run.sides.server.call(orders::Park(id, label.to_owned()))?;
    Ok(Stopped::default())
}

pub fn end(run: &mut Run, label: &str) -> Result<()> {
    match run.lives.remove(label) {
        Some(_) => run.sides.server.call(orders::StopParked(label.to_owned())),
        None => Ok(()),
    }
}

/// Ends the services that are not among these entries.
pub fn end_all_but(run: &mut Run, entries: &[Entry]) -> Result<()> {
    let mut labels: Vec<_> = run.lives.keys().cloned().collect();
    labels.retain(|label| entries.iter().all(|entry| entry.label != *label));
    labels.iter().try_for_each(|label| end(run, label))
}
