//! What flags do to a scenario.

use ioduel_results::Scenario;
use ioduel_sys::units::Usage;
use serde_json::Value;

use super::layer::{can_be_swept, displace};
use super::settings::{self, Settings};

/// Makes the flags, and each `KEY=V1,V2` of `sweeps`, hold for every part.
pub fn edit(scenario: &mut Scenario, flags: &Settings, sweeps: &[String]) -> Result<(), Usage> {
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
    if scenario.name == "default" && is_workload {
        (scenario.name, scenario.question) = ("custom".to_owned(), None);
        scenario.parts.clear();
    }
    if flags.external.is_some() {
        top.entry("models").or_insert(Value::Array(Vec::new()));
    }
    let has_externals = scenario.settings.contains_key("external");
    for layer in scenario
        .parts
        .iter_mut()
        .map(|part| &mut part.settings)
        .chain([&mut scenario.settings])
    {
        displace(layer, &top);
        // The scenario's baseline may not be among the new entries.
        if flags.external.is_some() || flags.models.is_some() && !has_externals {
            layer.retain(|key, _| key != "baseline" && key != "peak-of");
        }
    }
    scenario.settings.extend(top);
    Ok(())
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
