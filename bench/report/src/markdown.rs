//! Draws blocks as Markdown, for an issue, a pull request or a forum.

use ioduel_results::format::printable;

use crate::block::{Block, Grid};

pub fn render(blocks: &[Block]) -> String {
    let drawn = blocks.iter().map(|block| match block {
        Block::Heading(text) => format!("### {}", escape(text)),
        Block::Paragraph(text) => escape(text),
        Block::Caption(text) | Block::Lead(text) => format!("**{}**", escape(text)),
        Block::List(items) => items
            .iter()
            .map(|item| format!("- {}", escape(item)))
            .collect::<Vec<_>>()
            .join("\n"),
        Block::Table(table) => draw(table),
        Block::Command(line) => format!("    {}", printable(line)),
    });
    drawn
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
        + "\n"
}

/// Lines as they are. An indented block has no fence that its text could close.
pub fn listing(text: &str) -> String {
    text.lines()
        .map(|line| format!("    {}", printable(line)).trim_end().to_owned() + "\n")
        .collect()
}

/// Markdown that opens on a click. Past what a pull request's comment may hold, it is left out.
pub fn folded(summary: &'static str, body: &str) -> String {
    const ROOM: usize = 40_000;
    let body = if body.len() > ROOM {
        "This is too long for a comment. `--format markdown` has it.\n"
    } else {
        body
    };
    format!("\n<details><summary>{summary}</summary>\n\n{body}\n</details>\n")
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).trim().chars() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

fn draw(table: &Grid) -> String {
    let line = |fields: Vec<String>| format!("| {} |", fields.join(" | "));
    let row = |row: &Vec<String>| match row.as_slice() {
        [group] => line(
            [format!("**{}**", escape(group))]
                .into_iter()
                .chain(vec![String::new(); table.header.len() - 1])
                .collect(),
        ),
        fields => line(fields.iter().map(|field| escape(field)).collect()),
    };
    let rule = (0..table.header.len()).map(|column| {
        if column < table.text_columns {
            "---"
        } else {
            "--:"
        }
        .to_owned()
    });
    [row(&table.header), line(rule.collect())]
        .into_iter()
        .chain(table.rows.iter().map(row))
        .collect::<Vec<_>>()
        .join("\n")
}
