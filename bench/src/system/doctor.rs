//! What on this machine blocks or disturbs a measurement.

use std::time::Duration;

use anyhow::{Context, Result};
use ioduel_sys::cpus::CpuList;
use ioduel_sys::proc;
use ioduel_sys::task_clock::{TASK_CLOCK_REMEDY, TaskClock};

use super::facts::sysctl;
use super::quota::Quota;
use super::{Host, SyscallCounter, profile};
use crate::models;

/// One line of `ioduel doctor`.
pub struct Check {
    pub subject: &'static str,
    pub state: String,
    /// What it costs and what to do, if it is not as it should be.
    pub remedy: Option<String>,
}

/// Every check, in the order in which `ioduel doctor` prints them.
pub fn examine() -> Result<Vec<Check>> {
    let host = Host::read()?;
    let fact = |name: &str| host.facts.get(name).cloned().flatten();
    let number = |name: &str| fact(name).and_then(|value| value.parse::<i64>().ok());
    let mut checks = Vec::new();
    let mut check = |subject, state: String, wrong: bool, remedy: &str| {
        checks.push(Check {
            subject,
            state,
            remedy: wrong.then(|| remedy.to_owned()),
        })
    };
    let or_unknown = |value: Option<String>| value.unwrap_or_else(|| "unknown".to_owned());

    check(
        "build",
        or_unknown(fact("build")),
        cfg!(debug_assertions),
        "a debug build measures its own checks; build with --release",
    );
    let blocked: Vec<_> = models::listings()
        .into_iter()
        .filter_map(|model| Some((model.name, model.obstacle?)))
        .collect();
    let names: Vec<_> = blocked.iter().map(|(name, _)| name.as_str()).collect();
    let state = if names.is_empty() {
        format!("all {} can run", models::names().len())
    } else {
        format!("unavailable: {}", names.join(", "))
    };
    check(
        "models",
        state,
        !names.is_empty(),
        blocked.first().map_or("", |(_, reason)| reason),
    );
    let cores = host.cores.len();
    let few = if cores < 2 {
        "the server and the load share a core; use a machine with two or more"
    } else {
        "work stealing and accept strategies need two server cores to show; use a machine with four or more"
    };
    check("cores", cores.to_string(), cores < 4, few);
    let (busy, steal) = idle_sample()?;
    check(
        "other work",
        format!("{busy:.0}% of a CPU"),
        busy > 20.0,
        "it widens the intervals; stop it, or keep it off --server-cpus and --load-cpus",
    );
    check(
        "stolen time",
        format!("{steal:.0}% of a CPU"),
        steal > 2.0,
        "the hypervisor runs others on these CPUs; add rounds with --precision",
    );
    let exact = TaskClock::open(0).is_some();
    check(
        "CPU clock",
        if exact { "exact" } else { "the scheduler's" }.to_owned(),
        !exact,
        TASK_CLOCK_REMEDY,
    );
    check(
        "descriptor limit",
        or_unknown(fact("descriptor_limit")),
        host.descriptors < 11_000,
        "the classic scenarios need 11,000; raise `ulimit -Hn`",
    );
    let locked = number("locked_memory_limit").is_some_and(|bytes| bytes < 8 << 20);
    check(
        "locked memory",
        or_unknown(fact("locked_memory_limit")),
        locked,
        "rings count against it; run `ulimit -l 8192`",
    );
    let short = number("net.core.somaxconn").is_some_and(|length| length < 1024);
    check(
        "listen queue",
        or_unknown(fact("net.core.somaxconn")),
        short,
        "bursts of connections will be dropped; run `sysctl net.core.somaxconn=4096`",
    );
    let syscall_counter = SyscallCounter::start(&CpuList(host.cores[0].cpus.clone())).err();
    check(
        "system-call counts",
        if syscall_counter.is_some() {
            "missing"
        } else {
            "available"
        }
        .to_owned(),
        syscall_counter.is_some(),
        &syscall_counter.map_or(String::new(), |error| error.to_string()),
    );
    let perf = std::process::Command::new("perf")
        .arg("--version")
        .output()
        .is_ok_and(|output| output.status.success());
    let user_only = !rustix::process::geteuid().is_root()
        && number("kernel.perf_event_paranoid").is_some_and(|level| level > 1);
    match (perf, user_only) {
        (false, _) => check("--profile", "missing".to_owned(), true, profile::INSTALL),
        (true, false) if let Some(remedy) = profile::NO_FRAME_POINTERS => {
            check("--profile", "no frame pointers".to_owned(), true, remedy)
        }
        (true, limited) => check(
            "--profile",
            if limited {
                "not the kernel"
            } else {
                "available"
            }
            .to_owned(),
            limited,
            "run as root, or `sysctl kernel.perf_event_paranoid=1`",
        ),
    }
    checks.extend(surroundings(
        &host,
        host.cores.iter().map(|core| core.cpus.len()).sum(),
    ));
    Ok(checks)
}

/// What a run on this many CPUs should warn of, as sentences.
pub fn disturbances(cpus: usize) -> Result<Vec<String>> {
    let say = |check: Check| {
        Some(format!(
            "This machine's {} is {}: {}.",
            check.subject, check.state, check.remedy?
        ))
    };
    Ok(surroundings(&Host::read()?, cpus)
        .into_iter()
        .filter_map(say)
        .collect())
}

/// Settings that skew a measurement without stopping it.
fn surroundings(host: &Host, cpus: usize) -> [Check; 4] {
    let fact = |name: &str| host.facts.get(name).cloned().flatten();
    let check =
        |subject, state: Option<String>, otherwise: &str, wrong: bool, remedy: &str| Check {
            subject,
            state: state.unwrap_or_else(|| otherwise.to_owned()),
            remedy: wrong.then(|| remedy.to_owned()),
        };
    let quota = Quota::all().into_iter().next();
    let tracked = sysctl("net.netfilter.nf_conntrack_count").filter(|count| count != "0");
    [
        check(
            "CPU quota",
            quota
                .as_ref()
                .map(|quota| format!("{:.2} CPUs", quota.cpus)),
            "none",
            quota.is_some_and(|quota| quota.cpus < cpus as f64),
            "throttling shows as latency; give the container whole CPUs (--cpuset-cpus) instead",
        ),
        check(
            "frequency governor",
            fact("governor"),
            "unknown",
            fact("governor").is_some_and(|governor| governor != "performance"),
            "clock speed will follow the load; run `cpupower frequency-set -g performance`",
        ),
        check(
            "clock source",
            fact("clocksource"),
            "unknown",
            fact("clocksource").is_some_and(|source| {
                ["hpet", "acpi_pm", "xen", "jiffies"].contains(&source.as_str())
            }),
            "each timestamp is slow; boot with clocksource=tsc",
        ),
        check(
            "connection tracking",
            tracked.as_ref().map(|_| "on".to_owned()),
            "idle",
            tracked.is_some(),
            "it taxes each packet, and its table can fill; measure in a new network namespace",
        ),
    ]
}

/// Busy and stolen time while we do nothing, in percent of one CPU.
fn idle_sample() -> Result<(f64, f64)> {
    let ticks = || {
        // The first line sums all CPUs: user, nice, system, idle, iowait, irq, softirq and steal.
        let stat = proc::read("/proc/stat").context("cannot read /proc/stat")?;
        let words = stat.split_whitespace().skip(1);
        let ticks: Vec<u64> = words.map_while(|word| word.parse().ok()).collect();
        let sum = |columns: &[usize]| columns.iter().filter_map(|&at| ticks.get(at)).sum::<u64>();
        anyhow::Ok((sum(&[0, 1, 2, 6]), sum(&[7])))
    };
    let before = ticks()?;
    std::thread::sleep(Duration::from_millis(500));
    let after = ticks()?;
    let percent =
        |now: u64, then| now.saturating_sub(then) as f64 * 200.0 / proc::ticks_per_second();
    Ok((percent(after.0, before.0), percent(after.1, before.1)))
}
