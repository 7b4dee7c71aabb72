//! The processes of one server: those that we started, or those of a service that was running.

use std::io::{PipeWriter, Write};
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use ioduel_sys::task_clock::TaskClock;
use ioduel_sys::{proc, tree};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

use super::tail::Tail;

pub enum Processes {
    Ours(Guarded),
    /// These processes and their descendants, which are only ever read.
    Theirs(Vec<u32>),
}

impl Processes {
    pub fn ours(&self) -> Option<&Guarded> {
        match self {
            Self::Ours(guarded) => Some(guarded),
            Self::Theirs(_) => None,
        }
    }

    pub fn ids(&self) -> Vec<u32> {
        let roots = match self {
            Self::Ours(guarded) => return guarded.ids(),
            Self::Theirs(roots) => roots,
        };
        let with_descendants = |&root: &u32| tree::descendants(root).into_iter().chain([root]);
        let mut ids: Vec<_> = roots.iter().flat_map(with_descendants).collect();
        ids.sort_unstable();
        ids.dedup();
        // The service may have started this run.
        if ids.contains(&parent_id()) {
            let run: Vec<_> = with_descendants(&parent_id()).collect();
            ids.retain(|id| !run.contains(id));
        }
        ids
    }

    /// A clock for each thread that runs now, or none unless all can be had.
    pub fn thread_clocks(&self) -> Vec<TaskClock> {
        let threads = self
            .ids()
            .into_iter()
            .flat_map(|pid| proc::ids_in(format!("/proc/{pid}/task")));
        let clocks: Option<_> = threads.map(TaskClock::open).collect();
        clocks.unwrap_or_default()
    }
}

/// A command under `ioduel guard`. All that it started ends when this is dropped.
pub struct Guarded {
    guard: Child,
    pub tail: Tail,
}

impl Guarded {
    /// Returns a clock of all that the command starts, too. The tail gets its standard error, and
    /// its standard output unless that has a pipe of its own.
    pub fn start(
        mut command: Command,
        stdout: Option<PipeWriter>,
    ) -> Result<(Self, Option<TaskClock>)> {
        let (output, input) = std::io::pipe()?;
        let guard = command
            .stdin(Stdio::piped())
            .stdout(stdout.map_or_else(|| input.try_clone(), Ok)?)
            .stderr(input)
            .process_group(0)
            .spawn();
        let mut guard = guard.context("cannot start a process")?;
        // The guard waits for this byte, so that the clock sees all that it starts.
        let clock = TaskClock::open(guard.id());
        let _ = guard.stdin.as_mut().map(|go| go.write_all(b"\n"));
        let tail = Tail::follow(output);
        Ok((Self { guard, tail }, clock))
    }

    pub fn ids(&self) -> Vec<u32> {
        tree::descendants(self.guard.id())
    }

    pub fn signal(&self, signal: Signal) {
        tree::signal(self.guard.id(), signal);
    }

    pub fn exit_code(&self) -> Option<i32> {
        self.wait_for_exit(WaitIdOptions::NOHANG)
    }

    /// Waits until all that the command started has ended by itself.
    pub fn wait(&self) -> Option<i32> {
        self.wait_for_exit(WaitIdOptions::empty())
    }

    /// Leaves the guard unreaped, so that its process group's number stays ours until `drop`.
    fn wait_for_exit(&self, options: WaitIdOptions) -> Option<i32> {
        let options = options | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let status =
            rustix::process::waitid(WaitId::Pid(Pid::from_child(&self.guard)), options).ok()??;
        (status.exit_status()).or(status.terminating_signal().map(|signal| 128 + signal))
    }

    pub fn halt(&mut self) {
        drop(self.guard.stdin.take());
        self.wait();
        // In case someone killed the guard itself.
        let _ = rustix::process::kill_process_group(Pid::from_child(&self.guard), Signal::KILL);
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        self.halt();
        let _ = self.guard.wait();
    }
}
