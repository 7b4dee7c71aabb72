//! The files that servers serve: where they lie, and that generated ones never outlast a run.

use std::fs;

use libtest_mimic::Trial;
use rustix::process::{self, Pid, Signal};
use rustix::thread::UnshareFlags;

use crate::run::{self, ENDLESS, Run, has, kill, trials};

pub fn all() -> Vec<Trial> {
    let mut all = trials![a_killed_run_leaves_no_generated_files];
    let mounts = trials![an_unfair_file_system_is_avoided_or_named].into_iter();
    all.extend(mounts.map(|trial| run::needs_root(trial, &["mount"])));
    all
}

const SCENARIO: &str = "format = 1
models = ['epoll']
files = [{ name = 'page', size = 10 }]
request = [{ files = 'page' }]";

fn a_killed_run_leaves_no_generated_files() {
    for victim in ["compare", "worker", "the group"] {
        let run = Run::new();
        fs::write(run.path("files.toml"), SCENARIO).unwrap();
        fs::create_dir(run.path("tmp")).unwrap();
        let mut command = run.compare(&format!("files.toml {ENDLESS}"));
        let child = run.under_way(command.env("TMPDIR", run.path("tmp")));
        let folders = || fs::read_dir(run.path("tmp")).unwrap().count();
        assert_eq!(folders(), 1);
        if victim == "the group" {
            process::kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
        }
        run.running(victim).iter().for_each(kill);
        run.finish(child);
        assert_eq!(folders(), 0, "{victim}");
    }
}

/// No kernel can try a read on ramfs without blocking.
fn an_unfair_file_system_is_avoided_or_named() {
    run::unshare(UnshareFlags::empty());
    run::shell("mount -t ramfs none /var/tmp");
    let measure = |flags: &str, folder: Option<&str>| {
        let run = Run::new();
        fs::write(run.path("files.toml"), SCENARIO).unwrap();
        let mut command = run.compare(&format!("{flags} -c 2 -n 10 --rounds 1 --warmup 0"));
        command
            .env_remove("TMPDIR")
            .envs(folder.map(|folder| ("TMPDIR", folder)));
        run.expect(0, &mut command);
        let facts = run.results().measurements.environment.facts;
        (facts["file_system"].clone().unwrap(), run.read("stderr"))
    };
    assert_ne!(measure("files.toml", None).0, "ramfs");
    fs::write("/var/tmp/page", "text").unwrap();
    for (name, said) in [
        measure("files.toml", Some("/var/tmp")),
        measure("--models epoll --root /var/tmp --path /files/page", None),
    ] {
        assert_eq!(name, "ramfs");
        has(
            &said,
            "on ramfs, where io_uring hands every read to a kernel thread",
        );
    }
}
