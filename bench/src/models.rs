//! What the program needs to know of the models that this build has.

use ioduel_results::{Cell, Family, Layer, Program, Traits};
pub use ioduel_servers::CRATES;
use ioduel_servers::model::{self, MODELS, Model, Sqpoll};

/// A model, as `ioduel models` and `doctor` list it.
pub struct Listing {
    pub name: &'static str,
    pub family: Family,
    pub mechanism: &'static str,
    /// Each option with its values, the default first.
    pub options: Vec<(&'static str, Vec<&'static str>)>,
    /// Why it cannot run here, with the remedy.
    pub obstacle: Option<String>,
}

/// Tries each model's needs on this machine.
pub fn listings() -> Vec<Listing> {
    let list = |model: &Model| Listing {
        name: model.name,
        family: family(model),
        mechanism: model.mechanism,
        options: model
            .options
            .iter()
            .map(|choice| (choice.key, choice.values.to_vec()))
            .collect(),
        obstacle: model.obstacle(),
    };
    MODELS.iter().map(list).collect()
}

pub fn names() -> Vec<&'static str> {
    MODELS.iter().map(|model| model.name).collect()
}

/// Checks `NAME[:OPTION=VALUE]...`.
pub fn check(text: &str) -> Result<(), String> {
    model::parse(text)
        .map(drop)
        .map_err(|error| format!("{error:#}"))
}

/// A cell with no rounds yet.
pub fn cell(label: &str, program: &Program, point: &Layer) -> Cell {
    let model = MODELS
        .iter()
        .find(|model| program.model_name() == Some(model.name));
    Cell {
        family: model.map_or(Family::External, family),
        traits: model.map(|model| Traits {
            twin: model.twin.map(str::to_owned),
            process_per_connection: model.one_connection_per_worker(),
            mechanism: Some(model.mechanism.to_owned()),
        }),
        ..Cell::new(label, program.clone(), point.clone())
    }
}

/// Whether it spins for a clock tick or two after its last work.
pub fn spins_when_idle(program: &Program) -> bool {
    let polls = |text| model::parse(text).is_ok_and(|(_, options)| options.is(Sqpoll::On));
    matches!(program, Program::Model { model, .. } if polls(model))
}

fn family(model: &Model) -> Family {
    match model.family {
        model::Family::Readiness => Family::Readiness,
        model::Family::Completion => Family::Completion,
        model::Family::Hybrid => Family::Hybrid,
        model::Family::Blocking => Family::Blocking,
    }
}
