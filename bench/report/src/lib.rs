//! Results for people. Each format draws the same [`Block`]s, which come from the results alone.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod caveats;
mod csv;
pub mod diff;
mod findings;
mod flame;
pub mod format;
mod html;
mod markdown;
mod profile;
mod sweep;
mod tables;
mod text;

use anyhow::Result;
use ioduel_results::{Cell, Results, Workload};

pub use flame::flame_graph;
pub use text::{printable, render as text};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Markdown,
    Csv,
    Html,
}

/// Plain text throughout: each format escapes what it must.
pub enum Block {
    Heading(String),
    Paragraph(String),
    List(Vec<String>),
    Table(Table),
    /// A command line, which must not be wrapped.
    Command(String),
}

/// The first column names the row. A row of one field heads the rows below it.
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(
        header: impl IntoIterator<Item = impl ToString>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self {
            header: header.into_iter().map(|name| name.to_string()).collect(),
            rows: rows.into_iter().collect(),
        }
    }

    /// Whether a column holds figures, and so is aligned right.
    pub fn is_numeric(&self, column: usize) -> bool {
        let is_figure = |field: &String| {
            field.starts_with(|c: char| c.is_ascii_digit() || c == '-')
                && field.len() < 17
                && !field.ends_with(['r', 'e'])
        };
        column > 0
            && self
                .rows
                .iter()
                .filter_map(|row| row.get(column))
                .all(is_figure)
    }
}

pub fn render(results: &Results, format: Format) -> Result<String> {
    Ok(match format {
        Format::Table => text::render(&document(results)),
        Format::Markdown => markdown::render(&document(results)),
        Format::Csv => csv::render(results)?,
        Format::Html => html::render(results),
    })
}

fn document(results: &Results) -> Vec<Block> {
    let mut blocks = vec![Block::Heading(title(results))];
    blocks.extend(results.scenario.question.clone().map(Block::Paragraph));
    blocks.extend([
        Block::Paragraph(machine(results)),
        Block::Command(command(results)),
        Block::Paragraph(format!("{} {}", tables::LEGEND, tables::COSTS_LEGEND)),
    ]);
    for part in results.parts() {
        for workload in &part {
            blocks.push(Block::Heading(heading(workload)));
            blocks.extend(tables::of_point(results, workload));
        }
        blocks.extend(sweep::tables(results, &part));
    }
    blocks.extend([
        Block::Heading("Limits of this run".to_owned()),
        Block::List(caveats::of_run(results)),
    ]);
    blocks.push(Block::Heading("Findings".to_owned()));
    blocks.extend(findings::all(results));
    blocks
}

fn title(results: &Results) -> String {
    format!("ioduel: {}, {}", results.scenario.name, results.started)
}

fn heading(workload: &Workload) -> String {
    if workload.part.is_empty() {
        workload.title.clone()
    } else {
        format!("{}: {}", workload.part, workload.title)
    }
}

pub fn cell_title(results: &Results, cell: &Cell) -> String {
    let workload = results
        .points
        .iter()
        .find(|workload| workload.point == cell.point);
    printable(&format!(
        "{}: {}",
        cell.model,
        workload.map_or("", |workload| &workload.title)
    ))
}

fn machine(results: &Results) -> String {
    let fact = |facts: &ioduel_results::Facts, name: &str| {
        facts
            .get(name)
            .cloned()
            .flatten()
            .unwrap_or_else(|| "unknown".to_owned())
    };
    let server = |name| fact(&results.environment.facts, name);
    let loads = results.environment.load_hosts.iter().map(|facts| {
        let host = if server("network") == "loopback" {
            String::new()
        } else {
            format!(" of {}", fact(facts, "host"))
        };
        format!(
            "CPU {}{host} ({} engine)",
            fact(facts, "used_cpus"),
            fact(facts, "load_engine")
        )
    });
    format!(
        "{}, {} CPUs{}, Linux {}. Servers on CPU {}, load on {}, {}.",
        server("cpu"),
        server("cpus"),
        if server("virtual_machine") == "true" {
            " (virtual)"
        } else {
            ""
        },
        server("kernel"),
        server("used_cpus"),
        format::list(&loads.collect::<Vec<_>>()),
        server("network"),
    )
}

/// The command that repeats the run: with its seed, and into a new folder.
fn command(results: &Results) -> String {
    let (mut words, mut given) = (vec!["ioduel".to_owned()], results.command.iter().skip(1));
    while let Some(word) = given.next() {
        match word.as_str() {
            "--out" | "--seed" => _ = given.next(),
            _ if word.starts_with("--out=") || word.starts_with("--seed=") => {}
            _ if !word.is_empty()
                && word
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_=,.:/@%".contains(c)) =>
            {
                words.push(word.clone())
            }
            _ => words.extend(shlex::try_quote(word).ok().map(String::from)),
        }
    }
    if words.len() == 1 {
        words.push("compare".to_owned());
    }
    format!("{} --seed {}", words.join(" "), results.seed)
}
