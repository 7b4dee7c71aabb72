//! For a terminal of 100 columns, with no colour.

use comfy_table::{CellAlignment, presets};

use crate::block::{Block, Table};
use crate::format::printable;

pub const WIDTH: usize = 100;
const GUTTER: u16 = 2;
/// Columns whose names start with one of these share it, on a line above them.
const SPANS: [&str; 2] = ["typical", "overall"];

pub fn render(blocks: &[Block]) -> String {
    let mut text = String::new();
    for block in blocks {
        let drawn = match block {
            Block::Heading(text) => wrap(text, "== ", "   "),
            Block::Paragraph(text) => wrap(text, "", ""),
            Block::List(items) => items
                .iter()
                .map(|item| bullet(item))
                .collect::<Vec<_>>()
                .join("\n"),
            Block::Table(table) => in_slices(table),
            Block::Command(line) => format!("$ {}", printable(line)),
        };
        if !drawn.is_empty() {
            text += &drawn;
            text += if matches!(block, Block::Heading(_)) {
                "\n"
            } else {
                "\n\n"
            };
        }
    }
    text.trim_end().to_owned() + "\n"
}

pub fn bullet(item: &str) -> String {
    wrap(item, "- ", "  ")
}

fn wrap(text: &str, first: &str, rest: &str) -> String {
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(first)
        .subsequent_indent(rest)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    // A path or a command that is cut in two cannot be copied.
    textwrap::fill(&printable(text), options.break_words(false))
}

pub fn fits(table: &Table) -> bool {
    draw(table)
        .lines()
        .all(|line| line.chars().count() <= WIDTH)
}

/// A table that is too wide goes on below, under its first column again.
fn in_slices(table: &Table) -> String {
    let (mut slices, mut start) = (Vec::new(), 1);
    while start < table.header.len() || slices.is_empty() {
        let until = |end: usize| table.select(|column| (start..end).contains(&column));
        let ends = start + 2..=table.header.len();
        let end = ends
            .take_while(|&end| fits(&until(end)))
            .last()
            .unwrap_or(start + 1);
        slices.push(draw(&until(end)));
        start = end;
    }
    slices.join("\n\n")
}

fn draw(table: &Table) -> String {
    let names: Vec<_> = (0..table.header.len())
        .map(|column| spanned(table, column))
        .collect();
    let mut drawn = comfy_table::Table::new();
    drawn
        .load_style(presets::NOTHING)
        .set_header(names.iter().map(|(_, name)| printable(name)));
    let grouped = table.rows.iter().any(|row| row.len() == 1);
    for row in &table.rows {
        let indent = |column| {
            if grouped && column == 0 && row.len() > 1 {
                " "
            } else {
                ""
            }
        };
        let fields = row.iter().enumerate();
        drawn.add_row(fields.map(|(column, field)| indent(column).to_owned() + &printable(field)));
    }
    for (index, column) in drawn.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { GUTTER }, 0));
        if table.is_numeric(index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    if names.iter().all(|(span, _)| span.is_none()) {
        return drawn.trim_fmt();
    }
    let columns: Vec<_> = names
        .iter()
        .map(|(span, _)| *span)
        .zip(drawn.column_max_content_widths())
        .collect();
    let spans = columns.chunk_by(|a, b| a.0 == b.0).map(|run| {
        let width = run
            .iter()
            .map(|(_, width)| usize::from(*width) + usize::from(GUTTER))
            .sum::<usize>()
            - usize::from(GUTTER);
        run[0].0.map_or_else(
            || " ".repeat(width),
            |span| format!("{:-^width$}", format!(" {span} ")),
        )
    });
    let above = spans.collect::<Vec<_>>().join(&" ".repeat(GUTTER.into()));
    format!("{}\n{}", above.trim_end(), drawn.trim_fmt())
}

/// The word that a column of figures shares with a neighbour, and the rest of its name.
fn spanned(table: &Table, column: usize) -> (Option<&str>, &str) {
    let split = |column: usize| {
        let words = table.header.get(column)?.split_once(' ');
        words.filter(|(first, _)| SPANS.contains(first) && table.is_numeric(column))
    };
    let shared = |first| {
        [column.wrapping_sub(1), column + 1]
            .into_iter()
            .filter_map(split)
            .any(|(other, _)| other == first)
    };
    match split(column) {
        Some((first, rest)) if shared(first) => (Some(first), rest),
        _ => (None, &table.header[column]),
    }
}
