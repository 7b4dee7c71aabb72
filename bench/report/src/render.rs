//! A run in each of the formats.

use anyhow::Result;
use ioduel_results::Results;

use crate::block::Block;
use crate::{answer, csv, describe, document, gate, html, legend, markdown, tables, text};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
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
    Ok(match format {
        Format::Table => terminal(results, false) + &ending(results),
        Format::Markdown => {
            markdown::render(&document::article(results))
                + "\n### Scenario\n\n"
                + &scenario(results)
        }
        Format::Comment => comment(results),
        Format::Csv => csv::render(results)?,
        Format::Html => html::render(results),
        Format::Toml => describe::scenario_toml(results),
    })
}

/// The side-by-side tables and the answer, or with `detail` every table. [`ending`] follows it.
pub fn terminal(results: &Results, detail: bool) -> String {
    text::render(&if detail {
        document::detail(results)
    } else {
        document::brief(results)
    })
}

/// The gate's verdict, if the run has one.
pub fn ending(results: &Results) -> String {
    gate::of(results).map_or_else(String::new, |outcome| outcome.ending())
}

fn scenario(results: &Results) -> String {
    markdown::listing(&describe::scenario_toml(results))
}

fn comment(results: &Results) -> String {
    let answer = answer::of(results);
    let mut top: Vec<_> = gate::of(results)
        .iter()
        .flat_map(gate::Outcome::blocks)
        .collect();
    top.extend([
        Block::List(answer.sentences.clone()),
        document::trust(&answer),
    ]);
    let mut overview = tables::overview(results);
    overview.shorten();
    let latency = results
        .points
        .iter()
        .any(|workload| workload.open_loop)
        .then(|| legend::latency(results));
    let terms: Vec<_> = latency
        .into_iter()
        .chain([legend::RANGES.to_owned()])
        .collect();
    top.extend([Block::Table(overview), Block::Paragraph(terms.join(" "))]);

    let mut rest = vec![
        Block::Paragraph(describe::machine(results)),
        Block::Command(describe::command(results)),
    ];
    rest.extend(document::brief_tables(results));
    rest.push(Block::List(crate::caveats::of_run(results)));
    let rest = markdown::render(&rest) + "\nThe scenario:\n\n" + &scenario(results);
    markdown::render(&top) + &markdown::folded("Tables, machine and scenario", &rest)
}
