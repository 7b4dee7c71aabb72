//! `ioduel compare`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ioduel_report::{self as report, Format, format};
use ioduel_results::{Results, secrets};
use ioduel_sys::console::{print, say};

use super::color::Color;
use super::repeat;
use super::words::Words;
use crate::run::{self, Hosts, Outcome, Progress};
use crate::scenario::{self, Plan, Settings};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    words: Words,
    /// Folder for results.json and report.html [default: a new one under results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Show every table, not only the side-by-side ones and the answer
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
    let source = args.words.resolve(&mut args.settings.models)?;
    let stored = source
        .as_deref()
        .filter(|source| repeat::is_stored_run(source));
    let stored = stored
        .map(|path| Results::open(path.as_ref()))
        .transpose()?;
    let mut scenario = match (&source, &stored) {
        (Some(source), Some(stored)) => repeat::scenario(source, stored, args.trust)?,
        (Some(source), None) => scenario::load(source)?,
        (None, _) => scenario::one_workload(),
    };
    let notes = scenario::edit(&mut scenario, &args.settings, &args.sweep)?;
    secrets::conceal_scenario(&mut scenario)?;
    let mut plan = Plan::new(&scenario)?;
    plan.notes.extend(notes);
    let terminal = args.color.terminal(&std::io::stdout());
    let prints_as_it_goes = args.format == Format::Table && !args.detail;
    let progress = Progress::new(
        args.color.terminal(&std::io::stderr()),
        prints_as_it_goes.then_some(terminal),
    );
    let Outcome {
        results,
        folder,
        aborted,
    } = run::run(
        scenario,
        &mut plan,
        &args.hosts,
        args.out.as_deref(),
        progress,
    )?;
    let page = folder.join("report.html");
    if args.format == Format::Table {
        let rest = match prints_as_it_goes {
            true => terminal.answer(&results),
            false => terminal.whole(&results, true),
        };
        let beside = stored.map(|stored| report::repeat::render(&stored, &results));
        print(rest + &beside.unwrap_or_default() + &terminal.ending(&results, Some(&page)))?;
    } else {
        print(report::render(&results, args.format)?)?;
        let terminal = args.color.terminal(&std::io::stderr());
        say(format_args!(
            "{}",
            terminal.ending(&results, Some(&page)).trim()
        ));
    }
    if let Some(error) = aborted {
        return Err(error);
    }
    let mut failed: Vec<_> = results
        .cells
        .iter()
        .filter(|cell| cell.failure.is_some())
        .map(|cell| cell.model.clone())
        .collect();
    failed.sort();
    failed.dedup();
    if !failed.is_empty() {
        bail!("{} failed", format::list(&failed));
    }
    if results.cells.is_empty() {
        bail!("no entry is available here");
    }
    let outcome = report::gate::of(&results);
    Ok(outcome.map_or(ExitCode::SUCCESS, |outcome| outcome.gate.exit_code().into()))
}
