//! `ioduel compare` and the commands around it, as a user meets them.

mod budget;
mod builds;
mod files;
mod manual;
mod privacy;
mod recipe;
mod repeat;
mod runs;
mod stored;
mod words;

use std::path::PathBuf;

use ioduel_test_support as support;
use serde_json::Value;
use tempfile::TempDir;

/// Names each test function's trial after it. A test may be marked `#[slow]`.
macro_rules! trials {
    ($($(#[$mark:ident])? $test:ident),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            vec![$({
                let name = concat!(module_path!(), "::", stringify!($test));
                $(crate::support::$mark)?(crate::support::trial(name, $test))
            }),*]
        }
    };
}
use trials;

fn main() {
    support::set_ioduel_path(env!("CARGO_BIN_EXE_ioduel-under-test"));
    let trials = [
        budget::trials(),
        builds::trials(),
        files::trials(),
        manual::trials(),
        runs::trials(),
        recipe::trials(),
        repeat::trials(),
        privacy::trials(),
        stored::trials(),
        words::trials(),
    ];
    let mut arguments = libtest_mimic::Arguments::from_args();
    // Most of them wait, for a server to start or a turn to end.
    arguments.test_threads.get_or_insert(4);
    libtest_mimic::run(&arguments, trials.into_iter().flatten().collect()).exit();
}

/// A finished command, and the folder that it ran in.
struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
    folder: TempDir,
}

/// Runs a command line, split as a shell would, in a new folder that holds `files`.
fn ioduel(line: &str, files: &[(&str, &[u8])]) -> Ran {
    ioduel_with(line, files, &[])
}

/// As [`ioduel`], with these environment variables.
fn ioduel_with(line: &str, files: &[(&str, &[u8])], variables: &[(&str, &str)]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let output = support::ioduel()
        .args(shlex::split(line).unwrap())
        .envs(variables.iter().copied())
        .current_dir(&folder)
        .output()
        .unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran {
        code: output.status.code().unwrap(),
        stdout,
        stderr,
        folder,
    }
}

impl Ran {
    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Wherever its lines were wrapped.
    #[track_caller]
    fn says(self, text: &str) -> Self {
        let said = [&*self.stdout, &*self.stderr]
            .join(" ")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(
            said.contains(text),
            "no `{text}` in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// The one run's file under `results/`.
    fn path(&self) -> PathBuf {
        let mut runs = std::fs::read_dir(self.folder.path().join("results")).unwrap();
        runs.next().unwrap().unwrap().path().join("results.json")
    }

    fn results(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.path()).unwrap()).unwrap()
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// One field of each item of a list.
fn each(list: &Value, pointer: &str) -> Value {
    items(list)
        .iter()
        .map(|item| item.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}
