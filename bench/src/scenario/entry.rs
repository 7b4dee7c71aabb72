//! The entries of a run. Each is a model, perhaps from another build, or any other server.

use std::path::PathBuf;

use ioduel_results::Program;

use super::settings::Settings;
use crate::models;

/// The models of a scenario that names none.
const DEFAULT_MODELS: [&str; 7] = [
    "tokio",
    "tokio-uring",
    "glommio",
    "monoio",
    "compio",
    "epoll",
    "uring",
];

/// How many of those are runtimes. The rest are hand-written loops.
const RUNTIMES: usize = 5;

/// One server to be measured, and the label that it has in the results.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub label: String,
    pub program: Program,
}

pub fn entries(settings: &Settings) -> Result<Vec<Entry>, String> {
    let externals = settings.external.as_deref().unwrap_or_default();
    let names: Vec<&str> = match &settings.models {
        Some(names) => names.iter().map(|name| name.trim()).collect(),
        None if settings.mirror.is_some() => DEFAULT_MODELS[..RUNTIMES].to_vec(),
        None if externals.is_empty() => DEFAULT_MODELS.to_vec(),
        None => Vec::new(),
    };

    let names = names.into_iter().flat_map(|name| {
        if name == "all" {
            models::names()
        } else {
            vec![name]
        }
    });
    let entries = names
        .map(model)
        .chain(externals.iter().map(|text| external(text)));
    let entries = entries.collect::<Result<Vec<_>, _>>()?;
    if !(1..=64).contains(&entries.len()) {
        return Err(format!(
            "a run takes from 1 to 64 entries, not {}",
            entries.len()
        ));
    }
    for (index, Entry { label, .. }) in entries.iter().enumerate() {
        if label.is_empty() || label.chars().any(char::is_control) {
            return Err(format!(
                "the label {label:?} is empty or holds a control character"
            ));
        }
        if entries[..index]
            .iter()
            .any(|earlier| earlier.label == *label)
        {
            return Err(format!(
                "two entries are called `{label}`; label them, as in a=epoll,b=epoll"
            ));
        }
    }
    Ok(entries)
}

/// `[LABEL=]MODEL[:OPTION=VALUE]...[@PATH]`
fn model(text: &str) -> Result<Entry, String> {
    let labelled = text
        .split_once('=')
        .filter(|(label, _)| !label.contains([':', '@']));
    let (label, rest) = labelled.unwrap_or((text, text));
    let (model, build) = rest.split_once('@').map_or((rest, None), |(model, path)| {
        (model, Some(PathBuf::from(path)))
    });
    // Another build may have models and options that this one has not.
    if build.is_none() {
        models::check(model)?;
    }
    Ok(Entry {
        label: label.to_owned(),
        program: Program::Model {
            model: model.to_owned(),
            build,
        },
    })
}

fn external(text: &str) -> Result<Entry, String> {
    let split = text
        .split_once('=')
        .filter(|(_, command)| !command.trim().is_empty());
    let (label, command) = split
        .ok_or_else(|| format!("--external takes LABEL=COMMAND or LABEL=URL, not `{text}`"))?;
    Ok(Entry {
        label: label.trim().to_owned(),
        program: Program::External {
            command: command.to_owned(),
        },
    })
}
