//! The load generator against mock servers, good and bad, and against nginx.

mod case;
mod command_line;
mod library;
mod mock;
mod nginx;
mod program;
mod protocol;
mod subscribers;
mod timing;
mod tls;

use ioduel_test_support::{self as support, certificates, daemon};
use libtest_mimic::{Arguments, Trial};

use case::{Case, cases};
use program::{Outcome, command, outcomes, run};

fn main() {
    support::set_ioduel_path(env!("CARGO_BIN_EXE_ioduel-under-test"));
    let mut builder = io_uring::IoUring::<io_uring::squeue::Entry>::builder();
    let uring = builder
        .setup_single_issuer()
        .setup_defer_taskrun()
        .build(1)
        .map(drop);
    let mut trials: Vec<Trial> = Vec::new();
    for engine in ["uring", "epoll"] {
        let trial = |&(name, test): &Case| {
            let trial = support::trial(format!("{engine}::{name}"), move || test(engine));
            match &uring {
                Err(error) if engine == "uring" => {
                    support::leave_out(trial, &format!("io_uring: {error}"))
                }
                _ => trial,
            }
        };
        trials.extend(
            [
                timing::CASES,
                protocol::CASES,
                library::CASES,
                subscribers::CASES,
            ]
            .concat()
            .iter()
            .map(trial),
        );
        trials.extend(
            nginx::CASES
                .iter()
                .map(|case| support::needs(trial(case), &["nginx"])),
        );
        trials.extend(
            tls::CASES
                .iter()
                .map(|case| support::needs(trial(case), tls::NEEDS)),
        );
    }
    trials.extend(
        command_line::TESTS
            .iter()
            .map(|&(name, test)| support::trial(name, test)),
    );
    // They mostly wait.
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(4);
    libtest_mimic::run(&arguments, trials).exit();
}
