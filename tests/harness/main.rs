//! `ioduel compare` on one machine, with bad servers and in bad surroundings.

mod abilities;
#[path = "../support/certificates.rs"]
mod certificates;
#[path = "../support/daemon.rs"]
mod daemon;
mod disturbed;
mod endings;
mod externals;
mod files;
mod instruments;
mod mock;
mod run;
mod servers;
#[path = "../support/mod.rs"]
mod support;
mod surroundings;
mod tls;
mod upstreams;

use libtest_mimic::Arguments;

fn main() {
    abilities::be_another_build_if_asked();
    upstreams::be_the_example_if_asked();
    mock::serve_if_asked();
    let trials = [
        disturbed::all(),
        externals::all(),
        servers::all(),
        upstreams::all(),
        tls::all(),
        files::all(),
        abilities::all(),
        endings::all(),
        surroundings::all(),
        instruments::all(),
    ];
    let trials = trials.into_iter().flatten().collect();
    // They mostly wait.
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(4);
    libtest_mimic::run(&arguments, trials).exit();
}
