//! `ioduel models`, `scenarios` and `doctor`.

use anyhow::Result;
use ioduel_report::{self as report, Block, Table};
use serde_json::json;

use crate::models::{self, Listing};
use crate::scenario::{self, BUILT_IN};
use crate::system::doctor;

pub fn models(as_json: bool) -> String {
    let listings = models::listings();
    if as_json {
        return format!("{:#}\n", json!(listings));
    }
    let describe = |model: &Listing| {
        let obstacle = model
            .obstacle
            .as_ref()
            .map_or_else(String::new, |reason| format!(" UNAVAILABLE: {reason}."));
        format!(
            "{}: {}.{obstacle} Options: {}",
            model.name,
            model.mechanism,
            model.options().join(" ")
        )
    };
    let families = listings.chunk_by(|a, b| a.family == b.family);
    let blocks = families.flat_map(|family| {
        [
            Block::Heading(family[0].family.to_string()),
            Block::List(family.iter().map(describe).collect()),
        ]
    });
    let usage = Block::Paragraph("Options follow a colon, as in epoll:trigger=level:accept=herd. The first value is the default.".to_owned());
    report::text(&blocks.chain([usage]).collect::<Vec<_>>())
}

pub fn scenarios(name: Option<&str>) -> Result<String> {
    if let Some(name) = name {
        return Ok(scenario::built_in(name)?.to_owned());
    }
    let describe = |(name, _): &(&str, _)| {
        Ok(format!(
            "{name}: {}",
            scenario::load(name)?.question.unwrap_or_default()
        ))
    };
    let usage =
        "Run one with `ioduel compare NAME`. `ioduel scenarios NAME` prints it, to copy and edit."
            .to_owned();
    Ok(report::text(&[
        Block::List(BUILT_IN.iter().map(describe).collect::<Result<_>>()?),
        Block::Paragraph(usage),
    ]))
}

pub fn doctor() -> Result<String> {
    let checks = doctor::examine()?;
    let rows = checks.iter().map(|check| {
        vec![
            check.subject.to_owned(),
            if check.remedy.is_some() {
                "warning"
            } else {
                "ok"
            }
            .to_owned(),
            check.state.clone(),
        ]
    });
    let remedies = checks
        .iter()
        .filter_map(|check| Some(format!("{}: {}.", check.subject, check.remedy.as_ref()?)));
    Ok(report::text(&[
        Block::Table(Table::new(["check", "", "found"], rows)),
        Block::List(remedies.collect()),
    ]))
}
