//! `ioduel compare RESULTS.json`: the experiment that a stored run holds. The file may be a
//! stranger's, and only its scenario and seed are taken from it.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};
use ioduel_report as report;
use ioduel_results::{Results, Scenario, secrets};
use ioduel_sys::console::say;
use ioduel_sys::units::Usage;
use serde_json::Value;

use crate::scenario;

/// The settings that name the CPUs or processes of the machine that a run was on. A repeat leaves them out.
const LOCAL: [&str; 4] = ["server-cpus", "load-cpus", "upstream-cpus", "pid"];

/// Whether `compare`'s argument is a stored run, and not a scenario.
pub fn is_stored_run(source: &str) -> bool {
    let path = Path::new(source);
    let named_so = path
        .extension()
        .is_some_and(|extension| extension == "json");
    scenario::built_in(source).is_err() && (named_so || path.is_dir() || may_hold_results(path))
}

/// Whether a file may hold results, even damaged ones or those of a later format. No report or
/// scenario is JSON, so any file counts whose name or first character says JSON.
pub fn may_hold_results(path: &Path) -> bool {
    let starts_as_json = || {
        let mut start = Vec::new();
        std::fs::File::open(path)?
            .take(4096)
            .read_to_end(&mut start)?;
        std::io::Result::Ok(start.iter().find(|byte| byte.is_ascii_graphic()) == Some(&b'{'))
    };
    path.is_file()
        && (path
            .extension()
            .is_some_and(|extension| extension == "json")
            || starts_as_json().unwrap_or(true))
}

pub fn scenario(source: &str, stored: &Results, trusted: bool) -> Result<Scenario> {
    let (plan, mut named) = (&stored.plan, Vec::new());
    let original = plan.private_scenario.as_ref().unwrap_or(&plan.scenario);
    reaches("", &serde_json::to_value(original)?, &mut named);
    if !trusted && !named.is_empty() {
        bail!(Usage(format!(
            "{source} names commands, programs or paths, which a repeat would run or read:\n  {}\nIf you trust them, add --trust",
            named.join("\n  ")
        )));
    }
    // It is checked as any scenario file is.
    let parsed = scenario::parse(&report::scenario_toml(original, plan.seed));
    let mut scenario = parsed.map_err(|error| {
        Usage(format!(
            "{source}: in its scenario (`ioduel report --format toml` prints it): {error}"
        ))
    })?;
    // Only the user decides whether the inputs that they add are stored.
    scenario.settings.shift_remove("store-inputs");
    for key in LOCAL {
        if scenario.settings.shift_remove(key).is_some() {
            say(format_args!(
                "the stored run's --{key} is left out, as it holds only for the machine that the run was on"
            ));
        }
    }
    Ok(scenario)
}

/// Collects each setting that reaches outside ioduel, however deep it lies.
fn reaches(key: &str, value: &Value, named: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| reaches(key, value, named)),
        Value::Array(items) => items.iter().for_each(|item| reaches(key, item, named)),
        Value::String(text) => {
            let outside = match key {
                // A command that was not stored comes from the user.
                "external" | "upstream" => {
                    let named = text.split_once('=').filter(|(name, _)| {
                        key == "external" || !name.contains(|c: char| !c.is_ascii_alphanumeric())
                    });
                    secrets::lone_placeholder(named.map_or(text, |(_, command)| command)).is_none()
                }
                "setup" => secrets::lone_placeholder(text).is_none(),
                "root" | "log-dir" => true,
                "models" => text.contains('@'),
                "body" => text.trim_start().starts_with('@'),
                _ => false,
            };
            // Escaped, so that no character in it can hide the rest.
            let line = format!("{key} = {text:?}");
            if outside && !named.contains(&line) {
                named.push(line);
            }
        }
        _ => {}
    }
}
