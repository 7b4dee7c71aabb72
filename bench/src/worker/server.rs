//! One running server: what it spends in its turns and between them, and stopping it.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ioduel_results::{Costs, Memory, Profile, Program};
use ioduel_sys::cpus::CpuList;
use ioduel_sys::task_clock::TaskClock;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::files::Files;
use super::launch::Launch;
use super::processes::{Guarded, Processes};
use super::ready;
use super::startup::{self, Started};
use super::tail::quoted;
use crate::scenario;
use crate::system::{CoreCounters, Profiler, Snapshot, SyscallCounter};

/// A server that is still running this long after its last reply is spinning.
const SPINNING: Duration = Duration::from_millis(50);
/// An external that has been seen to sleep does not spin. It gets this long for work that it put off.
const CATCHING_UP: Duration = Duration::from_secs(2);

/// What a server had said by the time that it ended.
#[derive(Default, Deserialize, Serialize)]
pub struct Stopped {
    /// The end of what it printed. This is private, and must not be stored with the results.
    pub output: String,
    /// The first of its own limits that held something up, by the name of its flag.
    pub limit_reached: Option<String>,
}

/// A server's processes, with the instruments that measure them.
pub struct Server {
    processes: Processes,
    /// The CPUs that it may run on.
    cpus: CpuList,
    clocks: Vec<TaskClock>,
    /// The snapshot at the start of the current turn, or at the end of the last.
    before: Snapshot,
    /// The CPU time between the last turn and the current one.
    between_seconds: f64,
    /// The CPUs' counters at the turn's start. They are read between the turn's snapshots, since a
    /// snapshot of many processes takes so long that it would look like other work on the server's
    /// cores.
    cores_before: Option<CoreCounters>,
    is_external: bool,
    has_slept: bool,
    paused: bool,
    /// Whether the server spins for a clock tick or two after its last work, which it would never
    /// do under steady load.
    lingers: bool,
    syscall_counter: Option<SyscallCounter>,
    profiler: Option<Profiler>,
    /// The folder of the server's log, which is removed once the server has ended.
    log: Option<TempDir>,
}

impl Server {
    /// A server that fails to start is returned too, so that [`Self::stop`] can give its output.
    pub fn start(launch: &Launch, files: &Files) -> Result<(Self, Result<Started>)> {
        if let Some(target) = scenario::running_at(&launch.program).transpose()? {
            let (pids, started) = startup::find(&target, launch)?;
            let processes = Processes::Theirs(pids);
            let clocks = processes.thread_clocks();
            return Ok((
                Self::new(launch, processes, CpuList::of(None)?, clocks),
                Ok(started),
            ));
        }
        let logs = launch.limits.log_bytes.and(files.logs.as_ref());
        let log = logs.map(TempDir::new_in).transpose()?;
        let (command, address) = launch.command(files, log.as_ref().map(TempDir::path))?;
        let (guarded, clock) = Guarded::start(command, None)?;
        let started = match &launch.program {
            Program::Model { build, .. } => {
                startup::await_model(&guarded, address, build.as_deref())
            }
            Program::External { .. } => startup::await_external(&guarded, address, launch),
        };
        let (cpus, clocks) = (CpuList(launch.cpus.clone()), clock.into_iter().collect());
        let mut server = Self::new(launch, Processes::Ours(guarded), cpus, clocks);
        server.log = log;
        Ok((server, started))
    }

    fn new(launch: &Launch, processes: Processes, cpus: CpuList, clocks: Vec<TaskClock>) -> Self {
        Self {
            processes,
            cpus,
            clocks,
            before: Snapshot::default(),
            between_seconds: 0.0,
            cores_before: None,
            is_external: launch.program.model_name().is_none(),
            has_slept: false,
            paused: false,
            lingers: crate::models::spins_when_idle(&launch.program),
            syscall_counter: None,
            profiler: None,
            log: None,
        }
    }

    fn exit_code(&self) -> Option<i32> {
        self.processes.ours()?.exit_code()
    }

    fn snapshot(&mut self) -> Snapshot {
        let snapshot = Snapshot::take(&self.processes.ids(), self.cpus.0.len(), &mut self.clocks);
        if self.processes.ours().is_some() {
            snapshot.confine(&self.cpus);
        }
        snapshot
    }

    /// Lets it run again, if it was stopped for spinning between its turns.
    pub fn resume(&mut self) {
        if let Some(guarded) = self.processes.ours().filter(|_| self.paused) {
            guarded.signal(Signal::CONT);
        }
        self.paused = false;
    }

    /// Starts to count what it spends in a turn.
    pub fn begin(&mut self) {
        self.resume();
        let now = self.snapshot();
        if self.is_external && !self.before.is_empty() {
            self.between_seconds = now.since(&self.before).cpu_seconds;
        }
        self.before = now;
        self.cores_before = CoreCounters::read(&self.cpus);
    }

    /// Waits for the server to fall idle, as its last work is its own and not the next entry's.
    pub fn end(&mut self) -> Result<Costs> {
        let cores = CoreCounters::read(&self.cpus).zip(self.cores_before.take());
        let cores = cores.map(|(now, then)| now.since(&then));
        let may_catch_up = self.is_external && self.has_slept;
        let (start, patience) = (
            Instant::now(),
            if may_catch_up { CATCHING_UP } else { SPINNING },
        );
        let first = self.snapshot();
        let mut latest = first.clone();
        while latest.running && start.elapsed() < patience {
            thread::sleep(Duration::from_micros(500).max(start.elapsed() / 10));
            latest = self.snapshot();
        }
        if let Some(code) = self.exit_code() {
            bail!("it exited with status {code} during a round");
        }
        self.has_slept |= !latest.running;
        if let Some(guarded) = self.processes.ours().filter(|_| latest.running) {
            guarded.signal(Signal::STOP);
            self.paused = true;
        }
        let has_spun = self.lingers || self.paused && !may_catch_up;
        let costs = Costs {
            between_seconds: self.between_seconds,
            paused: self.paused,
            steal_seconds: cores.map(|cores| cores.stolen_seconds),
            cores,
            ..if has_spun { &first } else { &latest }.since(&self.before)
        };
        self.before = latest;
        Ok(costs)
    }

    /// What it has spent since this was last asked. It goes on running.
    pub fn spent(&mut self) -> Result<Costs> {
        if let Some((code, guarded)) = self.exit_code().zip(self.processes.ours()) {
            bail!(
                "it exited with status {code}{}",
                quoted(&guarded.tail.whole())
            );
        }
        let now = self.snapshot();
        let spent = now.since(&self.before);
        self.before = now;
        Ok(spent)
    }

    pub fn memory(&self) -> Memory {
        crate::system::settled_memory(&self.processes.ids())
    }

    pub fn begin_syscall_count(&mut self) -> Result<()> {
        self.syscall_counter = Some(SyscallCounter::start(&self.cpus)?);
        Ok(())
    }

    pub fn end_syscall_count(&mut self) -> Result<BTreeMap<String, f64>> {
        self.syscall_counter
            .take()
            .context("nothing was being counted")?
            .finish(&self.processes.ids())
    }

    pub fn begin_profile(&mut self) -> Result<()> {
        self.profiler = Some(Profiler::start(&self.processes.ids())?);
        Ok(())
    }

    pub fn end_profile(&mut self) -> Result<Profile> {
        self.profiler
            .take()
            .context("nothing was being sampled")?
            .finish()
    }

    pub fn stop(mut self) -> Stopped {
        let Processes::Ours(guarded) = &mut self.processes else {
            return Stopped::default();
        };
        guarded.halt();
        Stopped {
            output: guarded.tail.whole(),
            limit_reached: ready::limit_reached(&guarded.tail.text()),
        }
    }
}
