//! What two runs recorded differently, besides their figures.

use std::collections::BTreeMap;

use ioduel_results::stats::diff;
use ioduel_results::{Results, Unit};
use serde_json::Value;

use crate::describe::heading;
use crate::format::{self, few};

const NOT_SET: &str = "not set";

/// One line for each difference between the two runs' machines, settings and entries.
pub fn all(old: &Results, new: &Results) -> Vec<String> {
    let (before, after) = (facts(old), facts(new));
    // A fact that only one of them recorded is not known to differ.
    let facts = before
        .iter()
        .filter_map(|(name, was)| Some((name.clone(), was.clone(), after.get(name)?.clone())));
    let changed = facts
        .chain(mitigations(old, new))
        .chain(settings(old, new))
        .filter(|(_, was, now)| was != now);
    let mut lines: Vec<_> = changed
        .map(|(name, was, now)| format!("{name}: was {was}, now {now}"))
        .collect();
    lines.extend(
        prices(old, new).map(|(was, now)| format!("an empty system call: took {was}, now {now}")),
    );
    for (which, ours, theirs) in [("old", old, new), ("new", new, old)] {
        let points = ours.shown_points().filter(|workload| {
            theirs
                .points
                .iter()
                .all(|other| other.point != workload.point)
        });
        let entries = ours
            .cells
            .iter()
            .filter(|cell| theirs.cells.iter().all(|other| other.model != cell.model));
        let lone = [
            few(points.map(|workload| format!("\"{}\"", heading(workload)))),
            few(entries.map(|cell| &cell.model)),
        ];
        lines.extend(
            lone.into_iter()
                .filter(|lone| !lone.is_empty())
                .map(|lone| format!("only in the {which} run: {lone}")),
        );
    }
    lines
}

/// What an empty system call took in each, if that differs by more than two measurements do.
pub fn prices(old: &Results, new: &Results) -> Option<(String, String)> {
    let (was, now) = (old.machine?.syscall_ns, new.machine?.syscall_ns);
    let micros = |nanos: f64| format::value(nanos / 1e3, Unit::Micros);
    (was.max(now) > 1.2 * was.min(now)).then(|| (micros(was), micros(now)))
}

/// The CPU mitigations that differ, each by name with its old and its new state.
pub fn mitigations(old: &Results, new: &Results) -> Vec<(String, String, String)> {
    let [was, now] = [old, new].map(|results| &results.environment.facts);
    let names = format::distinct(
        was.keys()
            .chain(now.keys())
            .filter(|name| name.starts_with("mitigation.")),
    );
    let states = names.into_iter().map(|name| {
        let [was, now] = [was, now].map(|facts| {
            facts
                .get(name)
                .cloned()
                .flatten()
                .unwrap_or_else(|| "not needed".to_owned())
        });
        (name.clone(), was, now)
    });
    states.filter(|(_, was, now)| was != now).collect()
}

fn settings(old: &Results, new: &Results) -> Vec<(String, String, String)> {
    let [was, now] = [old, new].map(|results| &results.scenario.settings);
    let state = |key: &String| {
        let [was, now] =
            [(old, was), (new, now)].map(|(results, settings)| match settings.get(key) {
                // A run that is given no seed draws one.
                _ if key == "seed" => results.seed.to_string(),
                Some(value) => written(&diff::plain(value)),
                None => NOT_SET.to_owned(),
            });
        (key.clone(), was, now)
    };
    format::distinct(was.keys().chain(now.keys()))
        .into_iter()
        .map(state)
        .collect()
}

fn written(value: &Value) -> String {
    match value {
        Value::Array(items) => items.iter().map(written).collect::<Vec<_>>().join(","),
        _ => format::setting("", value),
    }
}

fn facts(results: &Results) -> BTreeMap<String, String> {
    let server = &results.environment.facts;
    let mut facts = server.clone();
    for (index, host) in results.environment.load_hosts.iter().enumerate() {
        let own = host
            .iter()
            .filter(|(name, value)| server.get(*name) != Some(value));
        facts.extend(
            own.map(|(name, value)| (format!("load host {} {name}", index + 1), value.clone())),
        );
    }
    facts.retain(|name, _| !name.ends_with("_us") && !name.starts_with("mitigation."));
    for cell in &results.cells {
        facts.insert(format!("{}'s settings", cell.model), cell.settings.clone());
        facts.insert(
            format!("{}'s build", cell.model),
            cell.build.clone().or(Some("ioduel's own".to_owned())),
        );
    }
    for workload in results
        .points
        .iter()
        .filter(|workload| workload.point.contains_key("of-peak"))
    {
        let name = [crate::sweep::name(workload), crate::sweep::place(workload)].join(" ");
        facts.insert(
            format!("offered rate {name}").trim().to_owned(),
            workload.offered_rate.map(|rate| rate.to_string()),
        );
    }
    facts
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}
