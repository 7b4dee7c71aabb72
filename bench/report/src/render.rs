//! A run in each of the formats.

use anyhow::Result;
use ioduel_results::Results;

use crate::block::Block;
use crate::terminal::Terminal;
use crate::{answer, csv, describe, document, gate, html, legend, markdown, sweep, tables};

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
    Ok(match format {
        Format::Table => {
            Terminal::default().whole(results, false) + &Terminal::default().ending(results, None)
        }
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

fn scenario(results: &Results) -> String {
    markdown::listing(&describe::scenario_toml(results))
}

fn comment(results: &Results) -> String {
    let answer = answer::of(results);
    let mut top: Vec<_> = gate::of(results)
        .iter()
        .flat_map(gate::Outcome::blocks)
        .collect();
    top.extend(document::said(&answer));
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
    rest.push(Block::List(describe::entries(results)));
    for series in sweep::all(results) {
        rest.extend(document::brief_table(results, &series, ""));
    }
    rest.push(Block::Paragraph(legend::brief(results)));
    rest.push(Block::List(crate::caveats::of_run(results)));
    let rest = markdown::render(&rest) + "\nThe scenario:\n\n" + &scenario(results);
    markdown::render(&top) + &markdown::folded("Tables, machine and scenario", &rest)
}
