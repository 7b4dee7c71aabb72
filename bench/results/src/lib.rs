//! The three values of a run, and the file that stores them: the [`Plan`] that is fixed before the
//! first round, the [`Measurements`] that the rounds add to, and the [`Analysis`] of both.
//!
//! This crate holds data and its wording, and no statistics; `ioduel-analysis` has those. The
//! file's format is stable, and the items here may change.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod analysis;
mod answer;
mod cell;
mod costs;
pub mod file;
pub mod format;
mod histogram;
mod interval;
mod machine;
mod measurements;
mod metric;
mod migrate;
pub mod naming;
mod note;
mod plan;
mod profile;
mod question;
mod reply;
mod results;
mod scenario;
pub mod secrets;
mod spelling;
mod summary;
mod tally;

pub use analysis::{Analysis, Comparison, Gate, GateOutcome, Mirror, PointAnalysis, Verdict};
pub use answer::{Absence, Answer, Column, Field, Row, Table};
pub use cell::{Cell, Family, Pauses, Round, ServiceRound, SloRate, Tls, Traits, TurnRecord};
pub use costs::{Cores, Costs, Memory, UpstreamCosts};
pub use histogram::{Bucket, Histogram, Percentiles};
pub use interval::Interval;
pub use machine::{Environment, Facts, Machine};
pub use measurements::{Background, Measurements, PointRecord};
pub use metric::{Metric, Percentile, Times, Unit};
pub use note::{Importance, Note, Problem};
pub use plan::{
    MirrorRoles, Plan, PointId, ROUNDS_TO_SAMPLE_PLACEMENT, Slo, UpstreamPlace, Workload,
};
pub use profile::{PARTS, Profile};
pub use question::{Change, Question};
pub use reply::{Body, Check, CheckedBodies, Lengths, Reply, Sample};
pub use results::{CellView, PointView, Results};
pub use scenario::{Layer, Part, Program, Scenario, normalised};
pub use spelling::nearest;
pub use summary::{Contention, Limit, Readings, ResourceUsage, Side, Stalls, Summary};
pub use tally::{Histograms, Measurement, Tally, is_refusal};
