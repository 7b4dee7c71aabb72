//! `ioduel compare` across hosts: real `sshd`s in network namespaces, and a real one-node Slurm.

#[path = "../harness/mock.rs"]
mod mock;
mod names;
mod network;
#[path = "../harness/run.rs"]
mod run;
mod slurm;
mod ssh;
mod steered;
#[path = "../support/mod.rs"]
mod support;

use libtest_mimic::Arguments;

fn main() {
    mock::serve_if_asked();
    let trials = [ssh::all(), slurm::all(), names::all(), steered::all()];
    let trials = trials.into_iter().flatten().collect();
    // They mostly wait.
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(4);
    libtest_mimic::run(&arguments, trials).exit();
}
