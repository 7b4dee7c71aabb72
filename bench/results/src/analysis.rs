//! What the statistics make of a plan and its measurements. Every output reads this.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::answer::Answer;
use crate::histogram::Percentiles;
use crate::interval::Interval;
use crate::metric::Metric;
use crate::note::Note;
use crate::summary::Summary;

#[derive(Default)]
pub struct Analysis {
    /// One for each point of the plan.
    pub points: Vec<PointAnalysis>,
    pub answer: Answer,
    /// `None` if the run has no `--fail-over`.
    pub gate: Option<Gate>,
}

#[derive(Default)]
pub struct PointAnalysis {
    /// One for each of the point's cells.
    pub summaries: Vec<Summary>,
    pub comparisons: Vec<Comparison>,
    pub mirror: Option<Mirror>,
    /// The share of all entries' turns that the machine did not disturb. It is `None` if some entry
    /// has too few such turns, and then all turns take their place at this point.
    pub undisturbed_share: Option<f64>,
    /// The percentiles of the bare responder, in the same kind of turns.
    pub floor_us: Option<Percentiles>,
}

/// The ratio of entry `a` to entry `b` on one metric at one point, and the verdict on that ratio.
#[derive(Clone, Serialize)]
pub struct Comparison {
    pub a: String,
    pub b: String,
    pub metric: Metric,
    /// `a`'s figure over `b`'s, with its confidence interval.
    pub ratio: Interval,
    pub verdict: Verdict,
    /// The two entries differ in one thing only: the I/O model, the build, or one option.
    pub controlled: bool,
    /// The load generator could not keep the better entry busy, so `ratio` understates its lead.
    pub bound: bool,
    /// Why the verdict is `Unclear` whatever the interval says, such as that an entry had errors.
    #[serde(serialize_with = "as_text")]
    pub withheld: Option<Note>,
}

fn as_text<S: Serializer>(note: &Option<Note>, serializer: S) -> Result<S::Ok, S::Error> {
    note.as_ref().map(Note::to_string).serialize(serializer)
}

/// Which of two entries is significantly better, or that they tie, or that the run cannot tell.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    A,
    B,
    Tie,
    Unclear,
}

/// How an external's CPU time splits, by what the models need to send copies of its replies.
#[derive(Clone, Serialize)]
pub struct Mirror {
    /// The external's label.
    pub of: String,
    /// The label of the model that stands for the external's runtime.
    pub floor: String,
    /// The label of the model that would save the most.
    pub best: String,
    /// The CPU per request of `floor`, as a share of the external's. This field and the next are
    /// `None` where the two cannot be compared.
    pub io_share: Option<Interval>,
    /// The CPU per request of `floor` less that of `best`, as a share of the external's.
    pub saving: Option<Interval>,
    /// For each model that the external could move to, the estimated change in its CPU per request.
    #[serde(skip)]
    pub moves: Vec<Comparison>,
}

/// The result of `--fail-over`.
pub struct Gate {
    pub outcome: GateOutcome,
    /// One sentence, which starts with the outcome.
    pub line: String,
}

/// In rising order of alarm.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum GateOutcome {
    Pass,
    CannotTell,
    Regression,
}

impl GateOutcome {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Regression => 3,
            Self::CannotTell => 4,
        }
    }
}

impl fmt::Display for GateOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Pass => "PASS",
            Self::CannotTell => "CANNOT TELL",
            Self::Regression => "REGRESSION",
        })
    }
}
