//! `bench/steered`, which makes two hosts of one machine.

use std::process::Command;

use libtest_mimic::Trial;

use crate::run::{self, BRIEF, Run, assert_sound, cells};

pub fn all() -> Vec<Trial> {
    let trial = run::trial("steered_load_crosses_a_link", steered_load_crosses_a_link);
    vec![run::needs_root(trial, &["ip", "mount", "unshare"])]
}

fn steered_load_crosses_a_link() {
    let (run, allowed) = (Run::new(), rustix::thread::sched_getaffinity(None).unwrap());
    let cpus: Vec<_> = (0..1024).filter(|&cpu| allowed.is_set(cpu)).collect();
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../bench/steered"));
    script.arg(crate::support::ioduel_path());
    script.args([cpus[cpus.len() - 1], cpus[0]].map(|cpu| cpu.to_string()));
    let flags = format!("{BRIEF} --models epoll --requests-per-connection 1");
    run.expect(0, &mut run.compare_by(script, &flags));
    let results = run.results();
    assert_sound(cells(&results)[0]);
    let network = results.measurements.environment.facts["network"].as_deref();
    assert_eq!(network, Some("between hosts"));
}
