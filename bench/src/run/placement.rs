//! Which CPUs each side gets.

use ioduel_sys::cpus::CpuList;

use crate::scenario::{Plan, Point};
use crate::system::Host;
use ioduel_sys::units::Usage;

pub struct Placement {
    pub server: CpuList,
    /// For each load host.
    pub loads: Vec<CpuList>,
    /// Some load runs on a server's core.
    pub shared: bool,
    /// The user chose the server's CPUs, so every point gets them all.
    fixed: bool,
}

impl Placement {
    /// Unless told otherwise: one hardware thread of each core that is used, the server's from the
    /// last core down, as the first takes most interrupts.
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
                let free = free_cores(server_host, taken.as_ref());
                let room = if taken.is_none() && load_hosts.iter().any(beside) {
                    free.len() / 2
                } else {
                    free.len()
                };
                CpuList(free[free.len() - workers.min(room).max(1)..].to_vec())
            }
        };
        let load = |host: &Host| match given_load {
            Some(list) => parse("--load-cpus", list, host),
            None => {
                let free = free_cores(host, beside(host).then_some(&server));
                Ok(CpuList(
                    free.iter()
                        .rev()
                        .take(2 * server.0.len())
                        .rev()
                        .copied()
                        .collect(),
                ))
            }
        };
        let loads = load_hosts.iter().map(load).collect::<Result<Vec<_>, _>>()?;
        let shared = load_hosts
            .iter()
            .zip(&loads)
            .any(|(host, cpus)| beside(host) && cpus.0.iter().any(|cpu| server.0.contains(cpu)));
        Ok(Self {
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

/// The first CPU of each core that `taken` leaves alone; failing that, any CPU that it leaves; failing that, any.
fn free_cores(host: &Host, taken: Option<&CpuList>) -> Vec<usize> {
    let is_taken = |cpu: &usize| taken.is_some_and(|taken| taken.0.contains(cpu));
    let whole: Vec<_> = host
        .cores
        .iter()
        .filter(|core| !core.iter().any(is_taken))
        .map(|core| core[0])
        .collect();
    let siblings = host
        .cores
        .concat()
        .into_iter()
        .filter(|cpu| !is_taken(cpu))
        .collect();
    [whole, siblings, host.cores.concat()]
        .into_iter()
        .find(|cpus| !cpus.is_empty())
        .unwrap_or_default()
}

fn parse(flag: &str, list: &str, host: &Host) -> Result<CpuList, Usage> {
    let cpus: CpuList = list
        .parse()
        .map_err(|error| Usage(format!("{flag}: {error}")))?;
    let mut allowed = CpuList(host.cores.concat());
    allowed.0.sort_unstable();
    if cpus.is_within(&allowed) {
        Ok(cpus)
    } else {
        Err(Usage(format!(
            "{flag} {cpus} names a CPU that cannot be used; there are {allowed}"
        )))
    }
}
