//! What a server's process tree spends, read before and after each turn.

use std::collections::{BTreeMap, HashMap};

use ioduel_results::Costs;
use ioduel_sys::cpus::CpuList;
use ioduel_sys::proc::{self, ProcessStat, SchedStat};
use ioduel_sys::task_clock::TaskClock;
use rustix::thread::Pid;

/// One thread's counters at the time of a snapshot.
#[derive(Clone, Copy, Default)]
struct Thread {
    context_switches: u64,
    schedule: Option<SchedStat>,
}

/// What a server's processes have spent since they started.
#[derive(Clone, Default)]
pub struct Snapshot {
    totals: Costs,
    /// The reading of the exact CPU clock, where `perf_event_open` is allowed.
    task_nanos: Option<u64>,
    threads: HashMap<u32, Thread>,
    /// The number of CPUs that the server has.
    cpus: usize,
    /// Whether any thread is on a CPU or waiting for one.
    pub running: bool,
}

impl Snapshot {
    /// Reads processes that may run on so many `cpus`. `clocks` is empty if there are no exact ones.
    pub fn take(pids: &[u32], cpus: usize, clocks: &mut [TaskClock]) -> Self {
        let mut snapshot = Self {
            cpus,
            ..Self::default()
        };
        for &pid in pids {
            let (Some(stat), Some(seconds)) = (ProcessStat::read(pid), cpu_clock(pid as i32))
            else {
                continue;
            };
            let children_ticks = stat.children_user_ticks + stat.children_kernel_ticks;
            let status = proc::read(format!("/proc/{pid}/status")).unwrap_or_default();
            let totals = &mut snapshot.totals;
            totals.cpu_seconds += seconds + children_ticks as f64 / proc::ticks_per_second();
            totals.user_ticks += stat.user_ticks + stat.children_user_ticks;
            totals.kernel_ticks += stat.kernel_ticks + stat.children_kernel_ticks;
            totals.peak_memory_bytes += proc::number(&status, "VmHWM").unwrap_or(0) * 1024;
            totals.memory_bytes += proc::number(&status, "RssAnon").unwrap_or(0) * 1024;
            for thread in proc::ids_in(format!("/proc/{pid}/task")) {
                snapshot.read_thread(pid, thread);
            }
        }
        snapshot.task_nanos = clocks
            .iter_mut()
            .map(TaskClock::nanos)
            .reduce(|a, b| Some(a? + b?))
            .flatten();
        snapshot.totals.listen_overflows = tcp_counter("ListenOverflows");
        snapshot
    }

    fn read_thread(&mut self, pid: u32, id: u32) {
        let folder = format!("/proc/{pid}/task/{id}");
        let Some(status) = proc::read(format!("{folder}/status")) else {
            return;
        };
        let field = |key| proc::field(&status, key).unwrap_or_default();
        let count = |key| proc::number(&status, key).unwrap_or(0);
        self.running |= field("State").starts_with('R');
        self.totals.threads += 1;
        self.totals.io_uring_threads += u64::from(field("Name").starts_with("iou-"));
        let thread = Thread {
            context_switches: count("voluntary_ctxt_switches")
                + count("nonvoluntary_ctxt_switches"),
            schedule: SchedStat::read(&folder),
        };
        self.threads.insert(id, thread);
    }

    pub fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    /// Brings any thread that has strayed back onto `cpus`.
    pub fn confine(&self, cpus: &CpuList) {
        for id in self.threads.keys().map(|&id| Pid::from_raw(id as i32)) {
            if CpuList::of(id).is_ok_and(|allowed| !allowed.is_within(cpus)) {
                let _ = cpus.pin(id);
            }
        }
    }

    /// What was spent between an earlier snapshot and this one.
    pub fn since(&self, earlier: &Self) -> Costs {
        let (now, then) = (&self.totals, &earlier.totals);
        let (mut switches, mut waited, mut thread_seconds) = (0, Some(0.0), BTreeMap::new());
        let mut active = Vec::new();
        for (id, thread) in &self.threads {
            let before = earlier.threads.get(id).copied().unwrap_or_default();
            switches += thread
                .context_switches
                .saturating_sub(before.context_switches);
            let Some(schedule) = thread.schedule else {
                waited = None;
                continue;
            };
            let before = before.schedule.unwrap_or_default();
            let seconds = |now: u64, then: u64| now.saturating_sub(then) as f64 / 1e9;
            let queued = seconds(schedule.waiting_nanos, before.waiting_nanos);
            waited = waited.map(|sum| sum + queued);
            let ran = seconds(schedule.running_nanos, before.running_nanos);
            if ran > 0.0 {
                thread_seconds.insert(id.to_string(), ran);
                active.push((ran, queued));
            }
        }
        let cpu_seconds = (now.cpu_seconds - then.cpu_seconds).max(0.0);
        // Threads that have ended take their counters with them. If much CPU time is unaccounted
        // for, the sums over the threads that remain would mislead, and are left out.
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
            own_queue_seconds: wait_for_each_other(&active, self.cpus),
            thread_seconds,
            listen_overflows: now
                .listen_overflows
                .zip(then.listen_overflows)
                .map(|(now, then)| now.saturating_sub(then)),
            ..now.clone()
        }
    }
}

/// The longest that threads can have waited for each other, given the seconds for which each ran
/// and waited. No thread can have waited for the others longer than they ran.
fn wait_for_each_other(threads: &[(f64, f64)], cpus: usize) -> f64 {
    if threads.len() <= cpus {
        return 0.0;
    }
    let all_ran: f64 = threads.iter().map(|(ran, _)| ran).sum();
    (threads
        .iter()
        .map(|(ran, waited)| waited.min(all_ran - ran)))
    .sum()
}

/// The CPU time of all threads of a process, in seconds, as the scheduler counts it.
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
    let netstat = proc::read("/proc/net/netstat")?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_waits_that_the_servers_other_threads_can_explain_are_its_own() {
        assert_eq!(wait_for_each_other(&[(8.0, 3.0)], 1), 0.0);
        assert_eq!(wait_for_each_other(&[(8.0, 3.0), (8.0, 3.0)], 2), 0.0);
        assert_eq!(wait_for_each_other(&[(8.0, 3.0), (8.0, 3.0)], 1), 6.0);
        assert_eq!(wait_for_each_other(&[(8.0, 3.0), (0.5, 0.25)], 1), 0.75);
    }
}
