//! The third side of a run: the servers that the entries call. Each is started once, for all
//! entries and rounds.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use ioduel_load::{Flags, Request};
use ioduel_results::{Program, UpstreamCosts};

use super::error::{Error, Result};
use super::link::Link;
use super::sides::Sides;
use crate::scenario::{Backend, Point};
use crate::worker::{Id, Launch, Readiness, Started, orders};

pub struct Upstreams {
    /// `None` where the server's worker runs them.
    link: Option<Link>,
    /// As the server's host reaches them.
    ip: IpAddr,
    running: Vec<Running>,
}

struct Running {
    id: Id,
    name: String,
    address: SocketAddr,
    /// By the point that is being measured.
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
}

impl Sides {
    /// Starts those that `point` needs and that do not run yet.
    pub fn start_upstreams(&mut self, point: &Point) -> Result<()> {
        for backend in &point.backends {
            let mut running = self.upstreams.running.iter();
            if running.all(|running| running.name != backend.name) {
                let started = self.start_upstream(backend);
                let running = started.map_err(|error| ending(&backend.name, error))?;
                self.upstreams.running.push(running);
            }
        }
        for running in &mut self.upstreams.running {
            running.is_used = (point.backends.iter()).any(|backend| backend.name == running.name);
        }
        Ok(())
    }

    fn start_upstream(&self, backend: &Backend) -> Result<Running> {
        // Entries count up from 0.
        let id = Id::MAX - self.upstreams.running.len();
        let cpus = self.placement.upstream.0.clone();
        let launch = Launch {
            program: Program::External {
                command: backend.command.clone(),
            },
            workers: cpus.len(),
            tax_steps: 0,
            upload_bytes: 0,
            log_bytes: None,
            cpus,
            reached_at: self.upstreams.ip,
            upstreams: Vec::new(),
            readiness: Readiness {
                request: (backend.speaks_http).then(|| Request::new(&Flags::default(), "/", None)),
                tls: None,
                needs_success: false,
                timeout: Duration::from_secs(5),
            },
            vet: false,
        };
        match self.upstream_link().call(orders::Start(id, launch))? {
            Started::Unavailable(reason) => Err(Error::Failed(reason)),
            Started::Ready { port, .. } => Ok(Running {
                id,
                name: backend.name.clone(),
                address: SocketAddr::new(self.upstreams.ip, port),
                is_used: true,
            }),
        }
    }

    /// What they have spent since this was last asked; `None` if the point has none.
    pub fn upstream_costs(&self) -> Result<Option<UpstreamCosts>> {
        let spent = |running: &Running| {
            let costs = self.upstream_link().call(orders::Spent(running.id));
            let costs = costs.map_err(|error| ending(&running.name, error))?;
            Ok(UpstreamCosts {
                cpu_seconds: costs.cpu_seconds,
                busiest_thread_seconds: costs.busiest_thread(),
            })
        };
        let each: Vec<_> = self.upstreams.used().map(spent).collect::<Result<_>>()?;
        Ok(each.into_iter().reduce(UpstreamCosts::beside))
    }

    fn upstream_link(&self) -> &Link {
        self.upstreams.link.as_ref().unwrap_or(&self.server)
    }
}

/// An upstream's failure is no entry's, and no entry could be measured after it.
fn ending(name: &str, error: Error) -> Error {
    match error {
        Error::Failed(why) => Error::Lost(format!("the upstream `{name}` failed: {why}")),
        other => other,
    }
}
