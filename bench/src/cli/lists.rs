//! `ioduel models`, `scenarios` and `doctor`.

use anyhow::Result;
use ioduel_report::{Block, Grid, Terminal};
use ioduel_results::{Family, nearest};
use ioduel_sys::units::Usage;
use serde_json::json;

use crate::models::{self, Listing};
use crate::scenario::{self, BUILT_IN, Experiment};
use crate::system::doctor;

/// A line that starts with `head`, with `text` wrapped to 80 columns beside it.
fn row(head: &str, text: &str) -> String {
    let indent = " ".repeat(head.chars().count());
    let options = textwrap::Options::new(80)
        .initial_indent(head)
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options) + "\n"
}

/// Every model, or the one called `name` with its options.
pub fn models(name: Option<&str>, as_json: bool) -> Result<String> {
    let listings = models::listings();
    if as_json {
        return Ok(format!("{:#}\n", json!(listings)));
    }
    if let Some(name) = name {
        let found = listings.iter().find(|model| model.name == name);
        return Ok(model_with_options(found.ok_or_else(|| {
            let nearest = nearest(name, models::names());
            Usage(format!(
                "there is no model `{name}`; did you mean `{nearest}`?"
            ))
        })?));
    }
    let mut text = String::new();
    for family in listings.chunk_by(|a, b| a.family == b.family) {
        text += match family[0].family {
            Family::Readiness => "Readiness: wait until a socket is ready, then read or write it\n",
            Family::Completion => "Completion: hand each read and write to io_uring\n",
            Family::Hybrid => "Hybrid: wait with io_uring, then read or write\n",
            Family::Blocking => "Blocking: a thread or a process waits in each call\n",
            Family::External => "Others\n",
        };
        text.extend(family.iter().map(model));
        text += "\n";
    }
    Ok(text + "Compare some: ioduel tokio monoio      See one's options: ioduel models uring\n")
}

fn model(model: &Listing) -> String {
    let head = format!("  {:12}  ", model.name);
    let obstacle = model.obstacle.as_ref();
    let obstacle = obstacle.map(|why| row(&" ".repeat(head.len()), &format!("UNAVAILABLE: {why}")));
    row(&head, &model.mechanism) + &obstacle.unwrap_or_default()
}

fn model_with_options(listing: &Listing) -> String {
    let (mut text, options) = (model(listing), listing.options());
    if !options.is_empty() {
        let name = &listing.name;
        text += &format!("\nOptions, as in {name}:OPTION=VALUE. The first value is the default.\n");
        text.extend(options.iter().map(|option| row("  ", option)));
    }
    text
}

/// Every built-in scenario, or the text of the one called `name`.
pub fn scenarios(name: Option<&str>) -> Result<String> {
    if let Some(name) = name {
        return Ok(scenario::built_in(name)?.to_owned());
    }
    let mut text = format!("{:17} {:7}  question\n", "scenario", "at most");
    for (name, _) in BUILT_IN {
        let scenario = scenario::load(name)?;
        let seconds = Experiment::new(&scenario)?
            .longest_time()
            .as_secs()
            .div_ceil(10)
            * 10;
        let head = format!("  {name:17} {seconds:3} s  ");
        // Whatever follows the question, such as whose experiment it was, is left to its file.
        let question = scenario.question.unwrap_or_default();
        let end = question.rfind('?').map_or(question.len(), |mark| mark + 1);
        text += &row(&head, &question[..end]);
    }
    Ok(text + "\nRun one: ioduel gateway      Print one, to copy and edit: ioduel scenarios tls\n")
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
    Ok(Terminal::default().draw(&[
        Block::Table(Grid {
            text_columns: 3,
            ..Grid::new(["check", "", "found"], rows)
        }),
        Block::List(remedies.collect()),
    ]))
}
