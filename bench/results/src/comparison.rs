//! Two entries, held against each other on one metric.

use serde::{Deserialize, Serialize};

use crate::interval::Interval;
use crate::metric::Metric;
use crate::scenario::Layer;

/// The ratio of entry `a` to entry `b` on one metric at one point, and the verdict on it.
#[derive(Clone, Deserialize, Serialize)]
pub struct Comparison {
    pub a: String,
    pub b: String,
    /// The settings that identify the workload on which the two were measured.
    pub point: Layer,
    pub metric: Metric,
    /// `a`'s figure over `b`'s, with its confidence interval.
    pub ratio: Interval,
    pub verdict: Verdict,
    /// The two differ in one thing only: the I/O model, the build, or one option.
    pub controlled: bool,
    /// The load generator could not keep the better entry busy, so `ratio` understates its lead.
    pub bound: bool,
    /// Why the verdict is `Unclear` whatever the interval says, such as that an entry had errors.
    pub withheld: Option<String>,
}

/// Which of two entries did better, or that they tied, or that the run cannot tell.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    A,
    B,
    Tie,
    Unclear,
}
