//! Everything that can be set, whether by a flag or by a key of a scenario file.

use std::path::PathBuf;

use ioduel_load as load;
use ioduel_results::{Layer, Metric};
use ioduel_sys::units::{Count, Percent, Size, Span};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const SWEEPABLE: &[&str] = &[
    "connections",
    "duration",
    "requests",
    "rate",
    "of-peak",
    "arrivals",
    "pipeline",
    "requests-per-connection",
    "idle",
    "timeout",
    "threads",
    "method",
    "engine",
    "handicap",
    "path",
    "bytes",
    "work",
    "sleep",
    "workers",
];

/// Keys that hold for a whole run, and so cannot differ between its parts.
pub const RUN_WIDE: &[&str] = &[
    "root",
    "files",
    "server-cpus",
    "load-cpus",
    "seed",
    "budget",
    "fail-over",
];

#[derive(clap::Args, Clone, Debug, Default, Deserialize, Serialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Settings {
    /// Entries, each [LABEL=]MODEL[:OPTION=VALUE][@PATH], or `all`; see `ioduel models`
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub models: Option<Vec<String>>,
    /// Any other server: a shell command that gets {port} replaced and PORT set (repeatable)
    #[arg(long, value_name = "LABEL=COMMAND")]
    pub external: Option<Vec<String>>,
    /// The request's path [default: /plaintext]
    #[arg(long)]
    pub path: Option<String>,
    /// Ask for a reply of this size, in place of --path
    #[arg(long, value_name = "SIZE")]
    pub bytes: Option<Size>,
    /// Ask for this much computation per request, in place of --path
    #[arg(long, value_name = "MICROS")]
    pub work: Option<Count>,
    /// Ask for this long a wait per request, in place of --path
    #[arg(long, value_name = "MILLIS")]
    pub sleep: Option<Count>,
    /// Folder that /files/PATH serves
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// Workers per server [default: one per server CPU]
    #[arg(long, value_name = "N")]
    pub workers: Option<Count>,
    /// Rounds; each is one observation, from fresh processes [default: 8]
    #[arg(long, value_name = "N")]
    pub rounds: Option<Count>,
    /// CPUs for the servers, as in 2-3 [default: a core per worker, from the last]
    #[arg(long, value_name = "LIST")]
    pub server_cpus: Option<String>,
    /// CPUs for the load generator [default: up to two other cores per server core]
    #[arg(long, value_name = "LIST")]
    pub load_cpus: Option<String>,

    #[command(
        flatten,
        next_help_heading = "Load (-d and -n are per model per round)"
    )]
    #[serde(flatten)]
    pub load: load::Flags,
    /// Open loop, at this share of the slowest entry's peak rate
    #[arg(long, value_name = "PERCENT", conflicts_with = "rate")]
    pub of_peak: Option<Percent>,
    /// With --of-peak: this entry's peak, not the slowest
    #[arg(long, value_name = "LABEL")]
    pub peak_of: Option<String>,

    /// The entry that the others are compared with [default: the first]
    #[arg(long, value_name = "LABEL", help_heading = "Verdicts")]
    pub baseline: Option<String>,
    /// Differences within this are a tie [default: 5%; 10% for latency]
    #[arg(long, value_name = "PERCENT", help_heading = "Verdicts")]
    pub margin: Option<Percent>,
    /// Add rounds until the intervals of --metric are this narrow, or --budget ends
    #[arg(long, value_name = "PERCENT", help_heading = "Verdicts")]
    pub precision: Option<Percent>,
    /// How long --precision may go on adding rounds [default: 10m]
    #[arg(long, value_name = "DURATION", help_heading = "Verdicts")]
    pub budget: Option<Span>,
    /// What to judge first: rate, cpu_us_per_request, p50, p99... [default: rate; p99 in open loop]
    #[arg(long, value_name = "NAME", help_heading = "Verdicts")]
    pub metric: Option<Metric>,
    /// Exit 3 if an entry is this much worse than the baseline, and 4 if the run cannot tell
    #[arg(long, value_name = "PERCENT", help_heading = "Verdicts")]
    pub fail_over: Option<Percent>,
    /// Find each entry's highest rate that holds this target
    #[arg(long, value_name = "p99=DURATION", conflicts_with_all = ["rate", "of_peak"], help_heading = "Verdicts")]
    pub slo: Option<String>,
    /// Sample each server with perf, in a turn that is not scored
    #[arg(
        long,
        num_args = 0,
        default_missing_value = "true",
        help_heading = "Verdicts"
    )]
    pub profile: Option<bool>,

    /// A weighted mix, in place of `path`.
    #[arg(skip)]
    pub request: Option<Vec<Mixed>>,
    #[arg(skip)]
    pub files: Option<Vec<FileSet>>,
    /// More metrics to tabulate.
    #[arg(skip)]
    pub show: Option<Vec<Metric>>,
    /// With fewer server cores, there are figures but no finding.
    #[arg(skip)]
    pub needs_cores: Option<Count>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Mixed {
    pub name: Option<String>,
    pub weight: Option<f64>,
    pub path: Option<String>,
    /// A file set's name: each of its files is asked for equally often.
    pub files: Option<String>,
    pub method: Option<String>,
    pub header: Option<Vec<String>>,
    pub body: Option<String>,
}

/// Generated files, served as `/files/NAME/0`, `/files/NAME/1` and so on.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct FileSet {
    pub name: String,
    pub size: Option<Size>,
    pub count: Option<Count>,
    /// Drop them from the page cache before each turn.
    pub evict: bool,
}

impl FileSet {
    pub fn size(&self) -> u64 {
        self.size.map_or(0, |size| size.0)
    }

    pub fn count(&self) -> u64 {
        self.count.map_or(1, |count| count.0)
    }
}

/// A value's fields by key, those that are not set included.
pub fn fields(value: &impl Serialize) -> Layer {
    match serde_json::to_value(value) {
        Ok(Value::Object(fields)) => fields,
        _ => Layer::new(),
    }
}

impl Settings {
    pub fn from_layer(layer: &Layer) -> serde_json::Result<Self> {
        Self::deserialize(layer)
    }

    pub fn to_layer(&self) -> Layer {
        fields(self)
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .collect()
    }

    /// Checks one key's value, or each value of an axis.
    pub fn check(key: &str, value: &Value) -> Result<(), String> {
        let values = match value {
            Value::Array(values) if SWEEPABLE.contains(&key) && values.is_empty() => {
                return Err("the list is empty".to_owned());
            }
            Value::Array(values) if SWEEPABLE.contains(&key) => values.as_slice(),
            value => std::slice::from_ref(value),
        };
        let check = |value: &Value| {
            Self::from_layer(&Layer::from_iter([(key.to_owned(), value.clone())])).map(drop)
        };
        values
            .iter()
            .try_for_each(check)
            .map_err(|error| error.to_string())
    }
}

/// Lays `top` over `base`. A key also displaces those that say the same thing another way.
pub fn overlay(base: &mut Layer, top: &Layer) {
    displace(base, top);
    base.extend(top.clone());
}

pub fn displace(base: &mut Layer, top: &Layer) {
    for key in top.keys() {
        let rivals: &[&str] = match key.as_str() {
            "rate" | "of-peak" | "slo" => &["rate", "of-peak", "slo"],
            "duration" | "requests" => &["duration", "requests"],
            "path" | "request" => &["path", "request", "bytes", "work", "sleep"],
            "bytes" | "work" | "sleep" => &["path", "request"],
            "connect-only" | "requests-per-connection" => {
                &["connect-only", "requests-per-connection"]
            }
            _ => &[],
        };
        base.retain(|old, _| old != key && !rivals.contains(&old.as_str()));
    }
}
