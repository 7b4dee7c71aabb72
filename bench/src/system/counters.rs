//! What a server's process tree spends, read before and after each turn.

use std::collections::{BTreeMap, HashMap};

use ioduel_results::Costs;
use ioduel_sys::cpus::CpuList;
use ioduel_sys::task_clock::TaskClock;
use ioduel_sys::tree;
use procfs::process::Task;
use rustix::thread::Pid;

use super::read;

#[derive(Clone, Copy, Default)]
struct Thread {
    switches: u64,
    /// Nanoseconds on a CPU and waiting for one; not in every kernel.
    schedule: Option<(u64, u64)>,
}

/// Totals since the processes started.
#[derive(Default)]
pub struct Snapshot {
    totals: Costs,
    task_nanos: Option<u64>,
    threads: HashMap<i32, Thread>,
    /// A thread is on a CPU or waiting for one.
    pub running: bool,
}

impl Snapshot {
    /// Reads the tree below `root`, and brings any thread that has strayed back onto `cpus`.
    pub fn take(root: u32, cpus: &CpuList, clock: Option<&mut TaskClock>) -> Self {
        let (mut snapshot, tick) = (Self::default(), procfs::ticks_per_second() as f64);
        for process in tree::descendants(root) {
            let (Ok(stat), Some(clock)) = (process.stat(), cpu_clock(process.pid)) else {
                continue;
            };
            // Children that have ended and been waited for.
            let (user, kernel) = (stat.cutime.max(0) as u64, stat.cstime.max(0) as u64);
            snapshot.totals.cpu_seconds += clock + (user + kernel) as f64 / tick;
            snapshot.totals.user_ticks += stat.utime + user;
            snapshot.totals.kernel_ticks += stat.stime + kernel;
            snapshot.totals.peak_memory_bytes += process
                .status()
                .ok()
                .and_then(|status| status.vmhwm)
                .unwrap_or(0)
                * 1024;
            tree::threads(&process).for_each(|thread| snapshot.read_thread(&thread, cpus));
        }
        snapshot.task_nanos = clock.and_then(TaskClock::nanos);
        snapshot.totals.listen_overflows = tcp_counter("ListenOverflows");
        snapshot
    }

    fn read_thread(&mut self, thread: &Task, cpus: &CpuList) {
        let Ok(status) = thread.status() else { return };
        self.running |= status.state.starts_with('R');
        self.totals.threads += 1;
        self.totals.io_uring_threads += u64::from(status.name.starts_with("iou-"));
        let switches = status.voluntary_ctxt_switches.unwrap_or(0)
            + status.nonvoluntary_ctxt_switches.unwrap_or(0);
        let schedule = thread
            .schedstat()
            .ok()
            .map(|stat| (stat.sum_exec_runtime, stat.run_delay));
        self.threads
            .insert(thread.tid, Thread { switches, schedule });
        let id = Pid::from_raw(thread.tid);
        if CpuList::of(id).is_ok_and(|allowed| !allowed.is_within(cpus)) {
            let _ = cpus.pin(id);
        }
    }

    pub fn since(&self, earlier: &Self) -> Costs {
        let (now, then) = (&self.totals, &earlier.totals);
        let (mut switches, mut waited, mut thread_seconds) = (0, Some(0.0), BTreeMap::new());
        for (id, thread) in &self.threads {
            let before = earlier.threads.get(id).copied().unwrap_or_default();
            let (ran_before, waited_before) = before.schedule.unwrap_or_default();
            switches += thread.switches.saturating_sub(before.switches);
            waited = waited
                .zip(thread.schedule)
                .map(|(sum, (_, waited))| sum + waited.saturating_sub(waited_before) as f64 / 1e9);
            if let Some((ran, _)) = thread.schedule.filter(|(ran, _)| *ran > ran_before) {
                thread_seconds.insert(id.to_string(), (ran - ran_before) as f64 / 1e9);
            }
        }
        let cpu_seconds = (now.cpu_seconds - then.cpu_seconds).max(0.0);
        let whole = waited.is_none() || thread_seconds.values().sum::<f64>() >= 0.9 * cpu_seconds;
        let exact = self
            .task_nanos
            .zip(earlier.task_nanos)
            .map(|(now, then)| now.saturating_sub(then) as f64 / 1e9);
        // What the scheduler failed to charge, it counted as waiting.
        let uncharged = exact.map_or(0.0, |exact| (exact - cpu_seconds).max(0.0));
        let scale = exact
            .filter(|_| cpu_seconds > 0.0)
            .map_or(1.0, |exact| exact / cpu_seconds);
        thread_seconds
            .values_mut()
            .for_each(|seconds| *seconds *= scale);
        Costs {
            cpu_seconds: exact.unwrap_or(cpu_seconds),
            exact_clock: exact.is_some(),
            user_ticks: now.user_ticks.saturating_sub(then.user_ticks),
            kernel_ticks: now.kernel_ticks.saturating_sub(then.kernel_ticks),
            context_switches: whole.then_some(switches),
            run_queue_seconds: waited
                .filter(|_| whole)
                .map(|waited| (waited - uncharged).max(0.0)),
            thread_seconds,
            listen_overflows: now
                .listen_overflows
                .zip(then.listen_overflows)
                .map(|(now, then)| now.saturating_sub(then)),
            ..now.clone()
        }
    }
}

fn cpu_clock(pid: i32) -> Option<f64> {
    let (mut clock, mut time) = (
        0,
        libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        },
    );
    // SAFETY: both calls only write to the locals that they are given.
    let read = unsafe {
        libc::clock_getcpuclockid(pid, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    read.then(|| time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}

/// One of this network namespace's `TcpExt` counters.
pub fn tcp_counter(name: &str) -> Option<u64> {
    let netstat = read("/proc/net/netstat")?;
    let mut lines = netstat
        .lines()
        .filter(|line| line.starts_with("TcpExt:"))
        .map(str::split_whitespace);
    lines
        .next()?
        .zip(lines.next()?)
        .find(|(key, _)| *key == name)?
        .1
        .parse()
        .ok()
}
