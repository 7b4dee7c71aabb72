//! The matrix's workloads, and how one is measured.

use std::fs;

use ioduel_results::Results;
use ioduel_test_process as support;

/// Each round is one of criterion's samples.
pub const ROUNDS: usize = 13;
/// The model that the others are set against.
pub const BASELINE: &str = "tokio";
/// The label of a second copy of the baseline, which shows how much of a difference is noise.
pub const CONTROL: &str = "tokio again";

/// Each workload's name, the heading of its column, and its settings as a scenario file has them.
const WORKLOADS: [(&str, &str, &str); 7] = [
    ("keep-alive", "small", ""),
    ("partial-load", "10k/s", "rate = '10k'"),
    ("pipelined", "piped", "pipeline = 16"),
    ("64KiB", "64KiB", "bytes = '64KiB'"),
    (
        "connection-per-request",
        "connect",
        "requests-per-connection = 1",
    ),
    (
        "file",
        "file",
        "files = [{ name = 'page', size = 3521 }]\nrequest = [{ files = 'page' }]",
    ),
    ("proxy", "proxy", "path = '/proxy/plaintext'"),
];

/// How long a workload is measured.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Full,
    /// One short round, which only shows that the benchmark works.
    Trial,
}

/// One workload at one number of connections.
pub struct Case {
    pub workload: &'static str,
    pub connections: u64,
    /// The heading of its column; `None` if it runs only where a filter asks for it.
    pub column: Option<&'static str>,
    settings: &'static str,
}

pub fn all() -> impl Iterator<Item = Case> {
    WORKLOADS
        .into_iter()
        .flat_map(|(workload, heading, settings)| {
            [1, 64, 1024].map(|connections| Case {
                workload,
                connections,
                column: (connections == 64).then_some(heading),
                settings,
            })
        })
}

impl Case {
    /// The name by which criterion filters and stores a model's benchmark.
    pub fn id(&self, model: &str) -> String {
        format!("{}/{model}/{}", self.workload, self.connections)
    }

    /// Runs `ioduel compare` on these models, the baseline and its copy.
    pub fn measure(&self, models: &[&str], effort: Effort) -> Results {
        let (rounds, duration) = match effort {
            Effort::Full => (ROUNDS, "60ms"),
            Effort::Trial => (1, "5ms"),
        };
        let others = models.iter().copied().filter(|&model| model != BASELINE);
        let control = format!("{CONTROL}={BASELINE}");
        let entries = [BASELINE, &control]
            .into_iter()
            .chain(others)
            .collect::<Vec<_>>();
        let scenario = format!(
            "format = 1\nmodels = {entries:?}\nconnections = {}\nmetric = 'cpu_us_per_request'\n\
             rounds = {rounds}\nduration = '{duration}'\n{}",
            self.connections, self.settings
        );
        let folder = tempfile::tempdir().expect("a folder for the run");
        fs::write(folder.path().join("matrix.toml"), scenario).expect("the scenario is written");
        eprintln!(
            "Measuring {} models in turns: {}",
            entries.len(),
            self.id("*")
        );
        let mut compare = support::ioduel();
        let output = compare
            .args(["compare", "matrix.toml", "--out", "out"])
            .current_dir(&folder)
            .output();
        let output = output.expect("ioduel runs");
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        ioduel_analysis::open(&folder.path().join("out")).expect("the results")
    }
}
