//! Where a scenario comes from: the program, or the user's file.

use std::io::Read;
use std::path::Path;

use ioduel_results::{Scenario, nearest};
use ioduel_sys::units::Usage;

use super::experiment::USUAL_BUDGET;
use super::file;

const MAX_FILE: u64 = 1 << 20;

macro_rules! built_in {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*] };
}

/// The built-in scenarios, each as its name and its TOML text.
pub const BUILT_IN: &[(&str, &str)] = built_in![
    "default",
    "proxy",
    "gateway",
    "tls",
    "durable-writes",
    "fan-out",
    "broker",
    "random-reads",
    "idle-connections",
    "connection-storm",
    "thundering-herd",
    "connect-rate",
    "connection-memory",
    "timers",
    "file-io",
    "file-to-socket",
    "uring-features",
    "batching",
    "syscall-price",
    "payload",
    "pipelining",
    "connections",
    "cpu-work",
    "workers",
    "uneven-load",
    "frameworks",
    "peers"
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

/// Every built-in scenario. Their inputs are nobody's secret.
pub fn all_built_in() -> Vec<Scenario> {
    let parsed = BUILT_IN.iter().map(|(_, text)| file::parse(text));
    parsed.flatten().collect()
}

/// Refuses a built-in scenario that would run programs from the current folder, unless that folder
/// is the checkout from which this program was built.
pub fn check_folder(name: &str, scenario: &Scenario) -> Result<(), Usage> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
    let is_in_checkout = std::env::current_dir().is_ok_and(|here| Some(&*here) == checkout);
    // Flags can replace the scenario's own commands, or add the user's.
    let names_peers = [built_in(name)?, &serde_json::json!(scenario).to_string()]
        .map(|text| text.contains("bench/peers/"));
    if is_in_checkout || names_peers.contains(&false) {
        return Ok(());
    }
    Err(Usage(format!(
        "`{name}` runs bench/peers/run from the current folder, which is not the checkout that this ioduel was built from. Change to that checkout. In another that you trust, run:\n  ioduel scenarios {name} > {name}.toml && ioduel {name}.toml"
    )))
}

/// What `ioduel tokio monoio` runs with no further flags: a short load curve.
pub fn short_curve(entries: usize) -> Scenario {
    const SECONDS_PER_ENTRY: usize = 6;
    let mut scenario =
        file::parse(include_str!("../../scenarios/short.toml")).expect("the scenario is valid");
    let budget = (SECONDS_PER_ENTRY * entries).min(USUAL_BUDGET.as_secs() as usize);
    (scenario.settings).insert("budget".to_owned(), format!("{budget}s").into());
    scenario
}

/// What `ioduel tokio monoio` runs with flags that shape the run: the default workload alone.
pub fn one_workload() -> Scenario {
    Scenario {
        format: file::FORMAT,
        name: "custom".to_owned(),
        ..Scenario::default()
    }
}
