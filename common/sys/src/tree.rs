//! Finds and signals the descendants of a process.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal};

use crate::proc::{self, ProcessStat};

/// The id of every process below `root`, parents first.
pub fn descendants(root: u32) -> Vec<u32> {
    let (mut found, mut next) = (children(root), 0);
    while let Some(&parent) = found.get(next) {
        found.extend(children(parent));
        next += 1;
    }
    found
}

fn children(parent: u32) -> Vec<u32> {
    // A thread's `children` file is much cheaper than a scan of /proc, but not in every kernel.
    if !Path::new("/proc/thread-self/children").exists() {
        let mut all = proc::ids_in("/proc");
        all.retain(|&pid| ProcessStat::read(pid).is_some_and(|stat| stat.parent == parent));
        return all;
    }
    let mut children = Vec::new();
    for thread in proc::ids_in(format!("/proc/{parent}/task")) {
        let list = proc::read(format!("/proc/{parent}/task/{thread}/children")).unwrap_or_default();
        children.extend(list.split(' ').filter_map(|pid| pid.parse::<u32>().ok()));
    }
    children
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

/// Sends `signal` to every process below `root`.
pub fn signal(root: u32, signal: Signal) {
    let pids = descendants(root).into_iter();
    for pid in pids.filter_map(|pid| Pid::from_raw(pid as i32)) {
        let _ = rustix::process::kill_process(pid, signal);
    }
}
