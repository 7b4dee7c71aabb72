//! The results file. Statistics and reports are pure functions of it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::load::{Histogram, Histograms, Measurement, Percentiles, Reply};
use crate::scenario::{Layer, Program, Scenario, Slo};
use crate::stats::{self, Interval};
use crate::system::{Facts, Memory, Profile, Spent};
use ioduel_sys::units::Usage;

pub const FORMAT: u64 = 1;

#[derive(Default, Deserialize, Serialize)]
pub struct Results {
    pub format: u64,
    /// False after an interrupt or a crash: the rounds here are whole, and later ones are missing.
    pub finished: bool,
    pub started: String,
    pub command: Vec<String>,
    pub seed: u64,
    pub environment: Environment,
    /// As run: the file with the flags applied.
    pub scenario: Scenario,
    /// What the run had to change, and what it could not measure.
    pub notes: Vec<String>,
    pub unavailable: Vec<Unavailable>,
    pub points: Vec<Workload>,
    pub cells: Vec<Cell>,
    pub comparisons: Vec<Comparison>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Environment {
    /// The server's host.
    #[serde(flatten)]
    pub facts: Facts,
    pub load_hosts: Vec<Facts>,
}

#[derive(Deserialize, Serialize)]
pub struct Unavailable {
    pub model: String,
    pub reason: String,
}

/// One point of the plan: what its cells were given, and how they are to be judged.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Workload {
    pub point: Layer,
    pub part: String,
    /// The keys of `point` that this part sweeps.
    pub axes: Vec<String>,
    pub title: String,
    pub open_loop: bool,
    pub offered_rate: Option<u64>,
    /// Connections times pipeline depth.
    pub in_flight: u64,
    pub idle: u64,
    pub server_cpus: usize,
    pub load_threads: usize,
    pub baseline: String,
    pub metric: String,
    pub show: Vec<String>,
    /// In percent.
    pub margin: Option<f64>,
    /// With `--precision`: how many times the intervals were looked at.
    pub looks: Option<u32>,
    pub slo: Option<Slo>,
    /// The wait that each request asks for.
    pub sleep_millis: Option<u64>,
    pub needs_cores: Option<usize>,
}

#[derive(Deserialize, Serialize)]
pub struct Cell {
    pub model: String,
    pub family: String,
    pub point: Layer,
    #[serde(flatten)]
    pub summary: Summary,
    pub program: Program,
    /// As the server reported them.
    pub settings: Option<String>,
    /// The versions of the runtimes, for a model from another build.
    pub build: Option<String>,
    /// Why it was taken out, with its last words.
    pub failure: Option<String>,
    /// One reply to each kind of request, fetched before the clock started. What varied is 0.
    pub replies: Vec<Reply>,
    /// Calls per request by name, from a turn that was not scored.
    pub syscalls: Option<BTreeMap<String, f64>>,
    pub profile: Option<Profile>,
    pub rounds: Vec<Round>,
}

/// What the statistics make of a cell's rounds.
#[derive(Default, Deserialize, Serialize)]
pub struct Summary {
    pub rate: Option<Interval>,
    pub cpu_us_per_request: Option<Interval>,
    pub slo_rate: Option<Interval>,
    /// Pooled over the rounds, for display.
    pub latency_us: Percentiles,
    pub errors: BTreeMap<String, u64>,
    pub limited_by: Option<Limit>,
    /// Shares of each side's CPUs, from 0 to 1.
    pub server_busy: Option<f64>,
    pub load_busy: Option<f64>,
    /// What bars it from winning.
    pub faults: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    Server,
    Load,
    Both,
    Rate,
    Neither,
}

#[derive(Deserialize, Serialize)]
pub struct Round {
    pub round: u64,
    #[serde(flatten)]
    pub measurement: Measurement,
    pub server: Spent,
    pub syn_retransmits: Option<u64>,
    /// Replies to checks, warm-up and unscored turns. The server answered these too.
    pub unscored_requests: u64,
    /// Closed loop: how much of some work added to the generator showed in the time per request.
    /// Near 0, the generator had time to spare; near 1, it had none.
    pub load_elasticity: Option<f64>,
    pub slo: Option<SloRate>,
    /// Growth of the server's memory per connection held.
    pub bytes_per_connection: Option<Memory>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct SloRate {
    /// `None` if no rate that was tried held the target.
    pub rate: Option<f64>,
    /// The next rate up failed with the generator itself saturated.
    pub load_limited: bool,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Comparison {
    pub a: String,
    pub b: String,
    pub point: Layer,
    pub metric: String,
    pub ratio: Interval,
    pub verdict: Verdict,
    /// The two differ in one thing only.
    pub controlled: bool,
    /// The load held the better one back, so its lead is at least this.
    pub bound: bool,
    /// Why the interval alone does not decide.
    pub withheld: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    A,
    B,
    Tie,
    Unclear,
}

impl Results {
    /// Reads a file, and redoes its statistics from the raw rounds.
    pub fn open(path: &Path) -> Result<Self, Usage> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }
        let wrong = |error: &dyn std::fmt::Display| Usage(format!("{}: {error}", path.display()));
        let unreadable = |error: serde_json::Error| {
            let what = if error.is_eof() {
                "the file is cut short"
            } else {
                "not an ioduel results file"
            };
            wrong(&format_args!("{what}: {error}"))
        };
        let path = if path.is_dir() {
            &path.join("results.json")
        } else {
            path
        };
        let open = || {
            std::fs::File::open(path)
                .map(std::io::BufReader::new)
                .map_err(|error| wrong(&error))
        };
        let Versioned { format } = serde_json::from_reader(open()?).map_err(unreadable)?;
        if format != FORMAT {
            return Err(wrong(&format_args!(
                "it has format {format}, and this ioduel reads format {FORMAT}; upgrade ioduel"
            )));
        }
        let mut results: Self = serde_json::from_reader(open()?).map_err(unreadable)?;
        (0..results.points.len()).for_each(|index| stats::summarise(&mut results, index));
        Ok(results)
    }

    pub fn cells_of<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Cell> {
        self.cells
            .iter()
            .filter(|cell| cell.point == workload.point)
    }

    /// The cells that have figures.
    pub fn measured<'a>(&'a self, workload: &'a Workload) -> Vec<&'a Cell> {
        self.cells_of(workload)
            .filter(|cell| !cell.rounds.is_empty())
            .collect()
    }

    pub fn cell<'a>(&'a self, workload: &'a Workload, model: &str) -> Option<&'a Cell> {
        self.cells_of(workload).find(|cell| cell.model == model)
    }

    /// The points of each part, in order.
    pub fn parts(&self) -> Vec<Vec<&Workload>> {
        let mut parts: Vec<Vec<&Workload>> = Vec::new();
        for workload in &self.points {
            match parts.iter_mut().find(|part| part[0].part == workload.part) {
                Some(part) => part.push(workload),
                None => parts.push(vec![workload]),
            }
        }
        parts
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

impl Workload {
    pub fn is_answerable(&self) -> bool {
        self.needs_cores
            .is_none_or(|cores| self.server_cpus >= cores)
    }
}

impl Cell {
    pub(crate) fn new(label: &str, program: Program, point: Layer) -> Self {
        Self {
            model: label.to_owned(),
            family: program.family().to_owned(),
            point,
            summary: Summary::default(),
            program,
            settings: None,
            build: None,
            failure: None,
            replies: Vec::new(),
            syscalls: None,
            profile: None,
            rounds: Vec::new(),
        }
    }

    pub fn total(&self, of: impl Fn(&Round) -> f64) -> f64 {
        self.rounds.iter().map(of).sum()
    }

    /// The sum of something over the rounds, per request; `None` if any round lacks it.
    pub fn per_request(&self, of: impl Fn(&Round) -> Option<f64>) -> Option<f64> {
        let requests = self.total(|round| round.measurement.tally.requests as f64);
        Some(self.rounds.iter().map(of).sum::<Option<f64>>()? / requests).filter(|_| requests > 0.0)
    }

    /// One of the rounds' histograms, pooled.
    pub fn pooled(&self, of: impl Fn(&Histograms) -> Option<&Histogram>) -> Histogram {
        let mut pooled = Histogram::default();
        self.rounds
            .iter()
            .filter_map(|round| of(&round.measurement.tally.histograms))
            .for_each(|histogram| pooled.add(histogram));
        pooled
    }

    pub fn syscalls_per_request(&self) -> Option<f64> {
        self.syscalls.as_ref().map(|calls| calls.values().sum())
    }
}
