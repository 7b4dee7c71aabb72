//! What flags do to a scenario.

use ioduel_results::{Layer, Scenario};
use ioduel_sys::units::Usage;
use serde_json::Value;

use super::entry;
use super::layer::{can_be_swept, displace, has_scope};
use super::role::Scope;
use super::settings::{self, Settings};

/// Makes the flags, and each `KEY=V1,V2` of `sweeps`, hold for every part. Returns notes on what
/// else that changed. Flags that describe a workload replace the parts of the built-in default.
pub fn edit(
    scenario: &mut Scenario,
    flags: &Settings,
    sweeps: &[String],
    is_built_in_default: bool,
) -> Result<Vec<String>, Usage> {
    let mut top = flags.to_layer();
    for sweep in sweeps {
        let (key, values) =
            axis(sweep).map_err(|error| Usage(format!("--sweep {sweep:.60}: {error}")))?;
        if top.insert(key.to_owned(), values).is_some() {
            return Err(Usage(format!(
                "`{key}` is both set and swept, or swept twice"
            )));
        }
    }
    let is_workload = !sweeps.is_empty()
        || top
            .keys()
            .any(|key| settings::is(key, |role| role.replaces_default));
    if is_built_in_default && is_workload {
        (scenario.name, scenario.question) = ("custom".to_owned(), None);
        scenario.parts.clear();
        scenario.questions.clear();
        // A mirror has default models of its own.
        if flags.mirror.is_some() {
            scenario.settings.shift_remove("models");
        }
    }
    if flags.external.is_some()
        && flags.mirror.is_none()
        && !scenario.settings.contains_key("mirror")
    {
        top.entry("models").or_insert(Value::Array(Vec::new()));
    }
    let parts = scenario.parts.iter_mut().map(|part| &mut part.settings);
    for layer in parts.chain([&mut scenario.settings]) {
        displace(layer, &top);
    }
    let mut notes = Vec::new();
    if flags.models.is_some() || flags.external.is_some() {
        notes = forget_absent_entries(scenario, &top);
    }
    scenario.settings.extend(top);
    Ok(notes)
}

/// Removes the scenario's `baseline` and `peak-of` where they name an entry that the flags have
/// replaced. Returns a note for each.
fn forget_absent_entries(scenario: &mut Scenario, flags: &Layer) -> Vec<String> {
    let (whole, mut notes) = (scenario.settings.clone(), Vec::new());
    let parts = scenario.parts.iter_mut().map(|part| &mut part.settings);
    for layer in parts.chain([&mut scenario.settings]) {
        let mut entries: Layer = whole
            .iter()
            .chain(layer.iter())
            .chain(flags)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        entries.retain(|key, _| has_scope(key, Scope::Entries));
        // The plan reports a malformed entry.
        let Ok(Ok(entries)) =
            Settings::from_layer(&entries).map(|settings| entry::entries(&settings))
        else {
            continue;
        };
        for (key, instead) in [
            ("baseline", "the first entry"),
            ("peak-of", "the slowest entry"),
        ] {
            if let Some(label) = layer.get(key).and_then(Value::as_str)
                && entries.iter().all(|entry| entry.label != label)
            {
                notes.push(format!("The scenario's {key}, {label}, is not in this run, so {instead} takes its place."));
                layer.shift_remove(key);
            }
        }
    }
    notes
}

fn axis(sweep: &str) -> Result<(&str, Value), String> {
    let (key, values) = match sweep.split_once('=').ok_or("expected KEY=V1,V2")? {
        ("size" | "reply-size", values) => ("bytes", values),
        axis => axis,
    };
    if !can_be_swept(key) {
        let others = settings::roles().filter(|(_, role)| role.can_be_swept);
        let others: Vec<_> = others.map(|(key, _)| key).collect();
        return Err(format!(
            "`{key}` cannot be swept; these can: {}",
            others.join(", ")
        ));
    }
    let values = values.split(',').map(str::trim).collect();
    Settings::check_key(key, &values)?;
    Ok((key, values))
}
