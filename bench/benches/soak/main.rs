//! The checks of every model that take too long for `cargo test`.
//!
//! `cargo bench --bench soak` runs them all; `-- scaling`, `-- cap` or `-- soak` runs one.

mod cap;
mod scaling;
mod soak;
mod traffic;

use std::process::{Command, ExitCode};

use ioduel_server_tests::root;
use ioduel_test_support as support;
use rustix::process::{Resource, getrlimit, setrlimit};
use serde::Deserialize;

#[derive(Deserialize)]
struct Model {
    name: String,
    reason: Option<String>,
}

impl Model {
    /// Whether each connection takes a worker, which is a process.
    fn forks(&self) -> bool {
        self.name == "prefork"
    }

    /// `wanted`, or as many as it takes to hold `connections`.
    fn workers(&self, wanted: usize, connections: usize) -> usize {
        if self.forks() { connections } else { wanted }
    }

    fn command(&self, workers: usize, connections: usize) -> Command {
        let workers = self.workers(workers, connections).to_string();
        let mut command = support::serve(&self.name, &["--workers", &workers]);
        command.arg("--root").arg(root::path());
        command
    }
}

fn main() -> ExitCode {
    if let Some(code) =
        ioduel_test_process::run_as_ioduel_if_asked(|| ioduel::main(&ioduel::Routes))
    {
        return code;
    }
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    setrlimit(Resource::Nofile, descriptors).unwrap();
    let _root = root::create();

    let listing = support::ioduel().args(["models", "--json"]).output();
    let mut models: Vec<Model> = serde_json::from_slice(&listing.unwrap().stdout).unwrap();
    for model in models.extract_if(.., |model| model.reason.is_some()) {
        eprintln!("leaving out {}: {}", model.name, model.reason.unwrap());
    }
    let parts = [
        ("scaling", scaling::run as fn(&[Model])),
        ("cap", cap::run),
        ("soak", soak::run),
    ];
    let is_named = |part| std::env::args().any(|argument| argument == part);
    let runs_all = !parts.iter().any(|(part, _)| is_named(*part));
    for (part, run) in parts {
        if runs_all || is_named(part) {
            run(&models);
        }
    }
    ExitCode::SUCCESS
}

fn mib(bytes: u64) -> String {
    format!("{:.1}", bytes as f64 / f64::from(1 << 20))
}
