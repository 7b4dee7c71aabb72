//! `ioduel compare` on one machine, with bad servers and in bad surroundings.

mod endings;
mod instruments;
mod mock;
mod run;
mod servers;
#[path = "../support/mod.rs"]
mod support;
mod surroundings;

use libtest_mimic::Arguments;

fn main() {
    mock::serve_if_asked();
    let trials = [
        servers::all(),
        endings::all(),
        surroundings::all(),
        instruments::all(),
    ];
    let trials = trials.into_iter().flatten().collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
