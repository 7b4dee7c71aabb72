//! The questions of a scenario: its `[[answer]]` tables.

use serde::{Deserialize, Serialize};

use crate::metric::Metric;

/// One `[[answer]]`. It sets at most one of `best`, `change`, `figures`, `growth` and `peers`. With
/// none of them, it asks how each entry differs from the baseline.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Question {
    /// Asks which entry is best, and says what the entries are called, such as `runtime`.
    pub best: Option<String>,
    /// With `best`: the hand-written loops and the blocking models are ranked too.
    pub controls: Option<bool>,
    /// Asks for the effect of one change.
    pub change: Option<Change>,
    /// With `change`: a second change, to be shown in the same table.
    pub versus: Option<Change>,
    /// Asks for each entry's absolute figures.
    pub figures: Option<bool>,
    /// The same as `figures`, for a sweep.
    pub growth: Option<bool>,
    /// Asks how the best model compares with the best external, at every point.
    pub peers: Option<bool>,
    /// The names of the parts that the question is about; by default, all.
    pub parts: Option<Vec<String>>,
    /// By default, the metric that the first of those parts is judged by.
    pub metric: Option<Metric>,
    /// Words that follow the metric in the table's title, such as `as a proxy`.
    pub context: Option<String>,
}

/// A change, and the pairs of entries that show its effect.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// The change as a noun, such as `group commit`.
    pub name: String,
    /// Each pair is the label of an entry with the change, and of one without it.
    pub pairs: Vec<[String; 2]>,
}

impl Question {
    /// Whether the question is about the part of this name.
    pub fn covers(&self, part: &str) -> bool {
        (self.parts.as_ref()).is_none_or(|parts| parts.iter().any(|name| name == part))
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.change.iter().chain(&self.versus)
    }

    pub fn wants_figures(&self) -> bool {
        self.figures == Some(true) || self.growth == Some(true)
    }
}
