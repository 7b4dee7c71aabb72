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
    pub point: Layer,
    pub metric: Metric,
    pub ratio: Interval,
    pub verdict: Verdict,
    /// The two differ in one thing only.
    pub controlled: bool,
    /// The load held the better one back, so its lead is at least this.
    pub bound: bool,
    /// Why the interval alone does not decide.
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
