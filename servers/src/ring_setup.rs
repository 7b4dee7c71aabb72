//! What every io_uring model asks of the kernel before it starts.

use std::io;

use io_uring::{IoUring, Probe, opcode};
use ioduel_sys::cpus::CpuList;
use rustix::process::{Resource, getrlimit};

use crate::server::Server;

pub(crate) const MEMLOCK_REMEDY: &str =
    "rings count as locked memory: raise `ulimit -l`, or use fewer workers";

/// Why io_uring cannot be used, with the remedy. Some runtimes panic or exit on finding out.
pub(crate) fn obstacle(registers_buffers: bool) -> Option<String> {
    let ring = match IoUring::new(2) {
        Ok(ring) => ring,
        Err(error) => return Some(explain(&error)),
    };
    if !ring.params().is_feature_fast_poll() {
        return Some(
            "this kernel's io_uring cannot wait on sockets; it needs Linux 5.8 or later".to_owned(),
        );
    }
    let too_low = getrlimit(Resource::Memlock)
        .current
        .is_some_and(|bytes| bytes < 512 * 1024);
    (registers_buffers && too_low)
        .then(|| "it needs 512 KiB of locked memory; raise `ulimit -l`".to_owned())
}

fn explain(error: &io::Error) -> String {
    let disabled = std::fs::read_to_string("/proc/sys/kernel/io_uring_disabled")
        .is_ok_and(|value| value.trim() != "0");
    let remedy = match error.raw_os_error() {
        Some(libc::ENOMEM) => MEMLOCK_REMEDY,
        Some(libc::EMFILE | libc::ENFILE) => "raise `ulimit -n`",
        _ if disabled => "run `sysctl kernel.io_uring_disabled=0`",
        _ => {
            "a seccomp filter or the kernel's build forbids it; in Docker, add `--security-opt seccomp=unconfined`"
        }
    };
    format!("io_uring is blocked: {error}; {remedy}")
}

pub(crate) fn has_opcode(code: u8) -> bool {
    let mut probe = Probe::new();
    IoUring::new(2)
        .and_then(|ring| ring.submitter().register_probe(&mut probe))
        .is_ok()
        && probe.is_supported(code)
}

/// Multishot accept, buffer rings and allocated direct descriptors came with this opcode.
pub(crate) const LINUX_5_19: u8 = opcode::Socket::CODE;
/// Multishot receive came with this opcode.
pub(crate) const LINUX_6_0: u8 = opcode::SendZc::CODE;

/// Keeps the calling thread's io_uring helper threads on `cpus`. They ignore their creator's
/// affinity, and would borrow the load generator's core. They belong to the thread, not to a ring,
/// so any ring will do.
pub(crate) fn pin_helpers(cpus: &CpuList) -> io::Result<()> {
    // SAFETY: all zeroes is the empty set.
    let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
    for &cpu in &cpus.0 {
        // SAFETY: a `CpuList` holds no number past the size of a `cpu_set_t`.
        unsafe { libc::CPU_SET(cpu, &mut set) };
    }
    match IoUring::new(2)?.submitter().register_iowq_aff(&set) {
        // Before Linux 5.14.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
        result => result,
    }
}

/// The ring settings of every model that lets us choose them.
#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    /// Submission and completion entries; `None` leaves the runtime's own.
    pub entries: Option<(u32, u32)>,
    pub taskrun: &'static str,
    /// The default that this kernel lacks.
    left_off: Option<&'static str>,
}

/// Applies a [`Tuning`] to a builder of either version of the `io-uring` crate.
macro_rules! tune {
    ($builder:expr, $tuning:expr) => {{
        let (mut builder, tuning): (_, $crate::ring_setup::Tuning) = ($builder, $tuning);
        if let Some((_, completions)) = tuning.entries {
            builder.setup_cqsize(completions);
        }
        match tuning.taskrun {
            "defer" => builder
                .setup_single_issuer()
                .setup_defer_taskrun()
                .setup_taskrun_flag(),
            "coop" => builder.setup_coop_taskrun().setup_taskrun_flag(),
            _ => &mut builder,
        };
        builder
    }};
}
pub(crate) use tune;

impl Tuning {
    pub fn new(server: &Server) -> io::Result<Self> {
        let (stock, given) = (
            server.options.is("tuning", "stock"),
            server.options.given("taskrun"),
        );
        let wanted = match server.options.get("taskrun") {
            Some(default) if given.is_some() || !(stock || server.options.is("sqpoll", "on")) => {
                default
            }
            _ => "interrupt",
        };
        let known = |&taskrun: &&'static str| {
            let built: io::Result<IoUring> = tune!(
                IoUring::builder(),
                Self {
                    entries: None,
                    taskrun,
                    left_off: None
                }
            )
            .build(2);
            !built.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL))
        };
        let mut modes = ["defer", "coop", "interrupt"]
            .into_iter()
            .skip_while(|&mode| mode != wanted);
        let taskrun = modes.find(known).unwrap_or("interrupt");
        if given.is_some() && taskrun != wanted {
            return Err(io::Error::other(format!(
                "this kernel lacks taskrun={wanted}; it needs Linux 6.1 or later"
            )));
        }
        // Many workers share one allowance of locked memory, and share the connections too.
        let completions = (8192 / server.workers.next_power_of_two() as u32).max(512);
        let entries = (!stock).then_some((completions.min(2048) / 2, completions));
        Ok(Self {
            entries,
            taskrun,
            left_off: (taskrun != wanted).then_some(wanted),
        })
    }
}

impl std::fmt::Display for Tuning {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "taskrun={}", self.taskrun)?;
        if let Some((submissions, completions)) = self.entries {
            write!(formatter, " sq={submissions} cq={completions}")?;
        }
        self.left_off.map_or(Ok(()), |mode| {
            write!(
                formatter,
                " (left off, as this kernel lacks it: taskrun={mode})"
            )
        })
    }
}
