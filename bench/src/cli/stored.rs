//! `ioduel report` and `ioduel diff`: the commands that read stored runs.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use ioduel_report::{self as report, Format};
use ioduel_results::stats::{self, diff, gate};
use ioduel_results::{Metric, Results};
use ioduel_sys::console::print;
use ioduel_sys::units::{Percent, Usage};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ioduel report results/*-default/results.json --format markdown"
)]
pub struct Report {
    /// A results.json, or the folder that holds one
    #[arg(value_name = "RESULTS.json")]
    results: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Compare with this entry, not with the run's baseline
    #[arg(long, value_name = "LABEL")]
    baseline: Option<String>,
    /// Write to this file, not to stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let mut results = Results::open(&self.results)?;
        if let Some(label) = self.baseline {
            ensure!(
                results.cells.iter().any(|cell| cell.model == label),
                Usage(format!("the run has no entry `{label}`"))
            );
            results.note(format!("The baseline, {label}, was chosen after the run."));
            for point in 0..results.points.len() {
                results.points[point].baseline.clone_from(&label);
                stats::summarise(&mut results, point);
            }
        }
        let text = report::render(&results, self.format)?;
        let Some(out) = self.out else {
            return Ok(print(text)?);
        };
        ensure!(
            !out.is_file() || Results::open(&out).is_err(),
            Usage(format!(
                "{} holds a run's results; choose another --out",
                out.display()
            ))
        );
        Ok(std::fs::write(&out, text)
            .map_err(|error| Usage(format!("cannot write {}: {error}", out.display())))?)
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ioduel diff before/results.json after/results.json --fail-over 5"
)]
pub struct Diff {
    /// The earlier run
    #[arg(value_name = "OLD.json")]
    old: PathBuf,
    /// The later run
    #[arg(value_name = "NEW.json")]
    new: PathBuf,
    /// What to compare [default: each point's own; rate with --fail-over]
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

impl Diff {
    pub fn run(self) -> Result<ExitCode> {
        let (old, new) = (Results::open(&self.old)?, Results::open(&self.new)?);
        let metric = self
            .metric
            .as_ref()
            .or(self.fail_over.map(|_| &Metric::Rate));
        let rounds = new.cells.iter().flat_map(|cell| &cell.rounds);
        let groups: Vec<_> = rounds
            .flat_map(|round| round.measurement.tally.histograms.groups.keys())
            .map(String::as_str)
            .collect();
        metric.map_or(Ok(()), |metric| metric.check(&groups))?;
        let holds =
            |run: &Results, label: &String| run.cells.iter().any(|cell| cell.model == *label);
        let absent = self
            .control
            .as_ref()
            .filter(|&label| label != "none" && !(holds(&old, label) && holds(&new, label)));
        ensure!(
            absent.is_none(),
            Usage("--control must name an entry that both runs hold".to_owned())
        );

        let margin = self.fail_over.or(self.margin).map(|percent| percent.0);
        let changes = diff::changes(&old, &new, metric, self.control.as_deref(), margin);
        print(report::text(&report::diff::document(&old, &new, &changes)))?;
        ensure!(
            !changes.is_empty(),
            Usage(
                "the runs have no entry and workload in common that this metric suits".to_owned()
            )
        );
        let Some((percent, metric)) = self.fail_over.zip(metric) else {
            return Ok(ExitCode::SUCCESS);
        };
        let mut outcomes: Vec<_> = changes
            .iter()
            .map(|change| (change.gate(percent.0), change.direct.a.clone()))
            .collect();
        // An entry that no longer gives figures has not been shown to be fine.
        let gone = old
            .cells
            .iter()
            .filter(|cell| !changes.iter().any(|change| change.direct.a == cell.model));
        outcomes.extend(gone.map(|cell| (gate::Gate::CannotTell, cell.model.clone())));
        super::compare::announce(
            gate::worst(outcomes),
            &format!(
                "more than {}% worse than before on {}",
                percent.0,
                metric.label()
            ),
        )
    }
}
