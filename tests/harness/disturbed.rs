//! Machines that hold a run back: a neighbour, a quota, a suspension, a tax.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, panic, thread};

use ioduel_results::{CellView, Limit, Verdict};
use ioduel_sys::cpus::CpuList;
use libtest_mimic::Trial;
use rustix::process::{self, Pid, Signal};

use crate::run::{BRIEF, Run, cells, comparisons, entry, has, trials};
use crate::support;

pub fn all() -> Vec<Trial> {
    let mut all = trials![
        a_suspended_round_is_redone_and_blames_no_server,
        the_machine_is_priced_and_the_tax_reaches_any_server
    ];
    let busy = trials![
        #[slow]
        a_busy_loop_beside_the_generator_earns_no_pass
    ]
    .into_iter();
    all.extend(busy.map(|trial| match CpuList::of(None).unwrap().0.len() {
        1 => support::leave_out(trial, "it needs two CPUs"),
        _ => trial,
    }));
    let limited = trials![
        #[slow]
        a_quota_on_an_ancestor_is_named_and_earns_no_pass
    ]
    .into_iter();
    all.extend(limited.map(|trial| match Cgroup::with_quota("probe") {
        Some(_) => trial,
        None => support::leave_out(trial, "it needs to make a cgroup with a CPU quota"),
    }));
    all
}

/// Two equal entries, under a gate that nothing but contention could keep them from passing.
const GATED: &str =
    "--models a=epoll,b=epoll -c 16 -d 300ms --rounds 3 --warmup 10ms --fail-over 90";

fn assert_no_pass(run: &Run, command: &mut Command) {
    run.expect(4, command);
    let results = run.results();
    for entry in results.cells() {
        assert_eq!(entry.summary.limited_by, Some(Limit::Contended));
    }
    assert!(comparisons(&results).all(|pair| pair.verdict != Verdict::Tie));
}

fn a_busy_loop_beside_the_generator_earns_no_pass() {
    let (run, done) = (Run::new(), AtomicBool::new(false));
    let cpu = CpuList::of(None).unwrap().0[0];
    thread::scope(|scope| {
        scope.spawn(|| {
            CpuList(vec![cpu]).pin(None).unwrap();
            while !done.load(Ordering::Relaxed) {
                std::hint::spin_loop();
            }
        });
        let outcome = panic::catch_unwind(|| {
            assert_no_pass(
                &run,
                &mut run.compare(&format!("{GATED} --load-cpus {cpu}")),
            )
        });
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

/// A cgroup of 0.3 CPUs, with a child that has no quota of its own.
struct Cgroup(PathBuf);

impl Cgroup {
    fn with_quota(name: &str) -> Option<Self> {
        let versions = [
            ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us"),
            ("/sys/fs/cgroup", "cpu.max"),
        ];
        versions.into_iter().find_map(|(top, file)| {
            let group = Self(format!("{top}/ioduel-{}-{name}", std::process::id()).into());
            fs::create_dir(&group.0).ok()?;
            let limit = Some(group.0.join(file)).filter(|file| file.exists())?;
            fs::write(limit, "30000").ok()?;
            fs::create_dir(group.0.join("child")).ok().map(|()| group)
        })
    }

    fn ioduel(&self) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", r#"echo $$ >"$0/child/cgroup.procs"; exec "$@""#]);
        command.arg(&self.0).arg(crate::support::ioduel_path());
        command
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(self.0.join("child"));
        let _ = fs::remove_dir(&self.0);
    }
}

fn a_quota_on_an_ancestor_is_named_and_earns_no_pass() {
    let (group, run) = (Cgroup::with_quota("run").unwrap(), Run::new());
    let doctor = group.ioduel().arg("doctor").output().unwrap();
    has(&String::from_utf8_lossy(&doctor.stdout), "0.30 CPUs");
    assert_no_pass(&run, &mut run.compare_by(group.ioduel(), GATED));
    has(&run.read("stderr"), "CPU quota is 0.30 CPUs");
}

fn a_suspended_round_is_redone_and_blames_no_server() {
    let run = Run::new();
    let mut command = run.compare("--models epoll -c 4 -d 500ms --rounds 500 --timeout 2s");
    let child = run.under_way(&mut command);
    let signal = |signal| process::kill_process_group(Pid::from_child(&child), signal).unwrap();
    let saved = || cells(&run.results())[0].rounds.len();
    // A stop between two rounds spoils neither.
    while run.results().measurements.redone_rounds == 0 {
        signal(Signal::STOP);
        let before = saved();
        thread::sleep(Duration::from_millis(2100));
        signal(Signal::CONT);
        support::wait_until("another round is saved", || saved() > before);
    }
    signal(Signal::INT);
    assert_eq!(run.finish(child), Some(130));
    let results = run.results();
    let CellView { cell, summary, .. } = entry(&results, "epoll");
    assert!(summary.faults.is_empty(), "{:?}", summary.faults);
    assert!(
        cell.rounds
            .iter()
            .map(|round| round.round)
            .eq(1..=cell.rounds.len() as u64)
    );
    has(&run.read("stderr"), "the run was suspended");
}

fn the_machine_is_priced_and_the_tax_reaches_any_server() {
    let run = Run::new();
    let server = r#"grep Seccomp_filters /proc/self/status >>filters; exec "$IODUEL" serve epoll --listen $HOST:$PORT"#;
    let flags = format!("{BRIEF} --external 'a={server}' --sweep syscall-tax=0,1us");
    run.expect(0, &mut run.compare(&flags));
    let counts = run.read("filters");
    let counts: Vec<u32> = counts
        .split_whitespace()
        .filter_map(|word| word.parse().ok())
        .collect();
    assert!(counts[0] < counts[counts.len() - 1], "{counts:?}");
    let results = run.results();
    let taxes: Vec<_> = results
        .measurements
        .points
        .iter()
        .map(|point| point.syscall_tax_ns.unwrap())
        .collect();
    assert!(taxes[0] == 0.0 && taxes[1] > 0.0, "{taxes:?}");
    let machine = results.measurements.machine.unwrap();
    assert!(machine.syscall_ns > 0.0 && (0.0..=1.0).contains(&machine.stalled_share));
}
