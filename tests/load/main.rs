//! The load generator against mock servers, good and bad, and against nginx.

mod command_line;
mod library;
mod mock;
mod nginx;
mod protocol;
#[path = "../support/mod.rs"]
mod support;
mod timing;

use std::process::Command;

use ioduel_results::Measurement;
use libtest_mimic::{Arguments, Trial};

/// A test that takes the name of an engine.
type Case = (&'static str, fn(&str));

/// Pairs each function with its name.
macro_rules! cases {
    ($($test:ident),* $(,)?) => { &[$((stringify!($test), $test)),*] };
}
use cases;

/// How a run of `ioduel load` ended.
struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Outcome {
    fn of(command: &mut Command) -> Outcome {
        let output = command.output().unwrap();
        Outcome {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// The JSON on stdout, checked for what must hold of every run.
    #[track_caller]
    fn measurement(&self) -> Measurement {
        let measurement: Measurement = serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}; stderr: {}", self.stderr));
        let tally = &measurement.tally;
        assert_eq!(tally.scheduled, tally.requests + tally.error_count());
        assert_eq!(
            self.code,
            Some((tally.requests == 0).into()),
            "{}",
            self.stderr
        );
        measurement
    }
}

fn command(url: &str, flags: &str) -> Command {
    let mut command = support::ioduel();
    command.args(["load", url]).args(flags.split_whitespace());
    command
}

fn run(engine: &str, url: &str, flags: &str) -> Outcome {
    Outcome::of(command(url, flags).args(["--engine", engine, "--json", "-"]))
}

/// The replies, then the errors by kind: `90 + 10 timeout`.
fn outcomes(measurement: &Measurement) -> String {
    let errors = measurement.tally.errors.iter();
    errors.fold(
        measurement.tally.requests.to_string(),
        |text, (kind, count)| format!("{text} + {count} {kind}"),
    )
}

fn main() {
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
            [timing::CASES, protocol::CASES, library::CASES]
                .concat()
                .iter()
                .map(trial),
        );
        trials.extend(
            nginx::CASES
                .iter()
                .map(|case| support::needs(trial(case), &["nginx"])),
        );
    }
    trials.extend(
        command_line::TESTS
            .iter()
            .map(|&(name, test)| support::trial(name, test)),
    );
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
