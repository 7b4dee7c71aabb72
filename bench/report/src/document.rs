//! The formats of a run's report, and what each holds.

use anyhow::Result;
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
    blocks.extend(latency(results));
    blocks.push(Block::Paragraph(answer::legend(
        &results.plan,
        &answer.tables,
        None,
    )));
    blocks.push(Block::List(answer::notes(answer)));
    blocks
}

/// The percentiles at a run's only point, or else at its last point with a fixed rate that is in no
/// sweep. For an only point, the table also has the metrics that the answer lacks.
pub fn latency(results: &Results) -> Vec<Block> {
    let (points, tables) = (results.points(), &results.analysis.answer.tables);
    if let [point] = points[..] {
        let mut more = vec![&Metric::Cpu];
        more.extend(&point.workload.show);
        more.retain(|&metric| tables.iter().all(|table| table.metric != *metric));
        return details::latency(point, &naming::points(&points), &format::distinct(more));
    }
    let mut at_a_rate = points.into_iter().filter(|point| {
        point.workload.open_loop
            && point.workload.axes.is_empty()
            && point.workload.mirror.is_none()
    });
    let point = at_a_rate.next_back();
    point.map_or_else(Vec::new, |point| {
        details::latency(point, &naming::points(&[point]), &[])
    })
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
