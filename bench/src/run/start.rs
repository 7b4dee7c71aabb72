//! Brings an entry to where it can be scored: started, its replies checked, connected and warm.

use std::net::SocketAddr;

use ioduel_load::{Request, Spec};
use ioduel_results::Reply;
use rand::RngExt;

use super::contender::{Contender, Terms};
use super::error::{Error, Result};
use super::fit;
use super::runner::Runner;
use crate::worker::{Launch, Started, orders};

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
            tax_steps: self.tax_steps,
            cpus: placement.server_cpus(point),
            reached_at: self.sides.addresses[0],
        };
        let port = match self.sides.server.call(orders::Start(id, launch))? {
            Started::Unavailable(reason) => return Err(Error::Unavailable(reason)),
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
                .then(|| self.sides.server.call(orders::Weigh(id)))
                .transpose()
        };
        let before = weigh()?;
        self.sides.each_load(|_| orders::Connect(id))?;
        contender.memory = weigh()?
            .zip(before)
            .map(|(after, before)| after.growth_each(before, spec.idle + spec.connections));
        contender.unscored += if spec.use_idle { spec.idle as u64 } else { 0 };

        self.warm_up(terms, contender)?;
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
                let fetch =
                    || self.sides.loads[0].call(orders::Fetch(address, kind[0].clone(), timeout));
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
