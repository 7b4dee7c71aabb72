//! One `ioduel compare` in a folder of its own, and every process that it leads to.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{panic, thread};

use ioduel_results::{Cell, CellView, Comparison, Results};
use libtest_mimic::Trial;
use procfs::process::Process;
use rustix::process::{self, Pid, Signal};
use rustix::thread::UnshareFlags;
use tempfile::TempDir;

use crate::support;

/// Every process of a run inherits this variable, wherever it ends up in the process tree.
pub const MARK: &str = "IODUEL_TEST_RUN";
pub const BRIEF: &str = "-c 4 -d 100ms --rounds 2 --warmup 20ms";
/// Goes on until a test ends it.
pub const ENDLESS: &str = "-c 4 -d 100ms --rounds 500 --warmup 20ms";
const LIMIT: Duration = Duration::from_secs(60);

/// Makes a trial of each function, under its name. A test may be marked `#[slow]`.
#[macro_export]
macro_rules! trials {
    ($($(#[$mark:ident])? $test:ident),* $(,)?) => {
        vec![$($(::ioduel_test_support::$mark)?($crate::run::trial(stringify!($test), $test))),*]
    };
}
pub use trials;

/// On a new thread, so that a test may change its namespaces and CPUs.
pub fn trial(name: &str, test: fn()) -> Trial {
    support::trial(name, move || {
        if let Err(cause) = thread::spawn(test).join() {
            panic::resume_unwind(cause);
        }
    })
}

pub fn needs_root(trial: Trial, programs: &[&str]) -> Trial {
    if process::geteuid().is_root() {
        support::needs(trial, programs)
    } else {
        support::leave_out(trial, "it needs root")
    }
}

/// Gives this thread and its children mounts of their own, and the namespaces in `more`.
pub fn unshare(more: UnshareFlags) {
    // SAFETY: the descriptor table stays shared.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS | more) }.unwrap();
    shell("mount --make-rprivate /");
}

#[track_caller]
pub fn shell(script: &str) {
    let status = Command::new("sh").args(["-ec", script]).status().unwrap();
    assert!(status.success(), "{script}");
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub fn cell<'a>(results: &'a Results, model: &str) -> &'a Cell {
    entry(results, model).cell
}

/// The entry at the first point that has it, with its summary.
#[track_caller]
pub fn entry<'a>(results: &'a Results, model: &str) -> CellView<'a> {
    let entry = results.cells().find(|entry| entry.label() == model);
    entry.expect("the entry has a cell")
}

/// The cells of every point, the probes too, but for those that are unavailable.
pub fn cells(results: &Results) -> Vec<&Cell> {
    let all = (results.measurements.points.iter()).flat_map(|point| &point.cells);
    all.filter(|cell| cell.unavailable.is_none()).collect()
}

pub fn comparisons(results: &Results) -> impl Iterator<Item = &Comparison> {
    (results.analysis.points.iter()).flat_map(|point| &point.comparisons)
}

/// The cell has both rounds of a [`BRIEF`] run, with replies and no errors.
#[track_caller]
pub fn assert_sound(cell: &Cell) {
    assert_eq!((&cell.failure, cell.rounds.len()), (&None, 2));
    for round in &cell.rounds {
        let tally = &round.measurement.tally;
        assert!(tally.requests > 0, "{}", cell.label);
        assert!(tally.errors.is_empty(), "{:?}", tally.errors);
    }
}

pub fn kill(process: &Process) {
    let _ = process::kill_process(Pid::from_raw(process.pid).unwrap(), Signal::KILL);
}

pub struct Run(TempDir);

impl Default for Run {
    fn default() -> Run {
        Run::new()
    }
}

impl Run {
    pub fn new() -> Run {
        let folder = TempDir::new().unwrap();
        // For the runs that are not root's.
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        Run(folder)
    }

    pub fn folder(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn script(&self, name: &str, text: &str) {
        fs::write(self.path(name), format!("#!/bin/sh\n{text}\n")).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o755)).unwrap();
    }

    /// `flags` are split as a shell would.
    pub fn compare(&self, flags: &str) -> Command {
        self.compare_by(support::ioduel(), flags)
    }

    /// `command` is ioduel, or ends in it.
    pub fn compare_by(&self, mut command: Command, flags: &str) -> Command {
        command
            .args(["compare", "--out", "out"])
            .args(shlex::split(flags).unwrap())
            .current_dir(self.folder())
            .env(MARK, self.folder())
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(File::create(self.path("stdout")).unwrap())
            .stderr(File::create(self.path("stderr")).unwrap());
        command
    }

    /// Runs to the end, which must come with `code` and leave no process.
    #[track_caller]
    pub fn expect(&self, code: i32, command: &mut Command) {
        assert_eq!(self.finish(command.spawn().unwrap()), Some(code));
    }

    /// The exit code, once every process of the run has gone.
    #[track_caller]
    pub fn finish(&self, mut child: Child) -> Option<i32> {
        let start = Instant::now();
        while child.try_wait().unwrap().is_none() {
            assert!(start.elapsed() < LIMIT, "the comparison does not end");
            thread::sleep(Duration::from_millis(10));
        }
        support::wait_until("no process is left", || self.processes().is_empty());
        child.wait().unwrap().code()
    }

    /// Returns in a later round than the first, with a server up.
    pub fn under_way(&self, command: &mut Command) -> Child {
        let child = command.spawn().unwrap();
        support::wait_until("a round is saved", || {
            ioduel_analysis::open(&self.path("out"))
                .is_ok_and(|results| cells(&results).iter().any(|cell| !cell.rounds.is_empty()))
        });
        support::wait_until("a server runs", || !self.running("serve").is_empty());
        child
    }

    pub fn results(&self) -> Results {
        ioduel_analysis::open(&self.path("out")).unwrap()
    }

    /// After an early end: every entry has the same whole rounds, and `report` draws them.
    pub fn assert_rounds_kept(&self) {
        let results = self.results();
        let rounds = cells(&results)[0].rounds.len();
        assert!(!results.measurements.finished && rounds > 0);
        let mut report = support::ioduel();
        report.arg("report").arg(self.path("out/results.json"));
        let report = report.output().unwrap();
        assert!(report.status.success(), "{report:?}");
        for cell in cells(&results) {
            assert_eq!((&cell.failure, cell.rounds.len()), (&None, rounds));
            has(&String::from_utf8_lossy(&report.stdout), &cell.label);
        }
    }

    /// Standard output with its wrapping undone.
    pub fn table(&self) -> String {
        let text = self.read("stdout");
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn processes(&self) -> Vec<Process> {
        let marked = |process: &Process| {
            let mark = process
                .environ()
                .ok()
                .and_then(|mut all| all.remove(OsStr::new(MARK)));
            mark.is_some_and(|mark| mark == self.folder())
        };
        let all = procfs::process::all_processes().unwrap();
        all.flatten().filter(marked).collect()
    }

    /// The processes whose first argument is `command`.
    pub fn running(&self, command: &str) -> Vec<Process> {
        let mut processes = self.processes();
        processes.retain(|process| {
            let words = process.cmdline().unwrap_or_default();
            words.get(1).is_some_and(|word| word == command)
        });
        processes
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}{}", self.read("stdout"), self.read("stderr"));
        }
        for process in self.processes() {
            eprintln!("left over: {:?}", process.cmdline());
            kill(&process);
        }
    }
}
