//! One round: fresh processes, a warm-up, scored turns in shuffled order, and the experiments.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::sides::Seen;
use super::slo::{self, Search};
use super::{Abort, Runner, fit, progress};
use crate::load::{Reply, Request, Spec, Turn};
use crate::results::{Round, Unavailable};
use crate::scenario::Point;
use crate::system::{Memory, Spent};
use crate::worker::{Id, Launch, Order, Started};

/// Short enough that every entry meets the same noise.
pub(super) const SHORT_TURN: Duration = Duration::from_millis(50);
const WARMUP: Duration = Duration::from_millis(100);

/// An entry while its server runs.
pub(super) struct Contender {
    /// Its cell's index.
    pub id: Id,
    /// Long enough that filling and draining the connections is a small part of it.
    pub short_turn: Duration,
    pub unscored: u64,
    /// A turn ran into the timeout. More of them would take long and tell nothing new.
    pub stalled: bool,
    pub spent: Option<Spent>,
    pub syn_retransmits: Option<u64>,
    pub seconds: f64,
    pub memory: Option<Memory>,
    pub search: Search,
    pub round: Option<Round>,
}

/// What all entries get in one round.
pub(super) struct Terms<'a> {
    pub point: &'a Point,
    pub number: u64,
    /// The whole of an entry's scored load, as one turn.
    pub whole: Turn,
    pub interleaved: bool,
}

impl Terms<'_> {
    pub fn lasting(&self, duration: Duration) -> Turn {
        Turn {
            duration: Some(duration),
            requests: None,
            ..self.whole.clone()
        }
    }
}

impl Runner {
    pub(super) fn round(&mut self, point: &Point, number: u64) -> Result<()> {
        let workload = &self.results.points[self.results.points.len() - 1];
        let flags = Turn::from_flags(&point.settings.load);
        // A server that hangs must not hold a run by count for ever.
        let at_slowest = |requests: u64| {
            Duration::from_secs(
                (30 + requests / workload.offered_rate.unwrap_or(2000).min(2000)).min(86_400),
            )
        };
        let duration = point.duration().or(flags.requests.map(at_slowest));
        let whole = Turn {
            duration,
            rate: workload.offered_rate.map(|rate| rate as f64),
            seed: self.random.random(),
            ..flags
        };
        let unbroken = point.is_open_loop() || point.settings.load.requests.is_some();
        let together = (!unbroken || point.slo.is_some()) && fit::all_at_once(point, &self.sides);
        let terms = Terms {
            point,
            number,
            whole,
            interleaved: together && !unbroken,
        };

        let cells = self.results.cells.iter().enumerate();
        let mut ids: Vec<Id> = cells
            .filter(|(_, cell)| cell.point == workload.point && cell.failure.is_none())
            .map(|(id, _)| id)
            .collect();
        self.progress
            .advance(progress::cost(point) * (point.entries.len() - ids.len()) as u64);
        ids.shuffle(&mut self.random);
        let mut rounds = Vec::new();
        for group in ids.chunks(if together { usize::MAX } else { 1 }) {
            rounds.extend(self.heat(&terms, group)?);
            self.progress
                .advance(progress::cost(point) * group.len() as u64);
        }
        // Only now, so that an interrupt leaves no half round.
        for (id, round) in rounds {
            self.results.cells[id].rounds.push(round);
        }
        Ok(())
    }

    /// The entries whose servers run at the same time.
    fn heat(&mut self, terms: &Terms<'_>, ids: &[Id]) -> Result<Vec<(Id, Round)>> {
        let fresh = |&id| Contender {
            id,
            short_turn: SHORT_TURN,
            unscored: 0,
            stalled: false,
            spent: None,
            syn_retransmits: Some(0),
            seconds: 0.0,
            memory: None,
            search: Search::default(),
            round: None,
        };
        let mut live: Vec<_> = ids.iter().map(fresh).collect();
        self.each(&mut live, |runner, contender| {
            runner.start(terms, contender)
        })?;
        if let Some(slo) = &terms.point.slo {
            // Step by step across the entries, so that all meet the machine's drift alike.
            self.each(&mut live, |runner, contender| {
                runner.begin_search(terms, contender)
            })?;
            for _ in 0..slo::STEPS {
                self.each(&mut live, |runner, contender| {
                    runner.bisect(terms, slo, contender)
                })?;
            }
        } else {
            let due = terms.whole.duration.unwrap_or_default().as_secs_f64();
            let owed = |contender: &Contender| {
                !contender.stalled
                    && (contender.spent.is_none()
                        || terms.interleaved && contender.seconds < 0.98 * due)
            };
            while live.iter().any(owed) {
                self.each(&mut live, |runner, contender| {
                    if owed(contender) {
                        runner.score(terms, contender)
                    } else {
                        Ok(())
                    }
                })?;
            }
            self.each(&mut live, |runner, contender| {
                let tally = runner.sides.take(contender.id)?;
                contender.round = Some(contender.record(terms, tally.into()));
                Ok(())
            })?;
        }
        self.each(&mut live, |runner, contender| {
            runner.experiment(terms, contender)
        })?;
        let mut rounds = Vec::new();
        for contender in live {
            self.sides.stop(contender.id)?;
            rounds.extend(contender.round.map(|round| {
                (
                    contender.id,
                    Round {
                        unscored_requests: contender.unscored,
                        ..round
                    },
                )
            }));
        }
        Ok(rounds)
    }

    /// Does one step with each contender, in a new order. One that fails is out, and the rest go on.
    fn each(
        &mut self,
        live: &mut Vec<Contender>,
        step: impl Fn(&mut Self, &mut Contender) -> Result<()>,
    ) -> Result<()> {
        live.shuffle(&mut self.random);
        for mut contender in std::mem::take(live) {
            let Err(error) = step(self, &mut contender) else {
                live.push(contender);
                continue;
            };
            if error.is::<Abort>() {
                return Err(error);
            }
            let (words, cell) = (
                self.sides.stop(contender.id)?,
                &mut self.results.cells[contender.id],
            );
            if let Some(Missing(reason)) = error.downcast_ref() {
                self.progress
                    .warn(&format!("{} is unavailable: {reason}", cell.model));
                self.results.unavailable.push(Unavailable {
                    model: cell.model.clone(),
                    reason: reason.clone(),
                });
            } else {
                let failure = if words.is_empty() {
                    format!("{error:#}")
                } else {
                    format!("{error:#}; its last words: {words}")
                };
                self.progress
                    .warn(&format!("{} failed: {failure}", cell.model));
                cell.failure = Some(failure);
            }
        }
        Ok(())
    }

    fn start(&mut self, terms: &Terms<'_>, contender: &mut Contender) -> Result<()> {
        let (point, id, placement) = (terms.point, contender.id, &self.sides.placement);
        let cell = &mut self.results.cells[id];
        let by_process = cell
            .program
            .model()
            .is_some_and(|model| model.one_connection_per_worker());
        let workers = if by_process {
            fit::processes(point)
        } else {
            placement.workers(point)
        };
        let launch = Launch {
            program: cell.program.clone(),
            workers,
            cpus: placement.server_cpus(point),
            reached_at: self.sides.addresses[0],
        };
        let port = match self.sides.server.call(Order::Start(id, launch))? {
            Started::Unavailable(reason) => return Err(Missing(reason).into()),
            Started::Ready {
                port,
                settings,
                build,
            } => {
                (cell.settings, cell.build) = (settings, build);
                port
            }
        };
        let mut spec = Spec {
            threads: placement.load_threads(point),
            source_block: Some(self.random.random_range(1..255)),
            ..point.spec.clone()
        };
        self.check_replies(port, &mut spec, contender)?;
        let engines = self.sides.open(id, port, &spec)?;
        for (facts, engine) in self.results.environment.load_hosts.iter_mut().zip(engines) {
            facts.insert("load_engine".to_owned(), Some(engine.to_string()));
        }
        // The generator's own sockets exist by now, so the growth is the server's.
        let weigh = || {
            spec.use_idle
                .then(|| self.sides.server.call::<Memory>(Order::Memory(id)))
                .transpose()
        };
        let before = weigh()?;
        self.sides.each_load::<()>(|_| Order::Connect(id))?;
        contender.memory = weigh()?
            .zip(before)
            .map(|(after, before)| after.growth_each(before, spec.idle + spec.connections));
        contender.unscored += if spec.use_idle { spec.idle as u64 } else { 0 };

        let warmup = point.settings.load.warmup.map_or(WARMUP, |span| span.0);
        if !warmup.is_zero() {
            let lap = self.unscored(contender, &terms.lasting(warmup))?;
            let latency =
                (spec.connections * spec.pipeline) as f64 * lap.seconds / lap.replies.max(1) as f64;
            contender.short_turn =
                Duration::from_secs_f64((10.0 * latency).min(1.0)).max(SHORT_TURN);
        }
        self.sides.take(id).map(drop)
    }

    /// Fetches one reply of each kind before the clock starts. Their lengths are then demanded of
    /// every reply, and entries whose replies differ get no verdict.
    fn check_replies(
        &mut self,
        port: u16,
        spec: &mut Spec,
        contender: &mut Contender,
    ) -> Result<()> {
        let known = &mut self.results.cells[contender.id].replies;
        let (address, timeout) = (SocketAddr::new(self.sides.addresses[0], port), spec.timeout);
        let mut refusals = Vec::new();
        let kinds = spec.mix.chunk_by_mut(|a, b| {
            a.group == b.group && a.weight == b.weight && same_set(&a.path, &b.path)
        });
        for (index, kind) in kinds.filter(|_| !spec.connect_only).enumerate() {
            if known.len() <= index {
                let fetch = || {
                    self.sides.loads[0].call::<Reply>(Order::Fetch(
                        address,
                        kind[0].clone(),
                        timeout,
                    ))
                };
                let (first, second) = (fetch()?, fetch()?);
                contender.unscored += 2;
                let length = if first.length == second.length {
                    first.length
                } else {
                    0
                };
                let checksum = if first == second { first.checksum } else { 0 };
                known.push(Reply {
                    length,
                    checksum,
                    ..first
                });
                if known[index].status >= 400 {
                    let (
                        Request { method, path, .. },
                        Reply {
                            status, complaint, ..
                        },
                    ) = (&kind[0], &known[index]);
                    let why = complaint
                        .as_ref()
                        .map_or_else(String::new, |line| format!(" ({line})"));
                    refusals.push(format!("{method} {path} gets status {status}{why}. An entry that answers so wins nothing."));
                }
            }
            let sound = (200..300).contains(&known[index].status) && known[index].length > 0;
            kind.iter_mut()
                .for_each(|request| request.expect_length = sound.then_some(known[index].length));
        }
        refusals.into_iter().for_each(|note| self.warn(note));
        Ok(())
    }

    pub(super) fn turn(&mut self, contender: &mut Contender, turn: &Turn) -> Result<Seen> {
        let start = Instant::now();
        let seen = self.sides.turn(contender.id, turn)?;
        if seen.lap.replies == 0 && seen.lap.errors > 0 {
            let kinds: Vec<_> = self.sides.take(contender.id)?.errors.into_keys().collect();
            ensure!(
                kinds.is_empty(),
                "it answered no request in a turn ({})",
                kinds.join(", ")
            );
        }
        contender.stalled |= seen.lap.errors > 0
            && contender.spent.is_some()
            && start.elapsed().as_secs_f64() > seen.lap.seconds + 1.0;
        Ok(seen)
    }

    fn score(&mut self, terms: &Terms<'_>, contender: &mut Contender) -> Result<()> {
        let left = terms
            .whole
            .duration
            .unwrap_or_default()
            .saturating_sub(Duration::from_secs_f64(contender.seconds));
        // What would be left over is too short to be a turn of its own.
        let length = if left < contender.short_turn.mul_f64(1.5) {
            left
        } else {
            contender.short_turn
        };
        let turn = if terms.interleaved {
            Turn {
                seed: self.random.random(),
                ..terms.lasting(length)
            }
        } else {
            terms.whole.clone()
        };
        let seen = self.turn(contender, &turn)?;
        contender.add(seen);
        Ok(())
    }
}

/// Files of one generated set have one size, so one of them speaks for all.
fn same_set(a: &str, b: &str) -> bool {
    let set = |path: &str| {
        path.strip_prefix("/files/")?
            .split_once('/')
            .filter(|(_, index)| index.parse::<u64>().is_ok())
            .map(|(set, _)| set.to_owned())
    };
    set(a).is_some() && set(a) == set(b)
}

impl Contender {
    pub fn add(&mut self, seen: Seen) {
        self.seconds += seen.lap.seconds;
        self.syn_retransmits = self
            .syn_retransmits
            .zip(seen.syn_retransmits)
            .map(|(sum, count)| sum + count);
        self.spent = Some(match self.spent.take() {
            Some(earlier) => earlier.and(seen.spent),
            None => seen.spent,
        });
    }

    pub fn record(&self, terms: &Terms<'_>, measurement: crate::load::Measurement) -> Round {
        Round {
            round: terms.number,
            measurement,
            server: self.spent.clone().unwrap_or_default(),
            syn_retransmits: self.syn_retransmits,
            unscored_requests: 0,
            load_elasticity: None,
            slo: None,
            bytes_per_connection: self.memory,
        }
    }
}

/// The entry cannot run on this machine, through no fault of its own.
#[derive(Debug)]
struct Missing(String);

impl std::fmt::Display for Missing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Missing {}
