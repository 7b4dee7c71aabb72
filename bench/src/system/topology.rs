//! A machine's physical cores: where each lies, and how fast it is.

use std::fs;

use ioduel_sys::cpus::CpuList;
use ioduel_sys::proc::read;
use serde::{Deserialize, Serialize};

/// A physical core.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Core {
    /// The core's hardware threads that this process may use.
    pub cpus: Vec<usize>,
    /// Its NUMA node.
    pub node: u64,
    /// Its socket. A virtual machine may show several in one node.
    pub package: u64,
    /// A rating with no unit, which only compares the core with others of the same machine.
    pub speed: f64,
}

/// Groups the `allowed` CPUs by physical core.
pub fn cores(allowed: &CpuList) -> Vec<Core> {
    let folder = |cpu: usize| format!("/sys/devices/system/cpu/cpu{cpu}");
    let number = |cpu, file| read(format!("{}/{file}", folder(cpu)))?.parse::<u64>().ok();
    let list = |path: &str| {
        read(path)
            .and_then(|list| list.parse::<CpuList>().ok())
            .map_or(Vec::new(), |list| list.0)
    };
    let node = |cpu| {
        let mut names = fs::read_dir(folder(cpu)).ok()?.flatten();
        names.find_map(|entry| {
            entry
                .file_name()
                .to_str()?
                .strip_prefix("node")?
                .parse()
                .ok()
        })
    };
    // Where the kernel does not rate the cores, it gives them all one capacity.
    let capacity = |&cpu: &usize| number(cpu, "cpu_capacity");
    let rated = allowed
        .0
        .windows(2)
        .any(|pair| capacity(&pair[0]) != capacity(&pair[1]));
    let rating = if rated {
        "cpu_capacity"
    } else {
        "cpufreq/cpuinfo_max_freq"
    };
    let intel_efficiency = list("/sys/devices/cpu_atom/cpus");

    let mut cores: Vec<Core> = Vec::new();
    for &cpu in &allowed.0 {
        let siblings = list(&format!("{}/topology/thread_siblings_list", folder(cpu)));
        match cores
            .iter_mut()
            .find(|core| siblings.contains(&core.cpus[0]))
        {
            Some(core) => core.cpus.push(cpu),
            None => cores.push(Core {
                cpus: vec![cpu],
                node: node(cpu).unwrap_or(0),
                package: number(cpu, "topology/physical_package_id").unwrap_or(0),
                speed: number(cpu, rating).unwrap_or(1) as f64
                    * if intel_efficiency.contains(&cpu) {
                        0.5
                    } else {
                        1.0
                    },
            }),
        }
    }
    cores
}
