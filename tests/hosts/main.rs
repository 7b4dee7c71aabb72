//! `ioduel compare` across hosts: real `sshd`s in network namespaces, and a real one-node Slurm.

mod names;
mod network;
mod slurm;
mod ssh;
mod steered;

use ioduel_test_support as support;
use ioduel_tests::{mock, run};
use libtest_mimic::Arguments;

fn main() {
    support::set_ioduel_path(env!("CARGO_BIN_EXE_ioduel-under-test"));
    mock::serve_if_asked();
    let trials = [ssh::all(), slurm::all(), names::all(), steered::all()];
    let trials = trials.into_iter().flatten().collect();
    // They mostly wait.
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(4);
    libtest_mimic::run(&arguments, trials).exit();
}
