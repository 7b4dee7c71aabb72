//! Which CPUs each side gets.

use ioduel_sys::cpus::CpuList;

use super::cores;
use crate::scenario::{Experiment, Point};
use crate::system::Host;
use ioduel_sys::units::Usage;

/// The CPUs of the server, of each load host and of the upstreams.
pub struct Placement {
    pub server: CpuList,
    /// The CPUs for the load, on each load host.
    pub loads: Vec<CpuList>,
    /// The CPUs for the upstreams; empty if no point has one.
    pub upstream: CpuList,
    /// The upstreams run on a core of the load's.
    pub upstream_shares_load: bool,
    /// Some load runs on a server's core.
    pub shared: bool,
    /// The load has other CPUs than the server, but some are threads of the same core.
    pub shares_hyperthreads: bool,
    /// Whether the server's CPUs are equal cores of one NUMA node.
    pub even: bool,
    /// The user chose the server's CPUs, so every point gets them all.
    fixed: bool,
}

impl Placement {
    /// Unless told otherwise: a core for each worker, up to half of them, and up to twice as
    /// many for the load.
    pub fn new(
        experiment: &Experiment,
        server_host: &Host,
        load_hosts: &[Host],
        upstream_host: &Host,
    ) -> Result<Self, Usage> {
        let beside = |host: &Host| host.kernel == server_host.kernel;
        let workers = experiment
            .points
            .iter()
            .filter_map(|point| point.settings.workers)
            .map(|count| count.0 as usize)
            .max()
            .unwrap_or(1);
        let (given_server, given_load) = (
            &experiment.settings.server_cpus,
            &experiment.settings.load_cpus,
        );
        let given_upstream = experiment.settings.upstream_cpus.as_ref();
        let given_upstream = given_upstream
            .map(|list| parse("--upstream-cpus", list, upstream_host))
            .transpose()?;
        let reserved = |host: &Host| match &given_upstream {
            Some(cpus) if host.kernel == upstream_host.kernel => cpus.0.clone(),
            _ => Vec::new(),
        };
        let server = match given_server {
            Some(list) => parse("--server-cpus", list, server_host)?,
            None => {
                let taken = given_load
                    .iter()
                    .zip(load_hosts.iter().find(|host| beside(host)));
                let taken = taken
                    .map(|(list, host)| parse("--load-cpus", list, host))
                    .next()
                    .transpose()?;
                let taken = taken.map_or(Vec::new(), |cpus| cpus.0);
                let (halve, taken) = (taken.is_empty(), [taken, reserved(server_host)].concat());
                let free = cores::free(&server_host.cores, &taken);
                // A question about several cores can be answered on as few, if the load needs little.
                let mut needs = experiment.points.iter().filter_map(Point::needed_cores);
                let must_share = needs
                    .any(|needed| (free.len() / 2 + 1..=free.len()).contains(&needed))
                    && experiment.points.iter().all(Point::has_heavy_requests);
                let room = if halve && !must_share && load_hosts.iter().any(beside) {
                    free.len() / 2
                } else {
                    free.len()
                };
                let count = workers.min(room).max(1);
                cores::pick(&server_host.cores, &taken, count, count)
            }
        };
        let load = |host: &Host| match given_load {
            Some(list) => parse("--load-cpus", list, host),
            None => {
                let servers = if beside(host) { &server.0[..] } else { &[] };
                Ok(companion(host, servers, &reserved(host), server.0.len()))
            }
        };
        let loads = load_hosts.iter().map(load).collect::<Result<Vec<_>, _>>()?;
        let shared = load_hosts
            .iter()
            .zip(&loads)
            .any(|(host, cpus)| beside(host) && cpus.0.iter().any(|cpu| server.0.contains(cpu)));
        let servers = if beside(upstream_host) {
            &server.0[..]
        } else {
            &[]
        };
        let neighbours = load_hosts.iter().zip(&loads);
        let neighbours = neighbours.filter(|(host, _)| host.kernel == upstream_host.kernel);
        let load_cpus: Vec<_> = neighbours.flat_map(|(_, cpus)| cpus.0.clone()).collect();
        let mut loads_beside = load_hosts
            .iter()
            .zip(&loads)
            .filter(|(host, _)| beside(host));
        let shares_hyperthreads = !shared
            && loads_beside.any(|(_, cpus)| cores::share_a_core(&server_host.cores, &server, cpus));
        let is_given = given_upstream.is_some();
        let upstream = match given_upstream {
            _ if experiment
                .points
                .iter()
                .all(|point| point.upstreams.is_empty()) =>
            {
                CpuList(Vec::new())
            }
            Some(cpus) => cpus,
            None => companion(upstream_host, servers, &load_cpus, server.0.len()),
        };
        // Where the load has no core of its own either, the run says so and goes on.
        if upstream.0.iter().any(|cpu| servers.contains(cpu)) && (is_given || !shared) {
            return Err(Usage(format!(
                "the upstream would run on the server's CPUs ({server}); give other --upstream-cpus, fewer --server-cpus, or an --upstream-host"
            )));
        }
        Ok(Self {
            upstream_shares_load: upstream.0.iter().any(|cpu| load_cpus.contains(cpu)),
            upstream,
            even: cores::describe(&server_host.cores, &server).1,
            server,
            loads,
            shared,
            shares_hyperthreads,
            fixed: given_server.is_some(),
        })
    }

    /// Whether a server of the point may run on a core of the load's.
    pub fn shares_cores(&self, point: &Point) -> bool {
        self.shared || point.has_running_services()
    }

    pub fn workers(&self, point: &Point) -> usize {
        point
            .settings
            .workers
            .map_or(if self.fixed { self.server.0.len() } else { 1 }, |count| {
                count.0 as usize
            })
    }

    pub fn server_cpus(&self, point: &Point) -> Vec<usize> {
        let count = if self.fixed {
            usize::MAX
        } else {
            self.workers(point)
        };
        self.server.0.iter().copied().take(count).collect()
    }

    /// The number of generator threads on each load host.
    pub fn load_threads(&self, point: &Point) -> usize {
        let cpus = self
            .loads
            .iter()
            .map(|cpus| cpus.0.len())
            .min()
            .unwrap_or(1);
        point
            .settings
            .load
            .threads
            .map_or(cpus, |count| count.0 as usize)
    }
}

/// Up to two cores for each of the server's `count`. They are none of `servers`, and none of
/// `others` either if any core is left.
fn companion(host: &Host, servers: &[usize], others: &[usize], count: usize) -> CpuList {
    let both = [servers, others].concat();
    let apart = cores::pick(&host.cores, &both, count, 2 * count);
    if apart.0.iter().any(|cpu| both.contains(cpu)) {
        cores::pick(&host.cores, servers, count, 2 * count)
    } else {
        apart
    }
}

fn parse(flag: &str, list: &str, host: &Host) -> Result<CpuList, Usage> {
    let cpus: CpuList = list
        .parse()
        .map_err(|error| Usage(format!("{flag}: {error}")))?;
    let mut allowed = CpuList(
        host.cores
            .iter()
            .flat_map(|core| core.cpus.clone())
            .collect(),
    );
    allowed.0.sort_unstable();
    if cpus.is_within(&allowed) {
        Ok(cpus)
    } else {
        let noun = if allowed.0.len() == 1 { "CPU" } else { "CPUs" };
        Err(Usage(format!(
            "{flag} {cpus} names a CPU that cannot be used; this run may use only {noun} {allowed} (they count from 0)"
        )))
    }
}
