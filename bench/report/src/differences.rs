//! What two runs recorded differently, besides their figures.

use std::collections::BTreeMap;

use ioduel_results::format::{self, few};
use ioduel_results::{Results, Unit, naming, normalised};
use serde_json::Value;

/// One line for each difference between the two runs' machines, settings and entries.
pub fn all(old: &Results, new: &Results) -> Vec<String> {
    let mut lines = Vec::new();
    let (before, after) = (facts(old), facts(new));
    for name in format::distinct(before.keys().chain(after.keys())) {
        let [was, now] = [&before, &after].map(|facts| facts.get(name).map(String::as_str));
        // A mitigation is recorded only where the CPU needs it. Any other fact that only one run
        // recorded is not known to differ.
        let absent = name.starts_with("mitigation.").then_some("not needed");
        if let Some((was, now)) = was
            .or(absent)
            .zip(now.or(absent))
            .filter(|(was, now)| was != now)
        {
            lines.push(format!("{name}: was {was}, now {now}"));
        }
    }
    let keys = [old, new].map(|results| results.plan.scenario.settings.keys());
    for key in format::distinct(keys.into_iter().flatten()) {
        let [was, now] = [old, new].map(|results| setting(results, key));
        lines.extend((was != now).then(|| format!("{key}: was {was}, now {now}")));
    }
    if let [Some(was), Some(now)] = [old, new].map(|results| Some(results.measurements.machine?.syscall_ns))
        // Two measurements on one machine differ by less than this.
        && was.max(now) > 1.2 * was.min(now)
    {
        let [was, now] = [was, now].map(|nanos| format::value(nanos / 1e3, Unit::Micros));
        lines.push(format!("an empty system call: took {was}, now {now}"));
    }
    for (which, ours, theirs) in [("old", old, new), ("new", new, old)] {
        let mut points = ours.points();
        points.retain(|point| {
            theirs
                .plan
                .points
                .iter()
                .all(|other| other.key != point.workload.key)
        });
        let points = few(points
            .into_iter()
            .map(|point| format!("\"{}\"", naming::title(point))));
        let labels = format::distinct(theirs.cells().map(|entry| entry.label()));
        let entries = few(ours
            .cells()
            .map(|entry| entry.label())
            .filter(|label| !labels.contains(label)));
        let alone = [points, entries]
            .into_iter()
            .filter(|alone| !alone.is_empty());
        lines.extend(alone.map(|alone| format!("only in the {which} run: {alone}")));
    }
    lines
}

fn setting(results: &Results, key: &str) -> String {
    fn written(value: &Value) -> String {
        match value {
            Value::Array(items) => items.iter().map(written).collect::<Vec<_>>().join(","),
            _ => format::setting("", value),
        }
    }
    match results.plan.scenario.settings.get(key) {
        // A run that is given no seed draws one.
        _ if key == "seed" => results.plan.seed.to_string(),
        Some(value) => written(&normalised(value)),
        None => "not set".to_owned(),
    }
}

fn facts(results: &Results) -> BTreeMap<String, String> {
    let environment = &results.measurements.environment;
    let mut facts = environment.facts.clone();
    for (number, host) in (1..).zip(&environment.load_hosts) {
        let own = host
            .iter()
            .filter(|(name, value)| environment.facts.get(*name) != Some(value));
        facts
            .extend(own.map(|(name, value)| (format!("load host {number} {name}"), value.clone())));
    }
    facts.retain(|name, _| !name.ends_with("_us"));
    for point in results.points() {
        for cell in &point.record.cells {
            let build = cell.build.as_deref().unwrap_or("ioduel's own");
            facts.insert(format!("{}'s settings", cell.label), cell.settings.clone());
            facts.insert(format!("{}'s build", cell.label), Some(build.to_owned()));
        }
        if let Some(share) = point.workload.key.get("of-peak") {
            let rate = point.record.offered_rate.map(|rate| rate.to_string());
            let name = format!("offered rate at {share}% {}", point.workload.part);
            facts.insert(name.trim().to_owned(), rate);
        }
    }
    let known = facts
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)));
    known.collect()
}
