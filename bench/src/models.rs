//! What the program needs to know of a model, whichever build has it.

use ioduel_results::{Cell, Family, Program, Traits};
use ioduel_servers::model::{self, Model, Sqpoll};
pub use ioduel_servers::{CRATES, PROFILE};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A model, as `ioduel models --json` lists it. Older builds lack the later fields.
#[derive(Deserialize, Serialize)]
pub struct Listing {
    pub name: String,
    pub family: Family,
    pub mechanism: String,
    available: bool,
    /// Why it cannot run here, with the remedy.
    #[serde(rename = "reason")]
    pub obstacle: Option<String>,
    /// Each option with its values, the default first.
    options: Map<String, Value>,
    #[serde(default)]
    abilities: Vec<String>,
    #[serde(default)]
    twin: Option<String>,
    #[serde(default)]
    process_per_connection: bool,
}

impl Listing {
    fn new(model: &Model, obstacle: Option<String>) -> Self {
        let options = model.options.iter();
        Self {
            name: model.name.to_owned(),
            family: match model.family {
                model::Family::Readiness => Family::Readiness,
                model::Family::Completion => Family::Completion,
                model::Family::Hybrid => Family::Hybrid,
                model::Family::Blocking => Family::Blocking,
            },
            mechanism: model.mechanism.to_owned(),
            available: obstacle.is_none(),
            obstacle,
            options: options
                .map(|choice| (choice.key.to_owned(), choice.values.into()))
                .collect(),
            abilities: (model.abilities.iter())
                .map(|ability| ability.name().to_owned())
                .collect(),
            twin: model.twin.map(str::to_owned),
            process_per_connection: model.one_connection_per_worker(),
        }
    }

    /// Each as `key=default|other`.
    pub fn options(&self) -> Vec<String> {
        let describe = |(key, values): (&String, &Value)| {
            let values = values
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            format!("{key}={}", values.collect::<Vec<_>>().join("|"))
        };
        self.options.iter().map(describe).collect()
    }

    /// Records this model's family and traits in `cell`.
    pub fn describe(self, cell: &mut Cell) {
        cell.family = self.family;
        cell.traits = Some(Traits {
            twin: self.twin,
            process_per_connection: self.process_per_connection,
            mechanism: Some(self.mechanism),
        });
    }
}

/// Every model, sorted by family. Each one's requirements are tried on this machine.
pub fn listings() -> Vec<Listing> {
    let mut all: Vec<_> = model::all()
        .map(|model| Listing::new(model, model.obstacle()))
        .collect();
    all.sort_by_key(|listing| listing.family);
    all
}

pub fn names() -> Vec<&'static str> {
    model::all().map(|model| model.name).collect()
}

/// Checks `NAME[:OPTION=VALUE]...`.
pub fn check(text: &str) -> Result<(), String> {
    model::parse(text)
        .map(drop)
        .map_err(|error| format!("{error:#}"))
}

/// A cell with no rounds yet. It has no traits if this build does not know its model.
pub fn cell(label: &str, program: &Program) -> Cell {
    let mut cell = Cell::new(label, program.clone());
    if let Some(model) = model::all().find(|model| program.model_name() == Some(model.name)) {
        Listing::new(model, None).describe(&mut cell);
    }
    cell
}

/// Whether the program uses `sqpoll`, whose kernel thread spins for a clock tick or two after its
/// last work.
pub fn spins_when_idle(program: &Program) -> bool {
    let polls = |text| model::parse(text).is_ok_and(|(_, options)| options.is(Sqpoll::On));
    matches!(program, Program::Model { model, .. } if polls(model))
}
