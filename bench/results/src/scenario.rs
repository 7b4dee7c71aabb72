//! What a run was asked to do, as it is stored.

use std::path::PathBuf;

use ioduel_sys::units::{Count, Percent, Size, Span};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::question::Question;

/// Settings by key, as a file or the command line gave them. A list under a key that can be swept
/// is an axis.
pub type Layer = Map<String, Value>;

/// An experiment: its question, its settings, its parts, and what its answer should say.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Scenario {
    pub format: u64,
    #[serde(default)]
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    #[serde(flatten)]
    pub settings: Layer,
    #[serde(default, rename = "part")]
    pub parts: Vec<Part>,
    #[serde(default, rename = "answer", skip_serializing_if = "Vec::is_empty")]
    pub questions: Vec<Question>,
}

impl Scenario {
    /// The name of the part at `index`. Where there are several, one without a name gets a number.
    pub fn part_name(&self, index: usize) -> String {
        match &self.parts[index].name {
            name if name.is_empty() && self.parts.len() > 1 => format!("part {}", index + 1),
            name => name.clone(),
        }
    }

    /// Whether the part with this name runs a set number of rounds, whatever the budget.
    pub fn has_fixed_rounds(&self, part: &str) -> bool {
        let own = (self.parts.iter().enumerate())
            .filter(|(index, _)| self.part_name(*index) == part)
            .map(|(_, part)| &part.settings);
        own.chain([&self.settings])
            .any(|settings| settings.contains_key("rounds"))
    }

    /// The percentage of `--fail-over`, if the run is a gate.
    pub fn fail_over(&self) -> Option<f64> {
        let given = self.settings.get("fail-over")?;
        Some(Percent::deserialize(given).ok()?.0)
    }
}

/// One spelling for a setting that a flag and a file may write differently, such as `8k` and `8000`.
pub fn normalised(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(normalised).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key.clone(), normalised(value)))
            .collect(),
        _ => Count::deserialize(value)
            .map(|count| count.0.into())
            .or_else(|_| Size::deserialize(value).map(|size| size.0.into()))
            .or_else(|_| Span::deserialize(value).map(|span| span.to_string().into()))
            .unwrap_or_else(|_| value.clone()),
    }
}

/// One `[[part]]` of a scenario. Its settings override the scenario's own.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Part {
    #[serde(default)]
    pub name: String,
    #[serde(flatten)]
    pub settings: Layer,
}

/// What an entry runs: one of ioduel's models, or a shell command.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Program {
    /// `model` is a name with its options. `build` is another ioduel.
    Model {
        model: String,
        build: Option<PathBuf>,
    },
    External {
        command: String,
    },
}

impl Program {
    /// The `OPTION=VALUE` pairs that follow a model's name.
    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        let model = match self {
            Self::Model { model, .. } => model.as_str(),
            Self::External { .. } => "",
        };
        model.split(':').filter_map(|word| word.split_once('='))
    }

    /// The model's name, without its options. `None` for an external.
    pub fn model_name(&self) -> Option<&str> {
        match self {
            Self::Model { model, .. } => model.split(':').next(),
            Self::External { .. } => None,
        }
    }
}
