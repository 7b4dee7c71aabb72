//! Two runs side by side: what changed in the figures, and what else differed.

use ioduel_results::stats::diff::Change;
use ioduel_results::{Comparison, Results, Verdict};

use super::format::{self, MISSING, list};
use super::{Block, Table, heading, tables};

const UNPAIRED: &str = "These runs share no rounds, so anything else that changed between them is in the direct ratio. \
    Dividing each round by the control's takes the day's speed out, and decides where there is one; \
    a change that moves every model alike shows in the control's own row.";

pub fn document(old: &Results, new: &Results, changes: &[Change<'_>]) -> Vec<Block> {
    let mut blocks = vec![
        Block::Heading(format!("ioduel: {} against {}", new.started, old.started)),
        Block::Paragraph(UNPAIRED.to_owned()),
    ];
    let field =
        |pair: &Comparison| format!("{} {}", format::ratio(pair.ratio), tables::outcome(pair));
    let mut findings = Vec::new();
    for point in changes.chunk_by(|a, b| a.workload.point == b.workload.point) {
        let (workload, label) = (point[0].workload, point[0].direct.metric.label());
        let rows = point.iter().map(|change| {
            vec![
                change.direct.a.clone(),
                field(&change.direct),
                change.controlled.as_ref().map_or(MISSING.to_owned(), field),
            ]
        });
        blocks.extend([
            Block::Heading(heading(workload)),
            Block::Table(Table::new(
                [&label, "new / old", "relative to the control"],
                rows,
            )),
        ]);
        for pair in point.iter().map(Change::preferred) {
            findings.extend(match (pair.verdict, &pair.withheld) {
                (Verdict::A | Verdict::B, _) => Some(format!(
                    "{} got {}: {} its {label} ({}).",
                    pair.a,
                    tables::outcome(pair),
                    format::ratio(pair.ratio),
                    workload.title
                )),
                (_, Some(why)) => Some(format!(
                    "No verdict on {} ({}): {why}.",
                    pair.a, workload.title
                )),
                _ => None,
            });
        }
    }
    let differences = differences(old, new);
    blocks.push(Block::Heading("What else differed".to_owned()));
    blocks.push(if differences.is_empty() {
        Block::Paragraph("Nothing that the runs recorded.".to_owned())
    } else {
        Block::List(differences)
    });
    blocks.push(Block::Heading("Findings".to_owned()));
    blocks.push(if findings.is_empty() {
        Block::Paragraph("No entry is shown to have changed.".to_owned())
    } else {
        Block::List(findings)
    });
    blocks
}

fn differences(old: &Results, new: &Results) -> Vec<String> {
    let (old_facts, new_facts) = (facts(old), facts(new));
    let mut names: Vec<_> = old_facts.keys().chain(new_facts.keys()).collect();
    names.sort();
    names.dedup();
    let shown = |facts: &ioduel_results::Facts, name: &str| {
        facts
            .get(name)
            .cloned()
            .flatten()
            .unwrap_or_else(|| "none".to_owned())
    };
    let changed = names.into_iter().filter(|name| {
        !name.ends_with("_us") && shown(&old_facts, name) != shown(&new_facts, name)
    });
    let mut lines: Vec<_> = changed
        .map(|name| {
            format!(
                "{name}: was {}, now {}",
                shown(&old_facts, name),
                shown(&new_facts, name)
            )
        })
        .collect();
    for (which, ours, theirs) in [("old", old, new), ("new", new, old)] {
        let lone = ours.points.iter().filter(|workload| {
            theirs
                .points
                .iter()
                .all(|other| other.point != workload.point)
        });
        let lone: Vec<_> = lone.map(heading).collect();
        lines.extend(
            (!lone.is_empty()).then(|| format!("only in the {which} run: {}", list(&lone))),
        );
    }
    lines
}

/// Everything recorded that is not a figure, flat.
fn facts(results: &Results) -> ioduel_results::Facts {
    let mut facts = results.environment.facts.clone();
    for (index, host) in results.environment.load_hosts.iter().enumerate() {
        let own = host
            .iter()
            .filter(|(name, value)| results.environment.facts.get(*name) != Some(value));
        facts.extend(
            own.map(|(name, value)| (format!("load host {} {name}", index + 1), value.clone())),
        );
    }
    facts.extend(
        results
            .scenario
            .settings
            .iter()
            .map(|(key, value)| (format!("setting {key}"), Some(value.to_string()))),
    );
    for cell in &results.cells {
        facts.insert(format!("{} settings", cell.model), cell.settings.clone());
        facts.insert(format!("{} build", cell.model), cell.build.clone());
    }
    let offered = results.points.iter().filter_map(|workload| {
        Some((
            format!("offered rate {}", workload.part),
            Some(workload.offered_rate?.to_string()),
        ))
    });
    facts.extend(offered);
    facts
}
