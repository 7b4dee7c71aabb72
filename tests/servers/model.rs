//! The models under test, and which checks run on which of their options.

use std::collections::BTreeMap;
use std::process::Command;

use libtest_mimic::Trial;
use serde::Deserialize;

use crate::root;
use crate::support::{self, Server};

const PREFORK_PROCESSES: usize = 24;

/// A row of `ioduel models --json`, with at most one option changed.
#[derive(Clone, Deserialize)]
pub struct Model {
    pub name: String,
    pub family: String,
    pub options: BTreeMap<String, Vec<String>>,
    available: bool,
    reason: Option<String>,
    #[serde(skip)]
    changed: Option<(String, String)>,
}

impl Model {
    /// The model as a user names it.
    pub fn spec(&self) -> String {
        match &self.changed {
            Some((option, value)) => format!("{}:{option}={value}", self.name),
            None => self.name.clone(),
        }
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        match &self.changed {
            Some((option, value)) if option == name => Some(value),
            _ => Some(&self.options.get(name)?[0]),
        }
    }

    pub fn uses_io_uring(&self) -> bool {
        matches!(&*self.family, "completion" | "hybrid")
    }

    /// How many of `wanted` clients to run at once, with room left for one more.
    pub fn clients(&self, wanted: usize) -> usize {
        wanted.min(match &*self.name {
            "prefork" => PREFORK_PROCESSES - 2,
            "threads" => 1000,
            _ => wanted,
        })
    }

    /// One worker unless `args` says otherwise, so that a stalled worker stalls the test.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = support::serve(&self.spec(), args);
        command.arg("--root").arg(root::path());
        if !args.contains(&"--workers") {
            command.args(["--workers", &self.workers().to_string()]);
        }
        command
    }

    pub fn start(&self, args: &[&str]) -> Server {
        Server::spawn(&mut self.command(args))
    }

    fn workers(&self) -> usize {
        match &self.changed {
            _ if self.name == "prefork" => PREFORK_PROCESSES,
            // Ways to accept differ only when there are workers to compete.
            Some((option, _)) if option == "accept" => 2,
            _ => 1,
        }
    }

    /// The defaults, then each other value of each option.
    fn variants(&self) -> impl Iterator<Item = Model> {
        let changes = self.options.iter().flat_map(|(option, values)| {
            let change = |value: &String| Some((option.clone(), value.clone()));
            values[1..].iter().map(change)
        });
        [None].into_iter().chain(changes).map(|changed| Model {
            changed,
            ..self.clone()
        })
    }
}

/// A test that runs on every model's defaults.
#[derive(Clone, Copy)]
pub struct Check {
    pub name: &'static str,
    pub run: fn(&Model),
    /// The options whose other values it runs on too.
    pub options: &'static [&'static str],
    pub only: fn(&Model) -> bool,
    /// It holds one connection at a time.
    pub alone: bool,
    pub needs: &'static [&'static str],
}

/// Stands for every option in [`Check::options`].
pub const ALL: &[&str] = &["*"];
/// The options that change how a connection is read and written.
pub const TRANSFER: &[&str] = &[
    "trigger",
    "multishot",
    "buffers",
    "direct",
    "sqpoll",
    "taskrun",
    "tuning",
];

/// The options that change how a connection is accepted.
pub const ACCEPTING: &[&str] = &["accept", "multishot", "direct", "sqpoll"];

/// A [`Check`] named after its function, with any other fields given.
#[macro_export]
macro_rules! check {
    ($run:ident $(, $field:ident: $value:expr)*) => {
        $crate::model::Check {
            $($field: $value,)*
            ..$crate::model::Check {
                name: stringify!($run),
                run: $run,
                options: &[],
                only: |_| true,
                alone: false,
                needs: &[],
            }
        }
    };
}

impl Check {
    fn applies_to(&self, model: &Model) -> bool {
        let covers =
            |(option, _): &(String, _)| self.options == ALL || self.options.contains(&&**option);
        // The kernel deals a connection to a listener whether or not its one process is busy.
        let one_at_a_time = model.spec() == "prefork:accept=reuseport";
        (self.only)(model)
            && (self.alone || !one_at_a_time)
            && model.changed.as_ref().is_none_or(covers)
    }

    fn on(self, model: &Model) -> Trial {
        let name = format!("{}::{}", model.spec(), self.name);
        let subject = model.clone();
        let trial = support::trial(name, move || (self.run)(&subject));
        if model.available {
            support::needs(trial, self.needs)
        } else {
            support::leave_out(trial, model.reason.as_ref().unwrap())
        }
    }
}

pub fn trials(checks: &[Check]) -> Vec<Trial> {
    let listing = support::ioduel().args(["models", "--json"]).output();
    let models: Vec<Model> = serde_json::from_slice(&listing.unwrap().stdout).unwrap();
    let mut trials = Vec::new();
    for model in models.iter().flat_map(Model::variants) {
        let applicable = checks.iter().filter(|check| check.applies_to(&model));
        trials.extend(applicable.map(|check| check.on(&model)));
    }
    trials
}
