//! A process's descendants.

use std::os::unix::process::CommandExt;
use std::process::Command;

use procfs::process::{Process, Task};
use rustix::process::{Pid, Signal};

/// Every process below `root`, parents first.
pub fn descendants(root: u32) -> Vec<Process> {
    // A thread's `children` file is much cheaper than a scan of /proc, but not in every kernel.
    let listed = std::path::Path::new("/proc/thread-self/children").exists();
    let children = |parent: &Process| -> Vec<Process> {
        if listed {
            let pids = threads(parent)
                .filter_map(|thread| thread.children().ok())
                .flatten();
            return pids
                .filter_map(|pid| Process::new(pid as i32).ok())
                .collect();
        }
        let all = procfs::process::all_processes()
            .into_iter()
            .flatten()
            .flatten();
        all.filter(|process| process.stat().is_ok_and(|stat| stat.ppid == parent.pid))
            .collect()
    };
    let mut found = Process::new(root as i32)
        .map(|root| children(&root))
        .unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children(parent));
        next += 1;
    }
    found
}

pub fn threads(process: &Process) -> impl Iterator<Item = Task> + use<> {
    process.tasks().into_iter().flatten().flatten()
}

/// Has the kernel signal the command's process when the thread that started it ends.
pub fn on_our_death(command: &mut Command, signal: Signal) {
    let ask = move || {
        Ok(rustix::process::set_parent_process_death_signal(Some(
            signal,
        ))?)
    };
    // SAFETY: `prctl` is safe to call between fork and exec.
    unsafe { command.pre_exec(ask) };
}

pub fn signal(root: u32, signal: Signal) {
    for pid in descendants(root)
        .iter()
        .filter_map(|process| Pid::from_raw(process.pid))
    {
        let _ = rustix::process::kill_process(pid, signal);
    }
}
