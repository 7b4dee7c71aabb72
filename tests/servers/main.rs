//! One black-box suite, run against every model and every option.

mod blocks;
mod bursts;
mod check;
mod costs;
mod crowd;
mod embedding;
mod endings;
mod events;
mod exercise;
mod exhaustion;
mod faults;
mod files;
mod kernel;
mod lifecycle;
mod log;
mod loops;
mod memory;
mod model;
mod pools;
mod programs;
mod protocol;
mod replies;
mod requests;
mod routes;
mod timeouts;
mod tls;
mod tools;
mod trace;
mod upstream;
mod waiting;

use std::process::ExitCode;
use std::sync::atomic::Ordering;

use ioduel_server_tests::{client, observe, root, secure, subscriber};
use ioduel_test_support::{self as support, certificates, daemon};
use libtest_mimic::Arguments;
use rustix::process::{Resource, getrlimit, setrlimit};

fn main() -> ExitCode {
    if let Some(code) = programs::serve_if_asked().or_else(embedding::serve_if_asked) {
        return code;
    }

    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    setrlimit(Resource::Nofile, descriptors).unwrap();

    let mut arguments = Arguments::from_args();
    // Most tests spend their time waiting, so the count of cores is no guide.
    arguments.test_threads.get_or_insert(12);

    let topics = [
        exhaustion::CHECKS,
        bursts::CHECKS,
        memory::CHECKS,
        &check::with("log", log::CHECKS),
        &check::with("calls", pools::CHECKS),
        &check::with("calls", replies::CHECKS),
        events::CHECKS,
        events::PLAIN_CHECKS,
        waiting::CHECKS,
        routes::CHECKS,
        protocol::CHECKS,
        costs::CHECKS,
        loops::CHECKS,
        endings::CHECKS,
        &check::with("files", files::CHECKS),
        &check::with("blocks", blocks::CHECKS),
        timeouts::CHECKS,
        kernel::CHECKS,
        faults::CHECKS,
        lifecycle::CHECKS,
        embedding::CHECKS,
        tools::CHECKS,
        tls::CHECKS,
        &check::through_tls(&[routes::CHECKS, faults::CHECKS, events::CHECKS].concat()),
    ];
    let _root = root::create();
    let conclusion = libtest_mimic::run(&arguments, check::trials(&topics.concat()));
    if let millis @ 1.. = observe::SLOWEST_RECOVERY.load(Ordering::Relaxed) {
        println!("the slowest answer to a newcomer after a fault took {millis} ms");
    }
    conclusion.exit_code()
}
