//! Running `ioduel load`, and reading what came of it.

use std::process::Command;

use ioduel_results::Measurement;

use crate::support;

/// How a run of `ioduel load` ended.
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Outcome {
        let output = command.output().unwrap();
        Outcome {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// The JSON on stdout, checked for what must hold of every run.
    #[track_caller]
    pub fn measurement(&self) -> Measurement {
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

pub fn command(url: &str, flags: &str) -> Command {
    let mut command = support::ioduel();
    command.args(["load", url]).args(flags.split_whitespace());
    command
}

pub fn run(engine: &str, url: &str, flags: &str) -> Outcome {
    Outcome::of(command(url, flags).args(["--engine", engine, "--json", "-"]))
}

/// The replies, then the errors by kind: `90 + 10 timeout`.
pub fn outcomes(measurement: &Measurement) -> String {
    let errors = measurement.tally.errors.iter();
    errors.fold(
        measurement.tally.requests.to_string(),
        |text, (kind, count)| format!("{text} + {count} {kind}"),
    )
}
