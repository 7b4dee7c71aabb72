//! Brings an entry to where it can be scored: started, its replies checked, connected and warm.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use ioduel_load::{Request, Spec};
use ioduel_results::{Memory, Reply};
use rand::RngExt;

use super::contender::{Contender, SHORT_TURN, Terms};
use super::fit;
use super::runner::Runner;
use crate::worker::{Launch, Order, Started};

const WARMUP: Duration = Duration::from_millis(100);

impl Runner {
    pub(super) fn start(&mut self, terms: &Terms<'_>, contender: &mut Contender) -> Result<()> {
        let (point, id, placement) = (terms.point, contender.id, &self.sides.placement);
        let cell = &mut self.results.cells[id];
        let by_process = cell
            .traits
            .as_ref()
            .is_some_and(|traits| traits.process_per_connection);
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

/// The entry cannot run on this machine, through no fault of its own.
#[derive(Debug)]
pub struct Missing(pub String);

impl std::fmt::Display for Missing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Missing {}
