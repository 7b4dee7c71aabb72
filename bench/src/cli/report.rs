//! `ioduel report`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ioduel_report::{self as report, Format, Terminal};
use ioduel_results::file;
use ioduel_sys::console::print;
use ioduel_sys::units::Usage;

use super::color::Color;
use super::repeat::may_hold_results;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ioduel report results/*-default/results.json --format markdown"
)]
pub struct Args {
    /// A results.json, or the folder that holds one
    #[arg(value_name = "RESULTS.json")]
    results: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Show every table in the terminal, not only those of the answer
    #[arg(long)]
    detail: bool,
    #[command(flatten)]
    color: Color,
    /// Compare with this entry, not with the run's baseline
    #[arg(long, value_name = "LABEL")]
    baseline: Option<String>,
    /// Write to this file, not to stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    if let Some(out) = args.out.as_deref().filter(|out| may_hold_results(out)) {
        let name = out.display();
        return Err(Usage(format!(
            "{name} may hold a run's results; choose another --out"
        ))
        .into());
    }
    let (mut plan, mut measurements) = file::read(&args.results)?;
    if let Some(label) = args.baseline {
        let mut cells = measurements.points.iter().flat_map(|point| &point.cells);
        ensure!(
            cells.any(|cell| cell.label == label),
            Usage(format!("the run has no entry `{label}`"))
        );
        measurements.note(format!("The baseline, {label}, was chosen after the run."));
        for workload in &mut plan.points {
            workload.baseline.clone_from(&label);
        }
    }
    let results = ioduel_analysis::results(plan, measurements);
    let text = match args.format {
        Format::Table => {
            let terminal = match args.out {
                Some(_) => Terminal::default(),
                None => args.color.terminal(&std::io::stdout()),
            };
            let text = if args.detail {
                terminal.detail(&results)
            } else {
                terminal.screen(&results)
            };
            text + &terminal.ending(&results, None)
        }
        format => report::render(&results, format)?,
    };
    let Some(out) = args.out else {
        return Ok(print(text)?);
    };
    Ok(std::fs::write(&out, text)
        .map_err(|error| Usage(format!("cannot write {}: {error}", out.display())))?)
}
