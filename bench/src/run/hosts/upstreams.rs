//! The third side of a run: the servers that the entries call. Each is started once, for all
//! entries and rounds.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use ioduel_load::{Flags, Request};
use ioduel_results::{Program, UpstreamCosts};

use super::link::Link;
use crate::run::error::{Error, Result};
use crate::scenario::{Point, UpstreamSpec};
use crate::worker::{Id, Launch, Limits, Readiness, Started, orders, quoted};

/// The upstreams that have been started, and the worker that runs them.
pub struct Upstreams {
    /// The upstreams' own worker; `None` where the server's worker runs them.
    link: Option<Link>,
    /// The address at which the server's host reaches the upstreams.
    ip: IpAddr,
    running: Vec<Running>,
}

/// One upstream that has been started.
struct Running {
    id: Id,
    name: String,
    address: SocketAddr,
    speaks_http: bool,
    /// Whether the point that is being measured calls this upstream.
    is_used: bool,
}

impl Upstreams {
    pub fn new(elsewhere: Option<(Link, IpAddr)>) -> Self {
        let (link, ip) = elsewhere.unzip();
        Self {
            link,
            ip: ip.unwrap_or(Ipv4Addr::LOCALHOST.into()),
            running: Vec::new(),
        }
    }

    /// The names and addresses that the entries are given.
    pub fn addresses(&self) -> Vec<(String, SocketAddr)> {
        let address = |running: &Running| (running.name.clone(), running.address);
        self.used().map(address).collect()
    }

    fn used(&self) -> impl Iterator<Item = &Running> {
        self.running.iter().filter(|running| running.is_used)
    }

    /// Starts those that `point` needs and that do not run yet, on `cpus`. Here and below, `server`
    /// is the server's worker.
    pub fn start(&mut self, server: &Link, cpus: &[usize], point: &Point) -> Result<()> {
        for upstream in &point.upstreams {
            if self
                .running
                .iter()
                .all(|running| running.name != upstream.name)
            {
                let started = self.start_one(server, cpus, upstream);
                self.running
                    .push(started.map_err(|error| ending(&upstream.name, error))?);
            }
        }
        for running in &mut self.running {
            running.is_used =
                (point.upstreams.iter()).any(|upstream| upstream.name == running.name);
        }
        Ok(())
    }

    fn start_one(&self, server: &Link, cpus: &[usize], upstream: &UpstreamSpec) -> Result<Running> {
        // Upstreams' ids count down from the top, so that they never meet the entries', which count
        // up from 0.
        let id = Id::MAX - self.running.len();
        let launch = Launch {
            program: Program::External {
                command: upstream.command.clone(),
            },
            workers: cpus.len(),
            tax_steps: 0,
            limits: Limits::default(),
            cpus: cpus.to_vec(),
            reached_at: self.ip,
            upstreams: Vec::new(),
            readiness: Readiness {
                request: (upstream.speaks_http).then(|| Request::new(&Flags::default(), "/", None)),
                tls: None,
                needs_success: false,
                timeout: Duration::from_secs(5),
            },
            data: None,
            mirror_work: None,
            pid: None,
            vet: false,
        };
        match self.link(server).call(orders::Start(id, Box::new(launch))) {
            Ok(Started::Unavailable(why)) | Err(Error::Failed(why)) => {
                let output = quoted(&self.link(server).call(orders::Stop(id))?.output);
                Err(Error::Failed(format!("{why}{output}")))
            }
            Err(ending) => Err(ending),
            Ok(Started::Ready(ready)) => Ok(Running {
                id,
                name: upstream.name.clone(),
                address: SocketAddr::new(self.ip, ready.address.port()),
                speaks_http: upstream.speaks_http,
                is_used: true,
            }),
        }
    }

    /// What they have spent since this was last asked; `None` if the point has none.
    pub fn costs(&self, server: &Link) -> Result<Option<UpstreamCosts>> {
        let spent = |running: &Running| {
            let costs = self.link(server).call(orders::Spent(running.id));
            let costs = costs.map_err(|error| ending(&running.name, error))?;
            Ok(UpstreamCosts {
                cpu_seconds: costs.cpu_seconds,
                busiest_thread_seconds: costs.busiest_thread(),
            })
        };
        let each: Vec<_> = self.used().map(spent).collect::<Result<_>>()?;
        Ok(each.into_iter().reduce(UpstreamCosts::beside))
    }

    /// Ends the run if an upstream has exited, or no longer answers what the routes ask of it. Call
    /// it when an entry has had errors, which would otherwise be laid to that entry.
    pub fn check(&self, server: &Link, point: &Point) -> Result<()> {
        self.costs(server)?;
        let mut mix = point.spec.mix.iter();
        let proxied = mix.find_map(|request| {
            let path = request.path.strip_prefix("/proxy")?.to_owned();
            Some(Request {
                path,
                ..request.clone()
            })
        });
        let request = proxied.unwrap_or_else(|| Request::new(&Flags::default(), "/", None));
        for running in self.used().filter(|running| running.speaks_http) {
            let fetch = orders::Fetch(
                running.address,
                None,
                request.clone(),
                1,
                point.spec.timeout,
            );
            let silent = |why| {
                format!(
                    "it gives no answer to {} {}: {why}",
                    request.method, request.path
                )
            };
            server
                .call(fetch)
                .map_err(|error| ending(&running.name, error.reword(silent)))?;
        }
        Ok(())
    }

    fn link<'a>(&'a self, server: &'a Link) -> &'a Link {
        self.link.as_ref().unwrap_or(server)
    }
}

/// Makes an upstream's failure end the run: it is no entry's fault, and no entry could be measured
/// after it.
fn ending(name: &str, error: Error) -> Error {
    match error {
        Error::Failed(why) => Error::Lost(format!("the upstream `{name}` failed: {why}")),
        other => other,
    }
}
