//! `ioduel report`

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Result, ensure};
use ioduel_report::{self as report, Format, Terminal};
use ioduel_results::format::printable;
use ioduel_results::{Results, file};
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
    /// Write to this file, not to stdout; with --format svg, to this folder
    #[arg(long, value_name = "PATH", required_if_eq("format", "svg"))]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let file = args.out.as_deref().filter(|_| args.format != Format::Svg);
    if let Some(out) = file.filter(|out| may_hold_results(out)) {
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
    if let (Format::Svg, Some(folder)) = (args.format, &args.out) {
        return write_charts(&results, folder);
    }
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
    Ok(fs::write(&out, text).map_err(|error| unwritable(&out, &error))?)
}

fn unwritable(path: &Path, error: &io::Error) -> Usage {
    Usage(format!("cannot write {}: {error}", path.display()))
}

/// Writes a file for each chart, and prints its path.
fn write_charts(results: &Results, folder: &Path) -> Result<()> {
    let files = report::chart_files(results);
    ensure!(
        !files.is_empty(),
        Usage("the run has no figures to draw".to_owned())
    );
    fs::create_dir_all(folder).map_err(|error| unwritable(folder, &error))?;
    for (name, svg) in files {
        let path = folder.join(name);
        fs::write(&path, svg).map_err(|error| unwritable(&path, &error))?;
        print(printable(&path.display().to_string()) + "\n")?;
    }
    Ok(())
}
