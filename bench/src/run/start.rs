//! Brings an entry to where it can be scored: started, its replies checked, connected and warm.

use ioduel_load::Spec;
use ioduel_results::Program;
use rand::RngExt;

use super::contender::{Contender, Terms};
use super::error::{Error, Result};
use super::fit;
use super::runner::Runner;
use crate::scenario::Point;
use crate::worker::{Launch, Readiness, Started, orders};

/// For the logs of all entries together.
const LOG_BYTES: u64 = 1 << 30;

impl Runner {
    pub(super) fn start(&mut self, terms: &Terms<'_>, contender: &mut Contender) -> Result<()> {
        let (point, id) = (terms.point, contender.id);
        self.launch(point, contender)?;
        let mut spec = Spec {
            threads: self.sides.placement.load_threads(point),
            source_block: Some(self.random.random_range(1..255)),
            tls: self.sides.offer(point)?,
            ..point.spec.clone()
        };
        self.check_replies(point, &mut spec, contender)?;
        let engines = self.sides.open(id, contender.port, point, &spec)?;
        for (facts, engine) in self.results.environment.load_hosts.iter_mut().zip(engines) {
            facts.insert("load_engine".to_owned(), Some(engine.to_string()));
        }
        // The generator's own sockets exist by now, so the growth is the server's.
        let sides = &self.sides;
        let weigh = || {
            (spec.use_idle || spec.subscribers > 0)
                .then(|| sides.server.call(orders::Weigh(id)))
                .transpose()
        };
        let before = weigh()?;
        let negotiated = self.sides.each_load(|_| orders::Connect(id))?;
        let tls = &mut self.results.cells[id].tls;
        *tls = negotiated.into_iter().flatten().next().or(tls.take());
        contender.memory = weigh()?
            .zip(before)
            .map(|(after, before)| after.growth_each(before, spec.sockets()));
        contender.unscored += if spec.use_idle { spec.idle as u64 } else { 0 };

        self.warm_up(terms, contender)?;
        self.sides.take(id).map(drop)
    }

    /// Starts a fresh server, and waits until it answers.
    pub(super) fn launch(&mut self, point: &Point, contender: &mut Contender) -> Result<()> {
        let (cell, placement) = (&mut self.results.cells[contender.id], &self.sides.placement);
        if let (
            None,
            Program::Model {
                build: Some(build), ..
            },
            Some(name),
        ) = (&cell.traits, &cell.program, cell.program.model_name())
        {
            let order = orders::DescribeModel(build.clone(), name.to_owned());
            self.sides.server.call(order)?.describe(cell);
        }
        let by_process = cell
            .traits
            .as_ref()
            .is_some_and(|traits| traits.process_per_connection);
        let first_request = point.spec.mix.first().filter(|_| !point.spec.connect_only);
        let launch = Launch {
            program: cell.program.clone(),
            workers: if by_process {
                fit::processes(point)
            } else {
                placement.workers(point)
            },
            tax_steps: self.tax_steps,
            upload_bytes: point.upload_bytes(),
            log_bytes: point
                .record_length()
                .map(|_| LOG_BYTES / point.entries.len() as u64),
            cpus: placement.server_cpus(point),
            reached_at: self.sides.addresses[0],
            upstreams: self.sides.upstreams.addresses(),
            readiness: Readiness {
                request: point
                    .ready
                    .as_ref()
                    .or(first_request)
                    .filter(|_| cell.program.model_name().is_none())
                    .cloned(),
                tls: self.sides.offer(point)?,
                needs_success: point.ready.is_some(),
                timeout: point.spec.timeout,
            },
            vet: cell.rounds.is_empty(),
        };
        match self
            .sides
            .server
            .call(orders::Start(contender.id, launch))?
        {
            Started::Unavailable(reason) => return Err(Error::Unavailable(reason)),
            Started::Ready {
                port,
                settings,
                build,
                probes,
                costs_unknown,
            } => {
                (cell.settings, cell.build, contender.port) = (settings, build, port);
                contender.unscored += probes;
                if let Some(why) = costs_unknown {
                    let note = format!(
                        "{}'s CPU time and memory are unknown, and it is not kept to the server's CPUs: {why}.",
                        cell.model
                    );
                    cell.costs_unknown = Some(why);
                    self.warn(note);
                }
            }
        }
        Ok(())
    }
}
