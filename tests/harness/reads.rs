//! The data file of `compare --depth`, and what a run says of its disk.

use std::fs;
use std::os::unix::fs::MetadataExt;

use ioduel_results::Metric;
use libtest_mimic::Trial;
use rustix::thread::UnshareFlags;

use crate::run::{self, BRIEF, ENDLESS, Run, assert_sound, comparisons, has, kill, trials};

pub fn all() -> Vec<Trial> {
    let mut all = trials![
        the_depth_is_swept_and_judged_by_cpu_per_read,
        the_file_is_written_in_full_and_outlasts_no_run
    ];
    let mounts = trials![a_file_system_that_will_not_do_is_named].into_iter();
    all.extend(mounts.map(|trial| run::needs_root(trial, &["mount"])));
    all
}

fn the_depth_is_swept_and_judged_by_cpu_per_read() {
    let run = Run::new();
    let flags =
        format!("{BRIEF} --models epoll,epoll:reads=inline --data-size 1MiB --sweep depth=1,200");
    run.expect(0, &mut run.compare(&flags));
    let results = run.results();
    for (entry, depth) in results.cells().zip([1.0, 1.0, 200.0, 200.0]) {
        assert_sound(entry.cell);
        assert_eq!(
            (&entry.point.workload.metric, &entry.cell.limit_reached),
            (&Metric::CpuPerRead, &None)
        );
        let [read, request] = [Metric::CpuPerRead, Metric::Cpu]
            .map(|metric| entry.summary.figure(&metric).unwrap().value);
        assert!((request / read - depth).abs() < 1e-6);
    }
    assert!(comparisons(&results).all(|pair| pair.controlled));
}

fn the_file_is_written_in_full_and_outlasts_no_run() {
    let run = Run::new();
    fs::create_dir(run.path("tmp")).unwrap();
    let mut command = run.compare(&format!("epoll --data-size 3MiB {ENDLESS}"));
    let child = run.under_way(command.env("TMPDIR", run.path("tmp")));
    let folders = || fs::read_dir(run.path("tmp")).unwrap();
    let file = folders()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("data")
        .metadata()
        .unwrap();
    assert!(file.len() == 3 << 20 && file.blocks() * 512 >= file.len());
    run.running("worker").iter().for_each(kill);
    run.finish(child);
    assert_eq!(folders().count(), 0);
}

fn a_file_system_that_will_not_do_is_named() {
    run::unshare(UnshareFlags::empty());
    for (mount, size, words) in [
        ("tmpfs -o size=100m", "90MiB", "lower --data-size"),
        // Linux before 6.6 refuses it there, and later ones ignore it.
        ("tmpfs -o size=100m", "1MiB", "O_DIRECT"),
    ] {
        run::shell(&format!("mount -t {mount} none /var/tmp"));
        let run = Run::new();
        let mut command = run.compare(&format!(
            "epoll {BRIEF} --page-cache off --data-size {size}"
        ));
        run.finish(command.env("TMPDIR", "/var/tmp").spawn().unwrap());
        has(
            &run.read("stderr")
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            words,
        );
    }
}
