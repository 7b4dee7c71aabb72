//! Which CPUs each side gets.

use ioduel_sys::cpus::CpuList;

use super::cores;
use crate::scenario::{Plan, Point};
use crate::system::Host;
use ioduel_sys::units::Usage;

pub struct Placement {
    pub server: CpuList,
    /// For each load host.
    pub loads: Vec<CpuList>,
    /// Some load runs on a server's core.
    pub shared: bool,
    /// The server's are equal cores of one node.
    pub even: bool,
    /// The user chose the server's CPUs, so every point gets them all.
    fixed: bool,
}

impl Placement {
    /// Unless told otherwise: a core for each worker, up to half of them, and up to twice as
    /// many for the load.
    pub fn new(plan: &Plan, server_host: &Host, load_hosts: &[Host]) -> Result<Self, Usage> {
        let beside = |host: &Host| host.kernel == server_host.kernel;
        let workers = plan
            .points
            .iter()
            .filter_map(|point| point.settings.workers)
            .map(|count| count.0 as usize)
            .max()
            .unwrap_or(1);
        let (given_server, given_load) = (&plan.settings.server_cpus, &plan.settings.load_cpus);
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
                let free = cores::free(&server_host.cores, &taken);
                let room = if taken.is_empty() && load_hosts.iter().any(beside) {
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
                let taken = if beside(host) { &server.0[..] } else { &[] };
                Ok(cores::pick(
                    &host.cores,
                    taken,
                    server.0.len(),
                    2 * server.0.len(),
                ))
            }
        };
        let loads = load_hosts.iter().map(load).collect::<Result<Vec<_>, _>>()?;
        let shared = load_hosts
            .iter()
            .zip(&loads)
            .any(|(host, cpus)| beside(host) && cpus.0.iter().any(|cpu| server.0.contains(cpu)));
        Ok(Self {
            even: cores::describe(&server_host.cores, &server).1,
            server,
            loads,
            shared,
            fixed: given_server.is_some(),
        })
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

    /// On each load host.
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
