//! `ioduel diff`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use ioduel_analysis::{diff, figure, open};
use ioduel_report::diff::{self as report, Format};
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
    let (old, new) = (open(&args.old)?, open(&args.new)?);
    if let Some(metric) = &args.metric {
        let tallies = old
            .cells()
            .chain(new.cells())
            .flat_map(|entry| figure::tallies(entry.cell));
        let requests = tallies.flat_map(|tally| tally.histograms.groups.keys());
        metric.check(&requests.map(String::as_str).collect::<Vec<_>>())?;
    }
    // Under a gate, what the new run lacks is the gate's to report.
    let holds = |run: &Results, label: &str| run.cells().any(|entry| entry.label() == label);
    let known = |label: &str| {
        label == "none" || holds(&old, label) && (holds(&new, label) || args.fail_over.is_some())
    };
    ensure!(
        args.control.as_deref().is_none_or(known),
        Usage("--control must name an entry that both runs hold".to_owned())
    );

    let options = diff::Options {
        metric: args.metric,
        control: args.control,
        margin: args.fail_over.or(args.margin).map(|percent| percent.0),
        fail_over: args.fail_over.map(|percent| percent.0),
    };
    let diff::Diff { answer, gate } = diff::between(&old, &new, &options);
    print(report::render(
        (&old, &new),
        (&answer, gate.as_ref()),
        options.margin,
        args.format,
    ))?;
    ensure!(
        !answer.tables.is_empty() || gate.is_some(),
        Usage("the runs have no entry and workload in common that this metric suits".to_owned())
    );
    Ok(gate.map_or(ExitCode::SUCCESS, |gate| gate.outcome.exit_code().into()))
}
