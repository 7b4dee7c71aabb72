//! Machines that lack something: room, rights, io_uring, cores, or a reader.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::process::Command;

use libtest_mimic::Trial;
use rustix::thread::{self, CpuSet, UnshareFlags};

use crate::run::{self, BRIEF, Run, assert_sound, cell, cells, has, trials};
use crate::support;
use rustix::process::Resource;

pub fn all() -> Vec<Trial> {
    let mut all = trials![
        earlier_results_are_never_overwritten,
        an_unwritable_folder_is_found_before_the_run,
        closed_pipes_are_no_panic,
        #[slow]
        without_io_uring_the_other_models_run,
        doctor_names_a_blocked_io_uring,
        #[slow]
        it_works_unprivileged,
        it_works_on_one_core,
        little_locked_memory_gives_every_entry_the_epoll_engine,
    ];
    let mounts = trials![a_full_disk_is_found_before_the_run].into_iter();
    all.extend(mounts.map(|trial| run::needs_root(trial, &["mount"])));
    all
}

fn refused_before_the_run(run: &Run, prepare: fn(&mut Command), why: &str) {
    let mut command = run.compare(&format!("{BRIEF} --external 'a=touch started'"));
    prepare(&mut command);
    run.expect(2, &mut command);
    has(&run.read("stderr"), why);
    has(&run.read("stderr"), "choose another --out");
    assert!(!run.path("started").exists());
}

fn earlier_results_are_never_overwritten() {
    let run = Run::new();
    run.expect(0, &mut run.compare(&format!("{BRIEF} --models epoll")));
    let earlier = run.read("out/results.json");
    refused_before_the_run(&run, |_| {}, "an earlier run's results");
    assert_eq!(run.read("out/results.json"), earlier);

    // Two at once, so that their dated names collide.
    let flags = format!("compare {BRIEF} --models epoll");
    let runs = [(); 2].map(|()| {
        let mut command = support::ioduel();
        command.args(flags.split(' ')).current_dir(run.folder());
        std::thread::spawn(move || command.output().unwrap())
    });
    for output in runs.map(|run| run.join().unwrap()) {
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(fs::read_dir(run.path("results")).unwrap().count(), 2);
}

fn an_unwritable_folder_is_found_before_the_run() {
    let run = Run::new();
    DirBuilder::new()
        .mode(0o555)
        .create(run.path("out"))
        .unwrap();
    refused_before_the_run(&run, support::unprivileged, "Permission denied");
}

fn a_full_disk_is_found_before_the_run() {
    let run = Run::new();
    let out = format!("'{}/out'", run.folder());
    run::unshare(UnshareFlags::empty());
    run::shell(&format!(
        "mkdir {out}; mount -t tmpfs -o size=4k none {out}"
    ));
    refused_before_the_run(&run, |_| {}, "is full");
    run::shell(&format!("umount {out}"));
}

fn closed_pipes_are_no_panic() {
    let run = Run::new();
    let closed = || std::io::pipe().unwrap().1;
    let mut command = run.compare(&format!("{BRIEF} --models epoll,poll"));
    run.expect(0, command.stdout(closed()).stderr(closed()));
    assert!(run.results().measurements.finished);
    let mut report = support::ioduel();
    report.arg("report").arg(run.path("out/results.json"));
    run.expect(0, report.stdout(closed()).stderr(closed()));
}

fn without_io_uring_the_other_models_run() {
    let run = Run::new();
    let mut command = run.compare("-d 100ms --rounds 2");
    support::block_io_uring(&mut command);
    run.expect(0, &mut command);
    let results = run.results();
    for point in results.points() {
        assert_sound(point.cell("epoll").unwrap().cell);
    }
    assert!(
        cells(&results)
            .iter()
            .all(|cell| cell.family == ioduel_results::Family::Readiness)
    );
    let reason = cell(&results, "uring").unavailable.as_ref().unwrap();
    has(reason, "seccomp");
    has(&run.table(), reason);
}

fn doctor_names_a_blocked_io_uring() {
    let mut command = support::ioduel();
    support::block_io_uring(command.arg("doctor"));
    let text = String::from_utf8(command.output().unwrap().stdout).unwrap();
    has(&text, "io_uring is blocked");
    has(&text, "seccomp");
}

fn it_works_unprivileged() {
    let run = Run::new();
    let mut command = run.compare("-c 1100 -d 100ms --rounds 2 --profile");
    support::unprivileged(&mut command);
    run.expect(0, &mut command);
    let results = run.results();
    assert_eq!(
        results.measurements.environment.facts["root"].as_deref(),
        Some("false")
    );
    assert_eq!(results.plan.points[0].in_flight, 1100);
    for reason in results
        .cells()
        .filter_map(|entry| entry.cell.unavailable.as_ref())
    {
        has(reason, "io_uring");
        assert!(io_uring::IoUring::new(1).is_err(), "{reason}");
    }
    let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let paranoid: i32 = paranoid.trim().parse().unwrap();
    let note = |start| {
        results
            .measurements
            .notes
            .iter()
            .find(|note| note.starts_with(start))
    };
    for cell in cells(&results) {
        assert_sound(cell);
        if paranoid > 0 {
            assert_eq!(cell.syscalls, None);
            has(note("System calls were not counted").unwrap(), "needs root");
        }
        // perf would sample user mode alone, which reads as a kernel that costs nothing.
        if paranoid > 1 {
            assert!(cell.profile.is_none());
            let remedy = support::program("perf").map_or("install perf", |_| "paranoid");
            has(note("There is no profile").unwrap(), remedy);
        }
    }
}

fn it_works_on_one_core() {
    let mut one = CpuSet::new();
    one.set(thread::sched_getcpu());
    thread::sched_setaffinity(None, &one).unwrap();
    let run = Run::new();
    run.expect(0, &mut run.compare(&format!("{BRIEF} --models epoll,poll")));
    cells(&run.results()).into_iter().for_each(assert_sound);
    has(&run.read("stderr"), "share one core");
    has(&run.table(), "share one core");

    let (cpu, run) = (thread::sched_getcpu(), Run::new());
    run.expect(2, &mut run.compare(&format!("--server-cpus {}", cpu + 1)));
    has(&run.read("stderr"), &format!("may use only CPU {cpu} "));
}

/// There is room for one ring, and not for one each.
fn little_locked_memory_gives_every_entry_the_epoll_engine() {
    let run = Run::new();
    let mut command = run.compare(&format!("{BRIEF} --models a=epoll,b=epoll,c=epoll"));
    support::limit(&mut command, Resource::Memlock, 64 << 10);
    support::unprivileged(&mut command);
    run.expect(0, &mut command);
    let results = run.results();
    cells(&results).into_iter().for_each(assert_sound);
    let engine = &results.measurements.environment.load_hosts[0]["load_engine"];
    assert_eq!(engine.as_deref(), Some("epoll"));
}
