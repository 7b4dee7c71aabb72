//! Plain words on the command line: models, a scenario, and a `compare` that was left out.

use std::ffi::OsString;
use std::path::Path;

use ioduel_sys::units::Usage;

use crate::models;
use crate::scenario::BUILT_IN;
use crate::scenario::Settings;

/// The arguments of `compare` that are not flags.
#[derive(clap::Args)]
pub struct Words {
    /// Models, each as in --models, and at most one scenario: a built-in one (see `ioduel
    /// scenarios`), a TOML file, or a stored run to repeat. Flags edit the scenario. Models alone
    /// get a short load curve, or the one workload that flags describe [default: the scenario
    /// `default`, or one workload for a gate on externals]
    #[arg(value_name = "MODEL|SCENARIO")]
    words: Vec<String>,
}

impl Words {
    /// Adds the words that are models to `models`, and returns the scenario's name or path. That is
    /// `None` if every word is a model, or if a gate on externals names no scenario.
    pub fn resolve(&self, settings: &mut Settings) -> Result<Option<String>, Usage> {
        let mut scenario = None;
        for word in &self.words {
            // A scenario file or a stored run may have the same name as a model. If that name is the
            // only argument, it means the file or the run.
            if is_models(word) && !(self.words.len() == 1 && is_file_or_run(word)) {
                let entries = entries(word).map(str::to_owned);
                settings.models.get_or_insert_default().extend(entries);
            } else if !is_scenario(word) {
                return Err(unknown(word));
            } else if let Some(first) = scenario.replace(word.clone()) {
                return Err(Usage(format!(
                    "`{first}` and `{word}` are both scenarios, and a run takes one"
                )));
            }
        }
        // A service needs so much load at each point that a whole curve would take minutes.
        let gates_externals = settings.fail_over.is_some() && settings.external.is_some();
        let is_default = self.words.is_empty() && !gates_externals;
        Ok(scenario.or_else(|| is_default.then(|| "default".to_owned())))
    }
}

/// The program's arguments, with `compare` put in where they start with no command.
pub fn with_command(cli: &clap::Command) -> Result<Vec<OsString>, Usage> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if let Some(first) = arguments.get(1).map(|word| word.to_string_lossy()) {
        let is_builtin = ["help", "-h", "--help", "-V", "--version"].contains(&&*first);
        if is_builtin || cli.find_subcommand(&*first).is_some() {
            return Ok(arguments);
        }
        // A misspelt command is caught here, before `compare` can complain of its flags.
        if !(first.starts_with('-') || is_models(&first) || is_scenario(&first)) {
            return Err(unknown(&first));
        }
    }
    arguments.insert(arguments.len().min(1), "compare".into());
    Ok(arguments)
}

fn entries(word: &str) -> impl Iterator<Item = &str> {
    word.split(',').filter(|entry| !entry.is_empty())
}

/// The MODEL of `[LABEL=]MODEL[:OPTION=VALUE]...[@PATH]`.
fn model_name(entry: &str) -> &str {
    let labelled = entry.split([':', '@']).next().unwrap_or_default();
    labelled.split_once('=').map_or(labelled, |(_, name)| name)
}

fn is_model(entry: &str) -> bool {
    // Another build may have models that this one lacks.
    let is_from_another_build = entry.contains('@') && !Path::new(entry).exists();
    entry == "all" || models::names().contains(&model_name(entry)) || is_from_another_build
}

fn is_models(word: &str) -> bool {
    entries(word).next().is_some() && entries(word).all(is_model)
}

fn is_file_or_run(word: &str) -> bool {
    Path::new(word).is_file() || Path::new(word).join("results.json").is_file()
}

/// A word that looks like a path counts even if nothing is there, so that the error names the file.
fn is_scenario(word: &str) -> bool {
    BUILT_IN.iter().any(|(name, _)| *name == word)
        || word.contains(['/', '.'])
        || Path::new(word).exists()
}

/// Names the model, scenario or command that is nearest to `word`, and the command line to try.
fn unknown(word: &str) -> Usage {
    let wrong = entries(word).find(|entry| !is_model(entry));
    let wrong = wrong.map_or(word, model_name);
    let cli = super::help::command();
    let commands = cli.get_subcommands().filter(|one| !one.is_hide_set());
    let commands: Vec<_> = commands.map(clap::Command::get_name).collect();
    let scenarios = BUILT_IN.iter().map(|(name, _)| *name);
    let known = scenarios.chain(models::names()).chain(commands.clone());
    let mut message = format!("there is no model, scenario, file or command `{wrong}`");
    if let Some(right) = likeliest(wrong, known) {
        let typed = std::env::args_os().skip(1);
        let mut typed: Vec<_> = typed.map(|word| word.display().to_string()).collect();
        let place = typed.iter().position(|typed| typed == word).unwrap_or(0);
        typed[place] = word.replacen(wrong, right, 1);
        // A command comes first, so whatever was typed before it goes.
        let start = if commands.contains(&right) { place } else { 0 };
        let line = shlex::try_join(typed[start..].iter().map(String::as_str)).unwrap_or_default();
        message += &format!("; did you mean `{right}`?\n\n  ioduel {line}\n");
    }
    Usage(format!(
        "{message}\n`ioduel models`, `ioduel scenarios` and `ioduel -h` list them."
    ))
}

/// The name that `wrong` is most likely a misspelling of. A far-fetched guess would only mislead.
fn likeliest<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let likeness = |name: &str| {
        // As `io_uring` holds `uring`, and `idle-connections` holds `idle`.
        let is_part = wrong.contains(name) || name.split('-').any(|part| part == wrong);
        strsim::jaro_winkler(&wrong, name).max(if is_part { 0.85 } else { 0.0 })
    };
    let best = known.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    best.filter(|name| likeness(name) > 0.8)
}
