//! For an issue, a pull request or a forum.

use super::{Block, Table, printable};

pub fn render(blocks: &[Block]) -> String {
    let drawn = blocks.iter().map(|block| match block {
        Block::Heading(text) => format!("### {}", escape(text)),
        Block::Paragraph(text) => escape(text),
        Block::List(items) => items
            .iter()
            .map(|item| format!("- {}", escape(item)))
            .collect::<Vec<_>>()
            .join("\n"),
        Block::Table(table) => draw(table),
        // An indented block has no fence that its text could close.
        Block::Command(line) => format!("    {}", printable(line)),
    });
    drawn
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
        + "\n"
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

fn draw(table: &Table) -> String {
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
        if table.is_numeric(column) {
            "--:"
        } else {
            "---"
        }
        .to_owned()
    });
    [row(&table.header), line(rule.collect())]
        .into_iter()
        .chain(table.rows.iter().map(row))
        .collect::<Vec<_>>()
        .join("\n")
}
