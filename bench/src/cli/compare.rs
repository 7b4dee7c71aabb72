//! `ioduel compare`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ioduel_analysis::diff;
use ioduel_report::{self as report, Format};
use ioduel_results::{Plan, format, secrets};
use ioduel_sys::console::{print, say};

use super::color::Color;
use super::repeat;
use super::words::Words;
use crate::run::{self, Hosts, Outcome, Progress};
use crate::scenario::{self, Experiment, Settings};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    words: Words,
    /// Folder for results.json and report.html [default: a new one under results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Show every table, not only those of the answer
    #[arg(long)]
    detail: bool,
    /// What to print
    #[arg(long, default_value = "table", value_parser = PossibleValuesParser::new(["table", "markdown", "comment"]).try_map(|name| Format::from_str(&name, false)))]
    format: Format,
    #[command(flatten)]
    color: Color,
    /// Let a stored run use the commands, programs and paths that it names
    #[arg(long)]
    trust: bool,
    /// Measure at each of these values of a load setting, or of bytes, work, sleep, calls, delay, depth,
    /// block-size, page-cache or workers (repeatable)
    #[arg(long, value_name = "KEY=V1,V2")]
    sweep: Vec<String>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    hosts: Hosts,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let source = args.words.resolve(&mut args.settings)?;
    let stored = source
        .as_deref()
        .filter(|source| repeat::is_stored_run(source));
    let stored = stored
        .map(|path| ioduel_analysis::open(path.as_ref()))
        .transpose()?;
    let mut scenario = match (&source, &stored) {
        (Some(source), Some(stored)) => repeat::scenario(source, stored, args.trust)?,
        (Some(source), None) => scenario::load(source)?,
        (None, _) if args.sweep.is_empty() && args.settings.leaves_the_load_open() => {
            let models = args.settings.models.iter().flatten();
            let count = |name: &String| {
                if name == "all" {
                    crate::models::names().len()
                } else {
                    1
                }
            };
            scenario::short_curve(models.map(count).sum())
        }
        (None, _) => scenario::one_workload(),
    };
    let is_default = source.as_deref() == Some("default");
    let notes = scenario::edit(&mut scenario, &args.settings, &args.sweep, is_default)?;
    if let Some(name) = source
        .as_deref()
        .filter(|name| scenario::built_in(name).is_ok())
    {
        scenario::check_folder(name, &scenario)?;
    }
    let stores_inputs = scenario.settings.get("store-inputs") == Some(&true.into());
    let mut public = scenario::all_built_in();
    public.extend(stored.as_ref().map(|stored| stored.plan.scenario.clone()));
    public.extend(stores_inputs.then(|| scenario.clone()));
    let command = secrets::hide_inputs(&mut scenario, &public)?;
    let mut experiment = Experiment::new(&scenario)?;
    experiment.notes.extend(notes);
    let progress = Progress::new(args.color.terminal(&std::io::stderr()));
    let Outcome {
        results,
        page,
        aborted,
    } = run::run(
        Plan {
            command,
            scenario,
            stores_inputs: Some(stores_inputs),
            ..Plan::default()
        },
        &mut experiment,
        &args.hosts,
        args.out.as_deref(),
        progress,
    )?;
    if args.format == Format::Table {
        let terminal = args.color.terminal(&std::io::stdout());
        let mut text = if args.detail {
            terminal.detail(&results)
        } else {
            terminal.screen(&results)
        };
        if let Some(stored) = &stored {
            let changes = diff::between(stored, &results, &diff::Options::default());
            text += "\n";
            text += &report::diff::render(
                (stored, &results),
                (&changes.answer, None),
                None,
                Default::default(),
            );
        }
        print(text + &terminal.ending(&results, page.as_deref()))?;
    } else {
        print(report::render(&results, args.format)?)?;
        let terminal = args.color.terminal(&std::io::stderr());
        say(format_args!(
            "{}",
            terminal.ending(&results, page.as_deref()).trim()
        ));
    }
    if let Some(error) = aborted {
        return Err(error);
    }
    let cells = || {
        results
            .measurements
            .points
            .iter()
            .flat_map(|point| &point.cells)
    };
    let failed = cells().filter(|cell| cell.failure.is_some());
    let failed = format::distinct(failed.map(|cell| &cell.label));
    if !failed.is_empty() {
        bail!("{} failed", format::list(&failed));
    }
    if cells().all(|cell| cell.unavailable.is_some()) {
        bail!("no entry is available here");
    }
    let gate = results.analysis.gate.as_ref();
    Ok(gate.map_or(ExitCode::SUCCESS, |gate| gate.outcome.exit_code().into()))
}
