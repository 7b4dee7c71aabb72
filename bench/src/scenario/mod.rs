//! What to compare. A scenario comes from a file, built in or the user's, and flags only edit it.

mod entry;
mod file;
mod mix;
mod plan;
mod settings;

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use ioduel_results::{Scenario, nearest};
use serde_json::Value;

pub use plan::{MAX_ROUNDS, Plan, Point};
use settings::SWEEPABLE;
pub use settings::{FileSet, Settings};

use ioduel_sys::units::Usage;

const FORMAT: u64 = 1;
const MAX_FILE: u64 = 1 << 20;

macro_rules! built_in {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*] };
}

/// Names and TOML texts.
pub const BUILT_IN: &[(&str, &str)] = built_in![
    "default",
    "idle-connections",
    "connection-storm",
    "thundering-herd",
    "connect-rate",
    "connection-memory",
    "timers",
    "file-io",
    "uring-features",
    "payload",
    "pipelining",
    "connections",
    "cpu-work",
    "workers",
    "uneven-load",
    "peers"
];

/// A flag that describes a workload replaces the default scenario's parts with that one.
const WORKLOAD_FLAGS: &[&str] = &[
    "connections",
    "rate",
    "path",
    "pipeline",
    "bytes",
    "work",
    "sleep",
    "of-peak",
    "slo",
    "connect-only",
];

/// The models of a scenario that names none.
const DEFAULT_MODELS: [&str; 6] = [
    "tokio",
    "tokio-uring",
    "glommio",
    "monoio",
    "epoll",
    "uring",
];

pub fn built_in(name: &str) -> Result<&'static str, Usage> {
    let text = BUILT_IN
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, text)| *text);
    text.ok_or_else(|| {
        let nearest = nearest(name, BUILT_IN.iter().map(|(name, _)| *name));
        Usage(format!("there is no scenario or file `{name}`; did you mean `{nearest}`? `ioduel scenarios` lists them"))
    })
}

/// A built-in scenario's name, or a file's path.
pub fn load(source: &str) -> Result<Scenario, Usage> {
    let path = Path::new(source);
    let is_file = source.contains(['/', '.']) || (built_in(source).is_err() && path.is_file());
    let wrong = |error: &dyn std::fmt::Display| Usage(format!("{source}: {error}"));
    if !is_file {
        return file::parse(built_in(source)?).map_err(|error| wrong(&error));
    }
    let mut text = String::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_string(&mut text));
    if read.map_err(|error| wrong(&error))? as u64 > MAX_FILE {
        return Err(wrong(&"a scenario file is at most 1 MiB"));
    }
    let mut scenario = file::parse(&text).map_err(|error| wrong(&error))?;
    if scenario.name.is_empty() {
        scenario.name = path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
    }
    Ok(scenario)
}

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
    let is_workload = !sweeps.is_empty() || WORKLOAD_FLAGS.iter().any(|&key| top.contains_key(key));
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
        settings::displace(layer, &top);
        // The scenario's baseline may not be among the new entries.
        if flags.external.is_some() || flags.models.is_some() && !has_externals {
            layer.retain(|key, _| key != "baseline" && key != "peak-of");
        }
    }
    scenario.settings.extend(top);
    Ok(())
}

fn axis(sweep: &str) -> Result<(&'static str, Value), String> {
    let (name, values) = sweep.split_once('=').ok_or("expected KEY=V1,V2")?;
    let name = if matches!(name, "size" | "reply-size") {
        "bytes"
    } else {
        name
    };
    let key = SWEEPABLE.iter().find(|&&key| key == name);
    let key = key.ok_or_else(|| {
        format!(
            "`{name}` cannot be swept; these can: {}",
            SWEEPABLE.join(", ")
        )
    })?;
    let values = values.split(',').map(str::trim).collect();
    Settings::check(key, &values)?;
    Ok((key, values))
}
