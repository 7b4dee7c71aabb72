//! `ioduel diff`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use ioduel_report::diff::{self as report, Format};
use ioduel_results::stats::diff::{self, Scope};
use ioduel_results::{Metric, Results};
use ioduel_sys::console::print;
use ioduel_sys::units::{Percent, Usage};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ioduel diff before/results.json after/results.json --fail-over 5"
)]
pub struct Args {
    /// The earlier run
    #[arg(value_name = "OLD.json")]
    old: PathBuf,
    /// The later run
    #[arg(value_name = "NEW.json")]
    new: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// What to compare [default: what each point is judged by]
    #[arg(long, value_name = "NAME")]
    metric: Option<Metric>,
    /// The entry that the others are measured against within each run, or `none` [default: the baseline]
    #[arg(long, value_name = "LABEL")]
    control: Option<String>,
    /// Differences within this are a tie [default: 5%; 10% for latency]
    #[arg(long, value_name = "PERCENT")]
    margin: Option<Percent>,
    /// Exit 3 if an entry got this much worse, and 4 if the runs cannot tell
    #[arg(long, value_name = "PERCENT")]
    fail_over: Option<Percent>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (old, new) = (Results::open(&args.old)?, Results::open(&args.new)?);
    let metric = args.metric.as_ref();
    let scope = match (metric, args.fail_over) {
        (Some(metric), _) => Scope::Named(metric),
        (None, Some(_)) => Scope::Gated,
        (None, None) => Scope::Judged,
    };
    let rounds = old
        .cells
        .iter()
        .chain(&new.cells)
        .flat_map(|cell| &cell.rounds);
    let groups = rounds.flat_map(|round| round.measurement.tally.histograms.groups.keys());
    let groups: Vec<_> = groups.map(String::as_str).collect();
    metric.map_or(Ok(()), |metric| metric.check(&groups))?;
    // Under a gate, what the new run lacks is the gate's to report.
    let holds = |run: &Results, label: &str| run.cells.iter().any(|cell| cell.model == label);
    let known = |label: &str| {
        label == "none" || holds(&old, label) && (holds(&new, label) || args.fail_over.is_some())
    };
    ensure!(
        args.control.as_deref().is_none_or(known),
        Usage("--control must name an entry that both runs hold".to_owned())
    );

    let margin = args.fail_over.or(args.margin).map(|percent| percent.0);
    let changes = diff::changes(&old, &new, scope, args.control.as_deref(), margin);
    let gated = args
        .fail_over
        .filter(|_| scope.points(&old).next().is_some());
    let outcome = gated.map(|percent| report::gate(&old, &new, &changes, scope, percent.0));
    print(report::render(
        &old,
        &new,
        &changes,
        outcome.as_ref(),
        args.format,
    ))?;
    ensure!(
        !changes.is_empty() || outcome.is_some(),
        Usage("the runs have no entry and workload in common that this metric suits".to_owned())
    );
    Ok(outcome.map_or(ExitCode::SUCCESS, |outcome| outcome.gate.exit_code().into()))
}
