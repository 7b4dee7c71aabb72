//! `ioduel compare` on one machine, with bad servers and in bad surroundings.

mod abilities;
mod disturbed;
mod endings;
mod externals;
mod files;
mod instruments;
mod mirror;
mod mistakes;
mod reads;
mod servers;
mod services;
mod surroundings;
mod sweeps;
mod tls;
mod upstreams;
mod verdicts;

use ioduel_test_support::{self as support, certificates, daemon};
use ioduel_tests::{mock, run};
use libtest_mimic::Arguments;

fn main() {
    support::set_ioduel_path(env!("CARGO_BIN_EXE_ioduel-under-test"));
    abilities::be_another_build_if_asked();
    mock::serve_if_asked();
    let trials = [
        disturbed::all(),
        externals::all(),
        servers::all(),
        services::all(),
        mistakes::all(),
        upstreams::all(),
        tls::all(),
        files::all(),
        abilities::all(),
        endings::all(),
        surroundings::all(),
        sweeps::all(),
        instruments::all(),
        verdicts::all(),
        mirror::all(),
        reads::all(),
    ];
    let trials = trials.into_iter().flatten().collect();
    // They mostly wait.
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(4);
    libtest_mimic::run(&arguments, trials).exit();
}
