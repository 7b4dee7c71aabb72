//! `cargo bench --bench calibration [-- SECTION...]`: measures cases whose right answer is known.

mod chance;
mod disk;
mod generator;
mod planted;
mod run;

use std::process::ExitCode;

use ioduel_test_process as support;

const SECTIONS: [(&str, fn()); 15] = [
    ("default", chance::default_run),
    ("itself", chance::itself),
    ("neighbour", chance::neighbour),
    ("tails", planted::tails),
    ("planted", planted::cpu),
    ("gate", planted::gate),
    ("turns", chance::turns),
    ("tax", planted::tax),
    ("limits", generator::limits),
    ("freeze", generator::freeze),
    ("counts", generator::counts),
    ("lateness", generator::lateness),
    ("wrk", generator::wrk),
    ("bare", generator::bare),
    ("fio", disk::fio),
];

fn main() -> ExitCode {
    if let Some(code) = planted::serve_if_asked() {
        return code;
    }
    if let Some(code) = support::run_as_ioduel_if_asked(|| ioduel::main(&ioduel::Routes)) {
        return code;
    }
    let asked: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    for (name, run) in SECTIONS
        .iter()
        .filter(|(name, _)| asked.is_empty() || asked.iter().any(|word| word == name))
    {
        println!("{name}:");
        run();
    }
    ExitCode::SUCCESS
}
