//! What a machine is, for the record and for planning a run.

use anyhow::Result;
use ioduel_results::Facts;
use ioduel_sys::cpus::CpuList;
use ioduel_sys::proc::{self, read};
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

use super::topology::{Core, cores};

const SYSCTLS: [&str; 10] = [
    "kernel.io_uring_disabled",
    "kernel.perf_event_paranoid",
    "net.core.somaxconn",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.tcp_max_syn_backlog",
    "net.ipv4.tcp_tw_reuse",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_wmem",
    "net.ipv4.tcp_congestion_control",
];

/// A machine, as the worker that runs on it describes it.
#[derive(Clone, Deserialize, Serialize)]
pub struct Host {
    pub facts: Facts,
    /// The cores of which this process may use at least one CPU.
    pub cores: Vec<Core>,
    /// The hard limit on open file descriptors.
    pub descriptors: u64,
    /// The kernel's boot id. Workers with the same one share CPUs.
    pub kernel: Option<String>,
    /// The id of the network namespace. Workers with the same one share a loopback interface.
    pub network: Option<String>,
}

impl Host {
    pub fn read() -> Result<Self> {
        let (uname, allowed) = (rustix::system::uname(), CpuList::of(None)?);
        let field = |file: &str, key: &str| proc::field(&read(file)?, key).map(str::to_owned);
        let limit = |bound: Option<u64>| {
            Some(bound.map_or("unlimited".to_owned(), |bound| bound.to_string()))
        };
        let descriptors = getrlimit(Resource::Nofile).maximum;
        let virtual_machine =
            field("/proc/cpuinfo", "flags").map(|flags| flags.contains(" hypervisor").to_string());
        let named = [
            ("ioduel", Some(env!("CARGO_PKG_VERSION").to_owned())),
            (
                "build",
                Some(
                    if cfg!(debug_assertions) {
                        "debug"
                    } else {
                        "release"
                    }
                    .to_owned(),
                ),
            ),
            ("crates", Some(crate::models::CRATES.to_owned())),
            ("profile", Some(crate::models::PROFILE.to_owned())),
            (
                "kernel",
                Some(uname.release().to_string_lossy().into_owned()),
            ),
            (
                "architecture",
                Some(uname.machine().to_string_lossy().into_owned()),
            ),
            ("system", system_name()),
            ("cpu", field("/proc/cpuinfo", "model name")),
            // Arm has no family and model, but a maker and a part.
            (
                "cpu_family",
                field("/proc/cpuinfo", "cpu family")
                    .or_else(|| field("/proc/cpuinfo", "CPU implementer")),
            ),
            (
                "cpu_model",
                field("/proc/cpuinfo", "model").or_else(|| field("/proc/cpuinfo", "CPU part")),
            ),
            ("cpus", Some(allowed.0.len().to_string())),
            ("virtual_machine", virtual_machine),
            ("memory", field("/proc/meminfo", "MemTotal")),
            (
                "governor",
                read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
            ),
            (
                "clocksource",
                read("/sys/devices/system/clocksource/clocksource0/current_clocksource"),
            ),
            ("irq_time_accounting", irq_time_accounting()),
            ("loopback_mtu", read("/sys/class/net/lo/mtu")),
            (
                "root",
                Some(rustix::process::geteuid().is_root().to_string()),
            ),
            ("descriptor_limit", limit(descriptors)),
            (
                "locked_memory_limit",
                limit(getrlimit(Resource::Memlock).current),
            ),
        ];
        let mut facts: Facts = named
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        facts.extend(SYSCTLS.map(|name| (name.to_owned(), sysctl(name))));
        for file in std::fs::read_dir("/sys/devices/system/cpu/vulnerabilities")
            .into_iter()
            .flatten()
            .flatten()
        {
            let state = read(file.path()).filter(|state| state != "Not affected");
            facts.extend(state.map(|state| {
                (
                    format!("mitigation.{}", file.file_name().to_string_lossy()),
                    Some(state),
                )
            }));
        }
        let kernel = sysctl("kernel.random.boot_id");
        let network = std::fs::read_link("/proc/self/ns/net")
            .ok()
            .map(|namespace| format!("{kernel:?} {}", namespace.display()));
        Ok(Self {
            facts,
            cores: cores(&allowed),
            descriptors: descriptors.unwrap_or(u64::MAX),
            kernel,
            network,
        })
    }
}

fn system_name() -> Option<String> {
    let text = read("/etc/os-release")?;
    let name = text
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="))?;
    Some(name.trim_matches('"').to_owned())
}

pub fn sysctl(name: &str) -> Option<String> {
    read(format!("/proc/sys/{}", name.replace('.', "/"))).map(|value| value.replace('\t', " "))
}

/// Whether the kernel has `CONFIG_IRQ_TIME_ACCOUNTING`.
/// With it, a process's CPU clock leaves out the packet handling that it does in soft interrupts.
fn irq_time_accounting() -> Option<String> {
    let compressed = std::fs::File::open("/proc/config.gz")
        .and_then(|file| std::io::read_to_string(flate2::read::GzDecoder::new(file)));
    let config = compressed
        .ok()
        .or_else(|| read(format!("/boot/config-{}", sysctl("kernel.osrelease")?)))?;
    Some(config.contains("CONFIG_IRQ_TIME_ACCOUNTING=y").to_string())
}
