//! The server side and the load side, each behind its workers. Several load hosts act as one.

use std::cell::OnceCell;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::ensure;
use ioduel_load::{Engine, Spec, Totals, Turn};
use ioduel_results::{Cores, Costs, Environment, Facts, Measurements, Tally, UpstreamCosts};
use ioduel_sys::cpus::CpuList;
use ioduel_sys::units::Usage;
use ioduel_tls::{Offer, Trust};

use super::cores;
use super::endpoint::Endpoint;
use super::launcher::Hosts;
use super::link::Link;
use super::placement::Placement;
use super::upstreams::Upstreams;
use crate::run::error::{Error, Result};
use crate::scenario::{Experiment, Point};
use crate::system::Host;
use crate::worker::orders::{self, LoadReport, Order};
use crate::worker::{Id, Stopped};

/// The workers of a run, and the CPUs and addresses that each side has.
pub struct Sides {
    pub server: Link,
    pub loads: Vec<Link>,
    /// The server's address, as each load host knows it.
    pub addresses: Vec<IpAddr>,
    pub upstreams: Upstreams,
    pub placement: Placement,
    pub server_descriptors: u64,
    /// The lowest limit among the load hosts.
    pub load_descriptors: u64,
    /// The engine for every generator whose point names none.
    engine: Engine,
    /// The servers' certificate, or why there can be none. It is made when first needed.
    certificate: OnceCell<std::result::Result<String, String>>,
}

/// A turn as both sides saw it.
pub struct TurnReport {
    pub totals: Totals,
    pub costs: Costs,
    pub upstream: Option<UpstreamCosts>,
    pub load_cores: Option<Cores>,
    pub syn_retransmits: Option<u64>,
}

impl Sides {
    pub fn launch(hosts: &Hosts, experiment: &Experiment) -> anyhow::Result<(Self, Environment)> {
        let (server, loads, name) = hosts.launch()?;
        let server_host: Host = server.call(orders::DescribeHost)?;
        let load_hosts = loads
            .iter()
            .map(|link| link.call(orders::DescribeHost))
            .collect::<Result<Vec<Host>>>()?;
        let addresses = loads
            .iter()
            .map(|link| resolve(link, &name, "--server-address"))
            .collect::<Result<Vec<IpAddr>>>()?;
        let few = experiment
            .points
            .iter()
            .find(|point| point.spec.connections < loads.len());
        ensure!(
            few.is_none(),
            Usage(format!(
                "{} load hosts need at least as many --connections",
                loads.len()
            ))
        );
        let is_split_evenly = |Point { spec, .. }: &Point| {
            spec.hot_connections == 0
                || spec
                    .hot_connections
                    .min(spec.connections - spec.hot_connections)
                    >= loads.len()
        };
        ensure!(
            experiment.points.iter().all(is_split_evenly),
            Usage(format!(
                "{} load hosts need at least as many --hot-connections, and as many others",
                loads.len()
            ))
        );
        let elsewhere = hosts.launch_upstream()?;
        let upstream_host = elsewhere
            .as_ref()
            .map(|(link, _)| link.call(orders::DescribeHost))
            .transpose()?;
        let placement = Placement::new(
            experiment,
            &server_host,
            &load_hosts,
            upstream_host.as_ref().unwrap_or(&server_host),
        )?;
        let describe = |link: &Link, host: &Host, cpus: &CpuList| -> Result<Facts> {
            let (nodes, equal) = cores::describe(&host.cores, cpus);
            let own = [
                ("host", link.name.clone()),
                ("used_cpus", cpus.to_string()),
                ("used_nodes", nodes.to_string()),
                ("used_cores_equal", equal.to_string()),
                (
                    "worker_round_trip_us",
                    link.round_trip()?.as_micros().to_string(),
                ),
            ];
            Ok(host
                .facts
                .clone()
                .into_iter()
                .chain(own.map(|(key, value)| (key.to_owned(), Some(value))))
                .collect())
        };
        let described = loads
            .iter()
            .zip(&load_hosts)
            .zip(&placement.loads)
            .map(|((link, host), cpus)| describe(link, host, cpus));
        let mut environment = Environment {
            facts: describe(&server, &server_host, &placement.server)?,
            load_hosts: described.collect::<Result<_>>()?,
        };
        let port: u16 = server.call(orders::Listen(addresses[0]))?;
        for ((link, &ip), facts) in loads
            .iter()
            .zip(&addresses)
            .zip(&mut environment.load_hosts)
        {
            let micros = round_trip(link, SocketAddr::new(ip, port), "server")?;
            facts.insert("server_round_trip_us".to_owned(), Some(micros));
        }
        let network = if load_hosts
            .iter()
            .all(|host| host.network == server_host.network)
        {
            "loopback"
        } else {
            "between hosts"
        };
        environment
            .facts
            .insert("network".to_owned(), Some(network.to_owned()));
        let mut facts = Vec::new();
        let elsewhere = match elsewhere {
            None => None,
            Some((link, name)) => {
                let ip = resolve(&server, &name, "--upstream-address")?;
                let address = SocketAddr::new(ip, link.call(orders::Listen(ip))?);
                facts.push((
                    "upstream_round_trip_us",
                    round_trip(&server, address, "upstream")?,
                ));
                facts.push(("upstream_host", link.name.clone()));
                Some((link, ip))
            }
        };
        if !placement.upstream.0.is_empty() {
            facts.push(("upstream_cpus", placement.upstream.to_string()));
        }
        let facts = facts
            .into_iter()
            .map(|(key, value)| (key.to_owned(), Some(value)));
        environment.facts.extend(facts);
        let engine = choose_engine(experiment, &placement, &loads)?;
        let load_descriptors = load_hosts
            .iter()
            .map(|host| host.descriptors)
            .min()
            .unwrap_or(0);
        Ok((
            Self {
                server,
                loads,
                addresses,
                upstreams: Upstreams::new(elsewhere),
                placement,
                server_descriptors: server_host.descriptors,
                load_descriptors,
                engine,
                certificate: OnceCell::new(),
            },
            environment,
        ))
    }

    /// Has the files that are to be served found or made, and notes what is unfair in the server's host.
    pub fn prepare(
        &self,
        experiment: &Experiment,
        measurements: &mut Measurements,
    ) -> anyhow::Result<()> {
        if !self.placement.even {
            measurements.note(format!("The server's CPUs ({}) are not equal cores of one node, so some workers are slower than others. Choose others with --server-cpus, or run fewer workers.", self.placement.server));
        }
        if self.placement.shares_hyperthreads {
            measurements.note("The server and the load generator run on two hyperthreads of one core, so each slows the other. Use a machine with two physical cores.");
        }
        let sets = experiment.settings.files.clone().unwrap_or_default();
        let evicts = sets.iter().any(|set| set.evict);
        let remedy = if sets.is_empty() {
            "Give a --root"
        } else {
            "Set TMPDIR to a folder"
        };
        let system = match self
            .server
            .call(orders::Prepare(experiment.settings.root.clone(), sets))
        {
            Ok(Some(system)) => system,
            Ok(None) => return Ok(()),
            Err(Error::Failed(why)) => return Err(Usage(why).into()),
            Err(ending) => return Err(ending.into()),
        };
        let name = system.name.as_deref().unwrap_or("a file system");
        if system.tries_reads == Some(false) {
            measurements.note(format!("The files are on {name}, where io_uring hands every read to a kernel thread, even a cached one. That costs the models that read through a ring. {remedy} on ext4, XFS or Btrfs."));
        }
        if evicts && system.is_in_memory() {
            measurements.note(format!("The files are on {name}, so none could be evicted and no read was slow. {remedy} on a disk."));
        }
        let facts = &mut measurements.environment.facts;
        facts.insert("file_system".to_owned(), system.name);
        facts.insert(
            "file_system_nowait".to_owned(),
            system.tries_reads.map(|tries| tries.to_string()),
        );
        Ok(())
    }

    /// What the load asks of its handshakes; `None` if the point has no TLS.
    pub fn offer(&self, point: &Point) -> Result<Option<Offer>> {
        if !point.uses_tls() {
            return Ok(None);
        }
        let made = match self.certificate.get() {
            Some(made) => made.clone(),
            None => match self
                .server
                .call(orders::MakeCertificate(self.addresses.clone()))
            {
                Err(Error::Failed(why)) => Err(why),
                made => Ok(made?),
            },
        };
        let certificate = self.certificate.get_or_init(|| made).clone();
        Ok(Some(Offer {
            name: "localhost".to_owned(),
            trust: Trust::Only(certificate.map_err(Error::Unavailable)?),
            resume: point.settings.load.tls_resume == Some(true),
            one_cipher: true,
        }))
    }

    /// Sends every load host its order before it waits for any, so that they start together.
    pub fn each_load<O: Order>(&self, order: impl Fn(usize) -> O) -> Result<Vec<O::Reply>> {
        let sent = self.loads.iter().enumerate();
        let sent = sent.map(|(index, link)| link.send(order(index)));
        let mut replies = Vec::new();
        for awaited in sent.collect::<Result<Vec<_>>>()? {
            // After one host's failure, the others' replies are still to be read.
            match awaited.receive() {
                reply @ (Ok(_) | Err(Error::Failed(_))) => replies.push(reply),
                Err(error) => return Err(error),
            }
        }
        replies.into_iter().collect()
    }

    /// Host `index`'s part of `total`.
    fn share(&self, total: u64, index: usize) -> u64 {
        let hosts = self.loads.len() as u64;
        total / hosts + u64::from((index as u64) < total % hosts)
    }

    /// The address at which load host `index` reaches a server.
    pub fn address(&self, endpoint: &Endpoint, index: usize) -> SocketAddr {
        SocketAddr::new(endpoint.ip.unwrap_or(self.addresses[index]), endpoint.port)
    }

    pub fn open(
        &self,
        id: Id,
        endpoint: &Endpoint,
        point: &Point,
        spec: &Spec,
    ) -> Result<Vec<Engine>> {
        let has_company = self.placement.shares_cores(point)
            || self.placement.upstream_shares_load && !point.upstreams.is_empty();
        self.each_load(|index| {
            let connections = self.share(spec.connections as u64, index) as usize;
            let spec = Spec {
                address: self.address(endpoint, index),
                tls: endpoint.tls.clone(),
                connections,
                hot_connections: self.share(spec.hot_connections as u64, index) as usize,
                idle: self.share(spec.idle as u64, index) as usize,
                subscribers: self.share(spec.subscribers as u64, index) as usize,
                slow_subscribers: self.share(spec.slow_subscribers as u64, index) as usize,
                threads: spec.threads.min(connections),
                engine: spec.engine.or(Some(self.engine)),
                cpus: self.placement.loads[index].0.clone(),
                spin: !has_company && spec.threads <= self.placement.loads[index].0.len(),
                ..spec.clone()
            };
            orders::Open(id, spec)
        })
    }

    /// Starts the upstreams that `point` needs and that do not run yet.
    pub fn start_upstreams(&mut self, point: &Point) -> Result<()> {
        self.upstreams
            .start(&self.server, &self.placement.upstream.0, point)
    }

    /// Fails if an upstream of `point` has exited or hangs.
    pub fn check_upstreams(&self, point: &Point) -> Result<()> {
        self.upstreams.check(&self.server, point)
    }

    /// Has every load host send its share of a turn.
    fn send(&self, id: Id, turn: &Turn) -> Result<Vec<LoadReport>> {
        let hosts = self.loads.len() as f64;
        self.each_load(|index| {
            let part = Turn {
                requests: turn.requests.map(|total| self.share(total, index)),
                rate: turn.rate.map(|rate| rate / hosts),
                seed: turn.seed.wrapping_add((index as u64) << 32),
                phase: index as f64 / hosts,
                ..turn.clone()
            };
            orders::RunTurn(id, part)
        })
    }

    /// A turn for which nobody's costs are counted.
    pub fn lead_in(&self, id: Id, turn: &Turn) -> Result<Totals> {
        self.server.call(orders::Resume(id))?;
        Ok(totals(&self.send(id, turn)?))
    }

    pub fn turn(&self, id: Id, turn: &Turn) -> Result<TurnReport> {
        self.upstreams.costs(&self.server)?;
        self.server.call(orders::Begin(id))?;
        let parts = self.send(id, turn)?;
        let costs = self.server.call(orders::End(id))?;
        Ok(TurnReport {
            totals: totals(&parts),
            costs,
            upstream: self.upstreams.costs(&self.server)?,
            syn_retransmits: parts.iter().map(|part| part.syn_retransmits).sum(),
            load_cores: Cores::sum(parts.iter().map(|part| part.cores)),
        })
    }

    /// Everything in one of the load's tallies since it was last taken, with the hosts' histograms merged.
    pub fn take(&self, id: Id, tally: usize) -> Result<Tally> {
        let mut merged = Tally::default();
        self.each_load(|_| orders::Take(id, tally))?
            .iter()
            .for_each(|tally| merged.merge(tally));
        Ok(merged)
    }

    /// Stops an entry's server, and closes its load's connections.
    pub fn stop(&self, id: Id) -> Result<Stopped> {
        let stopped = self.server.call(orders::Stop(id))?;
        self.each_load(|_| orders::Close(id))?;
        Ok(stopped)
    }
}

fn totals(parts: &[LoadReport]) -> Totals {
    parts
        .iter()
        .map(|part| part.totals)
        .fold(Totals::default(), Totals::beside)
}

fn resolve(from: &Link, name: &str, flag: &str) -> Result<IpAddr> {
    let found = from.call(orders::Resolve(name.to_owned()));
    found.map_err(|error| error.reword(|why| format!("{why}; give {flag}")))
}

/// The time of a TCP handshake with the `side` at `address`, in microseconds, as text.
fn round_trip(from: &Link, address: SocketAddr, side: &str) -> Result<String> {
    let time: Duration = from.call(orders::RoundTrip(address)).map_err(|error| {
        error.reword(|why| format!("{} cannot reach the {side} at {address}; give --{side}-address, or let TCP through to any port: {why}", from.name))
    })?;
    Ok(format!("{:.1}", time.as_secs_f64() * 1e6))
}

/// Chooses one engine for all hosts, entries and rounds. Falling back to epoll later, when locked
/// memory ran short, would favour some entries.
fn choose_engine(experiment: &Experiment, placement: &Placement, loads: &[Link]) -> Result<Engine> {
    let (mut rings, mut connections) = (0, 0);
    for point in &experiment.points {
        let threads = placement.load_threads(point);
        rings = rings.max(point.servers() as usize * threads);
        connections = connections.max(point.spec.connections / threads);
    }
    for link in loads {
        if link.call(orders::ChooseEngine(rings, connections))? == Engine::Epoll {
            return Ok(Engine::Epoll);
        }
    }
    Ok(Engine::Uring)
}
