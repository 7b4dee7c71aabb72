//! One running server: starting it, watching what it spends, and stopping it.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ioduel_results::{Costs, Memory, Profile, Program};
use ioduel_sys::cpus::CpuList;
use ioduel_sys::task_clock::TaskClock;
use ioduel_sys::tree;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::build::version;
use super::external;
use super::files::Files;
use super::launch::Launch;
use super::ready::{self, Announced};
use super::tail::{Tail, last_lines};
use crate::system::{CoreCounters, Profiler, Snapshot, SyscallCounter};

const START_LIMIT: Duration = Duration::from_secs(30);
/// A server still running this long after its last reply is spinning.
const SETTLE_LIMIT: Duration = Duration::from_millis(50);
/// `EX_UNAVAILABLE`: how an external says that it is not installed.
const UNAVAILABLE: i32 = 69;
const NOT_INSTALLED: &str = "it is not installed; its file in the run's logs/ folder says more";
const ELSEWHERE: &str =
    "the process that listens is not one that its command started, as with `docker run`";

/// The outcome of starting a server: it is ready, or it cannot run on this host.
#[derive(Deserialize, Serialize)]
pub enum Started {
    Ready {
        port: u16,
        settings: Option<String>,
        missing_features: Vec<String>,
        build: Option<String>,
        /// The replies that the server gave while its readiness was probed.
        probes: u64,
        costs_unknown: Option<String>,
    },
    Unavailable(String),
}

/// What a server had said by the time that it ended.
#[derive(Default, Deserialize, Serialize)]
pub struct Stopped {
    /// The end of what it printed. This is private, and must not be stored with the results.
    pub output: String,
    /// The first of its own limits that held something up, by the name of its flag.
    pub limit_reached: Option<String>,
}

/// A server's process tree under its guard, with the instruments that measure it.
pub struct Server {
    guard: Child,
    tail: Tail,
    cpus: CpuList,
    clock: Option<TaskClock>,
    before: Snapshot,
    /// The CPUs' counters at the turn's start. They are read between the turn's snapshots, since a
    /// snapshot of many processes takes so long that it would look like other work on the server's
    /// cores.
    cores_before: Option<CoreCounters>,
    paused: bool,
    /// Whether the server spins for a clock tick or two after its last work, which steady load
    /// would never pay for.
    lingers: bool,
    syscall_counter: Option<SyscallCounter>,
    profiler: Option<Profiler>,
    /// The folder of the server's log, which is removed once the server has ended.
    _log: Option<TempDir>,
}

impl Server {
    /// A server that fails to start is returned too, so that [`Self::stop`] can give its output.
    pub fn start(launch: Launch, files: &Files) -> Result<(Self, Result<Started>)> {
        let cpus = CpuList(launch.cpus.clone());
        let log = launch
            .limits
            .log_bytes
            .and(files.logs.as_ref())
            .map(TempDir::new_in)
            .transpose()?;
        let (mut command, address) = launch.command(files, log.as_ref().map(TempDir::path))?;
        let (output, input) = std::io::pipe()?;
        let guard = command
            .stdin(Stdio::piped())
            .stdout(input.try_clone()?)
            .stderr(input)
            .process_group(0)
            .spawn();
        drop(command);
        let mut guard = guard.context("cannot start a server")?;
        // The guard waits for this byte, so that the clock sees all that it starts.
        let clock = TaskClock::open(guard.id());
        let _ = guard.stdin.as_mut().map(|go| go.write_all(b"\n"));
        let mut server = Self {
            guard,
            tail: Tail::follow(output),
            cpus,
            clock,
            before: Snapshot::default(),
            cores_before: None,
            paused: false,
            lingers: crate::models::spins_when_idle(&launch.program),
            syscall_counter: None,
            profiler: None,
            _log: log,
        };
        let started = match &launch.program {
            Program::Model { build, .. } => server.await_model(build.as_deref()),
            Program::External { .. } => server.await_external(&launch, address),
        };
        Ok((server, started))
    }

    fn await_model(&self, build: Option<&Path>) -> Result<Started> {
        self.await_start(|| {
            Ok(
                match ready::read(&self.tail.text()).context("it has not said that it listens")? {
                    Announced::Unavailable(reason) => Started::Unavailable(reason),
                    Announced::Ready { port, settings } => Started::Ready {
                        port,
                        missing_features: settings
                            .iter()
                            .flat_map(|in_effect| in_effect.left_off())
                            .cloned()
                            .collect(),
                        settings: settings.map(|in_effect| in_effect.to_string()),
                        build: build.and_then(version),
                        probes: 0,
                        costs_unknown: None,
                    },
                },
            )
        })
    }

    fn await_external(&mut self, launch: &Launch, address: SocketAddr) -> Result<Started> {
        let mut replies = 0;
        let mut started = self.await_start(|| {
            launch.readiness.probe(address, &mut replies)?;
            Ok(Started::Ready {
                port: address.port(),
                settings: None,
                missing_features: Vec::new(),
                build: None,
                probes: replies,
                costs_unknown: None,
            })
        })?;
        if let Started::Ready {
            probes,
            costs_unknown,
            ..
        } = &mut started
            && launch.vet
        {
            let is_ours =
                external::listens_below(self.guard.id(), address.port()).unwrap_or_else(|| {
                    // The sockets cannot be seen, so check whether answering costs these processes
                    // CPU time.
                    let before = self.snapshot();
                    let _ = launch.readiness.probe(address, probes);
                    self.snapshot().since(&before).cpu_seconds > 0.0
                });
            *costs_unknown = (!is_ours).then(|| ELSEWHERE.to_owned());
        }
        Ok(started)
    }

    /// Repeats `attempt`, whose error says what is still lacking.
    fn await_start(&self, mut attempt: impl FnMut() -> Result<Started>) -> Result<Started> {
        let start = Instant::now();
        loop {
            // A server that has exited may have announced why, so its output is awaited first.
            let exited = self.exit_code().inspect(|_| drop(self.tail.whole()));
            match (attempt(), exited) {
                (Ok(started), _) => return Ok(started),
                (_, Some(UNAVAILABLE)) => {
                    return Ok(Started::Unavailable(NOT_INSTALLED.to_owned()));
                }
                (_, Some(code)) => bail!("it exited with status {code} before it listened"),
                (Err(lack), None) if lack.is::<ioduel_tls::CertificateError>() => return Err(lack),
                (Err(lack), None) => ensure!(
                    start.elapsed() < START_LIMIT,
                    "it was not ready within {START_LIMIT:?} ({lack:#})"
                ),
            }
            thread::sleep(Duration::from_millis(2).max(start.elapsed() / 50));
        }
    }

    /// Leaves the guard unreaped, so that its process group's number stays ours until `drop`.
    fn exit_code(&self) -> Option<i32> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status =
            rustix::process::waitid(WaitId::Pid(Pid::from_child(&self.guard)), options).ok()??;
        status
            .exit_status()
            .or(status.terminating_signal().map(|signal| 128 + signal))
    }

    fn snapshot(&mut self) -> Snapshot {
        Snapshot::take(self.guard.id(), &self.cpus, self.clock.as_mut())
    }

    /// Lets it run again, if it was stopped for spinning between its turns.
    pub fn resume(&mut self) {
        if std::mem::take(&mut self.paused) {
            tree::signal(self.guard.id(), Signal::CONT);
        }
    }

    /// Starts to count what it spends.
    pub fn begin(&mut self) {
        self.resume();
        self.before = self.snapshot();
        self.cores_before = CoreCounters::read(&self.cpus);
    }

    /// Waits for the server to fall idle, as its last work is its own and not the next entry's.
    pub fn end(&mut self) -> Result<Costs> {
        let cores = CoreCounters::read(&self.cpus).zip(self.cores_before.take());
        let cores = cores.map(|(now, then)| now.since(&then));
        let deadline = Instant::now() + SETTLE_LIMIT;
        let first = self.snapshot();
        let mut latest = None;
        while latest.as_ref().unwrap_or(&first).running && Instant::now() < deadline {
            thread::sleep(Duration::from_micros(500));
            latest = Some(self.snapshot());
        }
        if let Some(code) = self.exit_code() {
            bail!("it exited with status {code} during a round");
        }
        self.paused = latest.as_ref().is_some_and(|latest| latest.running);
        if self.paused {
            tree::signal(self.guard.id(), Signal::STOP);
        }
        let after = latest
            .filter(|_| !self.paused && !self.lingers)
            .unwrap_or(first);
        Ok(Costs {
            paused: self.paused,
            steal_seconds: cores.map(|cores| cores.stolen_seconds),
            cores,
            ..after.since(&self.before)
        })
    }

    /// What it has spent since this was last asked. It goes on running.
    pub fn spent(&mut self) -> Result<Costs> {
        if let Some(code) = self.exit_code() {
            bail!(
                "it exited with status {code}; the end of its output: {}",
                last_lines(&self.tail.whole())
            );
        }
        let now = self.snapshot();
        let spent = now.since(&self.before);
        self.before = now;
        Ok(spent)
    }

    pub fn memory(&self) -> Memory {
        crate::system::settled_memory(self.guard.id())
    }

    pub fn begin_syscall_count(&mut self) -> Result<()> {
        self.syscall_counter = Some(SyscallCounter::start(&self.cpus)?);
        Ok(())
    }

    pub fn end_syscall_count(&mut self) -> Result<BTreeMap<String, f64>> {
        self.syscall_counter
            .take()
            .context("nothing was being counted")?
            .finish(self.guard.id())
    }

    pub fn begin_profile(&mut self) -> Result<()> {
        self.profiler = Some(Profiler::start(self.guard.id())?);
        Ok(())
    }

    pub fn end_profile(&mut self) -> Result<Profile> {
        self.profiler
            .take()
            .context("nothing was being sampled")?
            .finish()
    }

    pub fn stop(mut self) -> Stopped {
        self.halt();
        Stopped {
            output: self.tail.whole(),
            limit_reached: ready::limit_reached(&self.tail.text()),
        }
    }

    fn halt(&mut self) {
        drop(self.guard.stdin.take());
        let guard = Pid::from_child(&self.guard);
        let _ = rustix::process::waitid(
            WaitId::Pid(guard),
            WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
        );
        // In case someone killed the guard itself.
        let _ = rustix::process::kill_process_group(guard, Signal::KILL);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.halt();
        let _ = self.guard.wait();
    }
}
