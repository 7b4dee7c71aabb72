//! What a run of `ioduel compare` stores, and what the statistics make of it. The statistics are a
//! pure function of the file.
//!
//! This crate serves ioduel's own crates. The file's format is stable; these items may change.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod ask;
mod cell;
mod comparison;
mod costs;
mod file;
mod histogram;
mod interval;
mod machine;
mod metric;
mod migrate;
mod profile;
mod reply;
mod results;
mod scenario;
pub mod secrets;
mod spelling;
pub mod stats;
mod summary;
mod tally;
mod workload;

pub use ask::{Ask, Change};
pub use cell::{Cell, Family, Round, SloRate, Tls, Traits};
pub use comparison::{Comparison, Verdict};
pub use costs::{Cores, Costs, Memory, UpstreamCosts};
pub use file::FORMAT;
pub use histogram::{Histogram, Percentiles};
pub use interval::{ALPHA, Interval};
pub use machine::{Environment, Facts, Machine};
pub use metric::{Metric, Percentile, Times, Unit};
pub use profile::{PARTS, Profile};
pub use reply::{Body, Check, Lengths, Reply, Sample};
pub use results::{Results, Unavailable};
pub use scenario::{Layer, Part, Program, Scenario};
pub use spelling::nearest;
pub use summary::{Contention, Limit, Pauses, Side, Stalls, Summary};
pub use tally::{Histograms, Holdup, Measurement, Tally, is_refusal};
pub use workload::{Background, Mirror, ROUNDS_TO_SAMPLE_PLACEMENT, Slo, UpstreamPlace, Workload};
