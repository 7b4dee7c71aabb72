//! What a scenario wants its answer to say: its `[[answer]]` tables.

use serde::{Deserialize, Serialize};

use crate::metric::Metric;

/// One `[[answer]]`. It names at most one of `best`, `change`, `figures`, `growth` and `peers`;
/// with none of them, it asks for each entry's gap to the baseline.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Ask {
    /// Asks which entry is best, and says what the entries are called, such as `runtime`.
    pub best: Option<String>,
    /// With `best`: the hand-written loops and the blocking models are ranked too.
    pub controls: Option<bool>,
    /// Asks what one change is worth.
    pub change: Option<Change>,
    /// With `change`: asks whether it is worth more than this other one.
    pub versus: Option<Change>,
    /// Asks for the figures themselves, from the lowest to the highest.
    pub figures: Option<bool>,
    /// Asks how each entry's figure changed from a sweep's first point to its last.
    pub growth: Option<bool>,
    /// Asks how the best model does against the best external, at every point.
    pub peers: Option<bool>,
    /// The names of the parts that it is about; by default, all.
    pub parts: Option<Vec<String>>,
    /// By default, the metric that the first of those parts is judged by.
    pub metric: Option<Metric>,
    /// Words that open the sentence, such as `as a proxy`.
    pub context: Option<String>,
}

/// A change, and the pairs of entries that show what it is worth.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// The change as the subject of a sentence, such as `group commit`.
    pub name: String,
    /// Each pair is the label of an entry with the change, and of one without it.
    pub pairs: Vec<[String; 2]>,
}

impl Ask {
    /// Whether it is about the part of this name.
    pub fn covers(&self, part: &str) -> bool {
        (self.parts.as_ref()).is_none_or(|parts| parts.iter().any(|name| name == part))
    }

    /// The pairs of entries that must be compared for it.
    pub fn pairs(&self) -> impl Iterator<Item = &[String; 2]> {
        (self.change.iter().chain(&self.versus)).flat_map(|change| &change.pairs)
    }
}
