//! Text and tables as markup.

use maud::{Markup, html};

use crate::block::{Block, Table};

pub fn draw(blocks: impl IntoIterator<Item = Block>) -> Markup {
    html! {
        @for block in blocks {
            @match block {
                Block::Heading(text) => h3 { (text) },
                Block::Paragraph(text) | Block::Lead(text) => p { (text) },
                Block::List(items) => @if !items.is_empty() { ul { @for item in items { li { (item) } } } },
                Block::Table(rows) => (table(&rows)),
                Block::Command(line) => pre { code { (line) } },
            }
        }
    }
}

fn table(table: &Table) -> Markup {
    let columns = 0..table.header.len();
    let is_numeric = Vec::from_iter(columns.map(|column| table.is_numeric(column)));
    html! {
        div.table { table {
            thead { tr { @for (name, &right) in table.header.iter().zip(&is_numeric) { th.number[right] { (name) } } } }
            tbody { @for row in &table.rows { tr {
                @if let [group] = &row[..] {
                    th colspan=(table.header.len()) { (group) }
                } @else if let [name, fields @ ..] = &row[..] {
                    td { div { (name) } }
                    @for (field, &right) in fields.iter().zip(&is_numeric[1..]) { td.number[right] { (field) } }
                }
            } } }
        } }
    }
}
