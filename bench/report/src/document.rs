//! The formats of a run's report, and what each holds.

use anyhow::{Result, bail};
use ioduel_results::{Importance, Metric, Results, format, naming};

use crate::block::Block;
use crate::terminal::Terminal;
use crate::{answer, csv, describe, details, html, markdown};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Table,
    /// The answer and every table
    Markdown,
    /// Short Markdown, for a pull request
    Comment,
    /// A row for each entry at each point
    Csv,
    /// One page with charts, which works offline
    Html,
    /// A file for each chart, in the folder that --out names
    Svg,
    /// The scenario as it was run
    Toml,
}

pub fn render(results: &Results, format: Format) -> Result<String> {
    let scenario = || {
        markdown::listing(&describe::scenario_toml(
            &results.plan.scenario,
            results.plan.seed,
        ))
    };
    Ok(match format {
        Format::Table => {
            Terminal::default().screen(results) + &Terminal::default().ending(results, None)
        }
        Format::Markdown => {
            let mut blocks = vec![Block::Heading(describe::title(results))];
            blocks.extend(results.plan.scenario.question.clone().map(Block::Paragraph));
            blocks.push(Block::Heading("Answer".to_owned()));
            blocks.extend(answer_first(results));
            blocks.extend(circumstances(results));
            blocks.extend(evidence(results));
            markdown::render(&blocks) + "\n### Scenario\n\n" + &scenario()
        }
        Format::Comment => {
            let rest =
                markdown::render(&circumstances(results)) + "\nThe scenario:\n\n" + &scenario();
            markdown::render(&answer_first(results))
                + &markdown::folded("Machine and scenario", &rest)
        }
        Format::Csv => csv::render(results)?,
        Format::Html => html::render(results),
        Format::Svg => bail!("the charts are several files, so they need a folder"),
        Format::Toml => describe::scenario_toml(&results.plan.scenario, results.plan.seed),
    })
}

/// The answer for a document, which starts with the gate and the summary.
fn answer_first(results: &Results) -> Vec<Block> {
    let gate = results.analysis.gate.iter();
    let mut blocks: Vec<_> = gate
        .map(|gate| Block::Paragraph(gate.line.clone()))
        .collect();
    blocks.extend(answer::summary(&results.analysis.answer));
    blocks.extend(tables_and_notes(results));
    blocks
}

/// The answer's tables, the latency table, their legend, and the notes.
pub fn tables_and_notes(results: &Results) -> Vec<Block> {
    let answer = &results.analysis.answer;
    let mut blocks = answer::tables(&answer.tables);
    let latency = latency(results);
    let legend = legend(results, &latency);
    blocks.extend(latency.into_iter().chain([legend]));
    blocks.push(Block::List(answer::notes(answer)));
    blocks
}

/// The percentiles in the middle of a run's first load curve, or else at its last point with a fixed
/// rate that is in no sweep. A run's only point also gets the metrics that the answer lacks.
pub fn latency(results: &Results) -> Vec<Block> {
    let (points, answer) = (results.points(), &results.analysis.answer);
    let on_curve = answer.curves.first().and_then(|ids| {
        details::middle_load(&ids.iter().map(|&id| results.point(id)).collect::<Vec<_>>())
    });
    let mut others = points.iter().copied().filter(|point| {
        let workload = point.workload;
        let stands_alone =
            workload.mirror.is_none() && (points.len() == 1 || workload.axes.is_empty());
        stands_alone && (workload.open_loop || workload.subscribers > 0)
    });
    let mut blocks = (on_curve.or(others.next_back())).map_or_else(Vec::new, details::latency);
    if let [point] = points[..] {
        let mut more = vec![&Metric::Cpu];
        more.extend(&point.workload.show);
        more.retain(|&metric| answer.tables.iter().all(|table| table.metric != *metric));
        blocks.extend(details::figures(point, &format::distinct(more)));
    }
    blocks
}

/// The meaning of the marks in the answer's tables, and in the `further` ones that follow them.
pub fn legend(results: &Results, further: &[Block]) -> Block {
    let is_marked =
        |block: &Block| matches!(block, Block::Table(grid) if !grid.verdicts.is_empty());
    let floor = (further.iter().any(is_marked))
        .then_some(" ≈ is not significantly above the floor, the latency of a bare responder.");
    let marks = answer::legend(&results.plan, &results.analysis.answer.tables, None);
    Block::Paragraph((marks + floor.unwrap_or_default()).trim().to_owned())
}

/// What was run, where, and what the run cannot show.
pub fn circumstances(results: &Results) -> Vec<Block> {
    vec![
        Block::Heading("The run".to_owned()),
        Block::Paragraph(describe::method(results)),
        Block::Paragraph(describe::machine(results) + &describe::machine_details(results)),
        Block::Command(describe::command(results)),
        Block::List(describe::entries(results, |_| true)),
        Block::Heading("Limits of this run".to_owned()),
        Block::List(answer::notes_of(
            &results.analysis.answer,
            &[Importance::Background],
        )),
    ]
}

/// Every table of every point, and the absolute figures along each sweep.
pub fn evidence(results: &Results) -> Vec<Block> {
    let mut blocks = Vec::new();
    for point in results.points() {
        blocks.push(Block::Heading(naming::title(point)));
        blocks.extend(details::of_point(point));
    }
    let sweeps = &results.analysis.answer.sweeps;
    blocks.extend((!sweeps.is_empty()).then(|| Block::Heading("Sweeps".to_owned())));
    blocks.extend(answer::tables(sweeps));
    blocks
}
