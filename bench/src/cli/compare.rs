//! `ioduel compare`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use ioduel_report::{self as report, Format, format};
use ioduel_results::stats::gate::{self, Gate};
use ioduel_sys::console::{print, say};

use crate::run::{self, Hosts, Outcome};
use crate::scenario::{self, Plan, Settings};

const EXAMPLES: &str = "\
Examples:
  ioduel compare --models tokio,monoio --path /json -c 64
  ioduel compare --sweep bytes=1KiB,16KiB,256KiB
  ioduel compare --work 50 --slo p99=2ms
  ioduel compare --models old=compio@./ioduel-old,new=compio --fail-over 3
  ioduel compare --models uring --external 'mine=./server --port {port}'
  ioduel compare payload --server-host big --load-host a --load-host b";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A built-in scenario (see `ioduel scenarios`) or a TOML file; flags edit it
    #[arg(value_name = "SCENARIO|FILE.toml", default_value = "default")]
    scenario: String,
    /// Folder for results.json and report.html [default: a new one under results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Measure at each of these values of a load setting, or of bytes, work, sleep or workers (repeatable)
    #[arg(long, value_name = "KEY=V1,V2")]
    sweep: Vec<String>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    hosts: Hosts,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut scenario = scenario::load(&args.scenario)?;
    scenario::edit(&mut scenario, &args.settings, &args.sweep)?;
    let mut plan = Plan::new(&scenario)?;
    let Outcome {
        results,
        folder,
        aborted,
    } = run::run(scenario, &mut plan, &args.hosts, args.out.as_deref())?;
    say(format_args!("results are in {}", folder.display()));
    print(report::render(&results, Format::Table)?)?;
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
    let Some((metric, percent)) = &plan.gate else {
        return Ok(ExitCode::SUCCESS);
    };
    announce(
        gate::gate(&results, metric, percent.0),
        &format!(
            "more than {}% worse than the baseline on {}",
            percent.0,
            metric.label()
        ),
    )
}

/// The last line of a gated run, and its exit code.
pub fn announce((gate, names): (Gate, Vec<String>), worse: &str) -> Result<ExitCode> {
    let names = report::printable(&format::list(&names));
    print(match gate {
        Gate::Pass => format!("\nPASS: no entry can be {worse}.\n"),
        Gate::Regression => format!("\nREGRESSION: {names} is shown to be {worse}.\n"),
        Gate::CannotTell => {
            format!("\nCANNOT TELL whether {names} is {worse}. More rounds may settle it.\n")
        }
    })?;
    Ok(ExitCode::from(gate.exit_code()))
}
