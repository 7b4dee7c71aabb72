//! For a terminal of 100 columns, with no colour.

use comfy_table::{CellAlignment, presets};

use super::{Block, Table};

const WIDTH: usize = 100;

/// A server's words and a user's labels must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub fn render(blocks: &[Block]) -> String {
    let wrap = |text: &str, first, rest| {
        textwrap::fill(
            &printable(text),
            textwrap::Options::new(WIDTH)
                .initial_indent(first)
                .subsequent_indent(rest)
                .break_words(false)
                .word_splitter(textwrap::WordSplitter::NoHyphenation),
        )
    };
    let drawn = blocks.iter().map(|block| match block {
        Block::Heading(text) => format!(
            "\n{}\n{}",
            wrap(text, "", ""),
            "=".repeat(text.chars().count().min(WIDTH))
        ),
        Block::Paragraph(text) => wrap(text, "", ""),
        Block::List(items) => items
            .iter()
            .map(|item| wrap(item, "- ", "  "))
            .collect::<Vec<_>>()
            .join("\n"),
        Block::Table(table) => draw(table),
        Block::Command(line) => format!("$ {}", printable(line)),
    });
    drawn
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
        .trim_start()
        .to_owned()
        + "\n"
}

fn draw(table: &Table) -> String {
    let mut drawn = comfy_table::Table::new();
    drawn
        .load_style(presets::NOTHING)
        .set_header(table.header.iter().map(|name| printable(name)));
    let grouped = table.rows.iter().any(|row| row.len() == 1);
    for row in &table.rows {
        let indent = |column| {
            if grouped && column == 0 && row.len() > 1 {
                " "
            } else {
                ""
            }
        };
        drawn.add_row(
            row.iter()
                .enumerate()
                .map(|(column, field)| indent(column).to_owned() + &printable(field)),
        );
    }
    for (index, column) in drawn.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        if table.is_numeric(index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    drawn.trim_fmt()
}
