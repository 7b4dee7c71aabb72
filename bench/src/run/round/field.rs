//! The servers that run together in a round, at each of the points that they serve.
//!
//! Every step of a round goes through here, so a failure in any step takes the server out of the
//! round and is recorded in a cell.

use std::collections::BTreeMap;

use ioduel_results::{Round, format};
use rand::seq::SliceRandom;

use super::contender::Contender;
use super::turns::RoundState;
use super::{launch, lives};
use crate::run::error::{Error, Result};
use crate::run::state::{PointState, Run};
use crate::worker::{Id, Stopped, quoted};

/// One step of a round, for one server at one point.
type Step<'a> = &'a dyn Fn(&mut RoundState<'_, '_>, &mut Contender) -> Result<()>;

pub struct Field<'r, 's, 'p> {
    run: &'r mut Run,
    /// The points. A point's index here is its *lane*.
    pub states: &'r mut [&'s mut PointState<'p>],
    /// For each lane, the servers that are still in the round.
    lanes: Vec<BTreeMap<Id, Contender>>,
    number: u64,
}

/// A server's figures at one point.
pub struct Finished {
    pub lane: usize,
    pub id: Id,
    pub round: Round,
}

/// A service's work between its own turns takes the CPU from the entry whose turn it is.
fn note_crowding(finished: &mut [Finished]) {
    let work = |Finished { id, round, .. }: &Finished| {
        let requests = round.measurement.tally.requests + round.unscored_requests;
        let each = round
            .service
            .map_or(0.0, |service| service.between_turns_us);
        (*id, each * requests as f64 / 1e6)
    };
    let work: Vec<_> = finished.iter().map(work).collect();
    for Finished { id, round, .. } in finished {
        let of_others = work
            .iter()
            .filter(|(other, _)| other != id)
            .map(|(_, seconds)| seconds);
        round.crowded_out_seconds = round.server.stalled_seconds().min(of_others.sum()).max(0.0);
    }
}

impl<'r, 's, 'p> Field<'r, 's, 'p> {
    /// The field of those servers whose ids are in `group`.
    pub fn new(
        run: &'r mut Run,
        states: &'r mut [&'s mut PointState<'p>],
        number: u64,
        group: &[Id],
    ) -> Self {
        let lanes = states.iter().enumerate().map(|(lane, state)| {
            let ids = state.contenders(run).into_iter();
            let ids = ids.filter(|id| group.contains(id));
            let contender = |id| Contender {
                tally: lane,
                ..Contender::new(id)
            };
            ids.map(|id| (id, contender(id))).collect()
        });
        Self {
            lanes: lanes.collect(),
            run,
            states,
            number,
        }
    }

    fn ids(&self) -> Vec<Id> {
        format::distinct(self.lanes.iter().flat_map(|lane| lane.keys().copied()))
    }

    /// The lanes in which a server takes part.
    fn lanes_of(&self, id: Id) -> Vec<usize> {
        let lanes = 0..self.lanes.len();
        lanes
            .filter(|&lane| self.lanes[lane].contains_key(&id))
            .collect()
    }

    pub fn any(&mut self, test: impl Fn(&RoundState<'_, '_>, &Contender) -> bool) -> bool {
        self.states
            .iter_mut()
            .zip(&self.lanes)
            .any(|(state, lane)| {
                let round = RoundState::new(self.run, state, self.number);
                lane.values().any(|contender| test(&round, contender))
            })
    }

    /// Does a step with each server in one lane, in a new order.
    pub fn each(&mut self, lane: usize, step: Step<'_>) -> Result<()> {
        let mut ids: Vec<_> = self.lanes[lane].keys().copied().collect();
        ids.shuffle(&mut self.run.random);
        ids.into_iter()
            .try_for_each(|id| self.step(&[lane], id, step))
    }

    /// Does a step with each server in each lane. The lanes come in a new order too.
    pub fn everywhere(&mut self, step: Step<'_>) -> Result<()> {
        let mut lanes: Vec<_> = (0..self.lanes.len()).collect();
        lanes.shuffle(&mut self.run.random);
        lanes.into_iter().try_for_each(|lane| self.each(lane, step))
    }

    /// Does a step once with each server, and has what it found out hold in all of its lanes.
    pub fn each_server(&mut self, step: Step<'_>) -> Result<()> {
        let mut ids = self.ids();
        ids.shuffle(&mut self.run.random);
        for id in ids {
            let lanes = self.lanes_of(id);
            self.step(&lanes, id, step)?;
            let endpoint = self.lanes[lanes[0]]
                .get(&id)
                .map(|first| first.endpoint.clone());
            let facts = self.states[lanes[0]].cell(self.run, id).server_facts();
            for &lane in &lanes[1..] {
                self.states[lane].cell(self.run, id).adopt(&facts);
                if let Some((contender, endpoint)) =
                    self.lanes[lane].get_mut(&id).zip(endpoint.clone())
                {
                    contender.endpoint = endpoint;
                }
            }
        }
        Ok(())
    }

    /// Hands the requests of all of a server's lanes to its first, which opens the load. Lanes with
    /// the same requests share a mix, and one warm-up. That is done at full load if any lane is.
    pub fn gather_mixes(&mut self) {
        for id in self.ids() {
            let mut lanes = self.lanes_of(id);
            let (first, mut mixes, mut workloads) = (lanes[0], Vec::new(), Vec::new());
            lanes.sort_by_key(|&lane| self.states[lane].point.is_open_loop());
            for lane in lanes {
                let point = self.states[lane].point;
                let contender = self.lanes[lane].get_mut(&id).expect("the lane holds it");
                let known = workloads.iter().position(|own| *own == point.workload());
                contender.mix = known.unwrap_or(mixes.len());
                contender.needs_warmup = known.is_none() || !point.is_open_loop();
                if known.is_none() {
                    mixes.append(&mut contender.mixes);
                    workloads.push(point.workload());
                }
            }
            self.lanes[first]
                .entry(id)
                .and_modify(|first| first.mixes = mixes);
        }
    }

    /// Turns of one length keep the entries of a point in step, so that all meet the same noise.
    pub fn equalise_turns(&mut self) {
        for lane in &mut self.lanes {
            let longest = lane.values().map(|contender| contender.turn_length).max();
            for contender in lane.values_mut() {
                contender.turn_length = longest.unwrap_or_default();
            }
        }
    }

    /// Lets the servers go, and returns their figures.
    pub fn finish(mut self) -> Result<Vec<Finished>> {
        for id in self.ids() {
            let lanes = self.lanes_of(id);
            let stopped = lives::release(self.run, self.states[lanes[0]], id)?;
            self.note_limit(id, &lanes, &stopped);
        }
        let finished = self.lanes.into_iter().enumerate().flat_map(|(lane, own)| {
            own.into_iter().filter_map(move |(id, contender)| {
                let round = contender.finish()?;
                Some(Finished { lane, id, round })
            })
        });
        let mut finished: Vec<_> = finished.collect();
        note_crowding(&mut finished);
        Ok(finished)
    }

    fn note_limit(&mut self, id: Id, lanes: &[usize], stopped: &Stopped) {
        for &lane in lanes {
            launch::note_limit(self.run, self.states[lane], id, stopped);
        }
    }

    /// Does a step in the first of `lanes`, and records a failure in all of them.
    fn step(&mut self, lanes: &[usize], id: Id, step: Step<'_>) -> Result<()> {
        let Some(contender) = self.lanes[lanes[0]].get_mut(&id) else {
            return Ok(());
        };
        let mut round = RoundState::new(self.run, self.states[lanes[0]], self.number);
        match step(&mut round, contender) {
            // The round will be redone, and what went wrong is no fault of the entry.
            Ok(()) | Err(Error::Failed(_)) if self.run.suspension.happened() => {
                self.run.sides.stop(id)?;
            }
            Ok(()) => return Ok(()),
            Err(Error::Unavailable(reason)) => {
                let output = self.run.sides.stop(id)?.output;
                let cell = self.states[lanes[0]].cell(self.run, id);
                let output = if cell.is_external() { &output } else { "" };
                self.warn(lanes[0], id, &format!("is unavailable: {reason}"), output);
                for &lane in lanes {
                    let cell = self.states[lane].cell(self.run, id);
                    (cell.unavailable, cell.rounds) = (Some(reason.clone()), Vec::new());
                }
            }
            Err(Error::Failed(failure)) => {
                let stopped = self.run.sides.stop(id)?;
                self.note_limit(id, lanes, &stopped);
                // An upstream that has died or hangs is the cause, and ends the run.
                self.run
                    .sides
                    .check_upstreams(self.states[lanes[0]].point)?;
                self.warn(lanes[0], id, &format!("failed: {failure}"), &stopped.output);
                for &lane in lanes {
                    self.states[lane].cell(self.run, id).failure = Some(failure.clone());
                }
            }
            Err(ending) => return Err(ending),
        }
        for lane in &mut self.lanes {
            lane.remove(&id);
        }
        Ok(())
    }

    /// A server's output is private, so it goes to standard error and to its log, but not to the
    /// results.
    fn warn(&mut self, lane: usize, id: Id, problem: &str, output: &str) {
        let label = self.states[lane].cell(self.run, id).label.clone();
        let quote = quoted(output);
        if self
            .run
            .progress
            .warn_once(format!("{label} {problem}{quote}"))
            && !quote.is_empty()
        {
            self.run.log(&label, output);
        }
    }
}
