//! Text and tables as markup.

use maud::{Markup, PreEscaped, html};
use serde::Serialize;

use crate::block::{Block, Table};

pub fn draw(blocks: impl IntoIterator<Item = Block>) -> Markup {
    html! {
        @for block in blocks {
            @match block {
                Block::Heading(text) => h3 { (text) },
                Block::Paragraph(text) | Block::Lead(text) => p { (text) },
                Block::List(items) => @if !items.is_empty() { ul { @for item in items { li { (item) } } } },
                Block::Table(table) => (tables([table])),
                Block::Command(line) => pre { code { (line) } },
            }
        }
    }
}

pub fn tables(tables: impl IntoIterator<Item = Table>) -> Markup {
    html! {
        @for table in tables {
            div.table {
                table {
                    thead { tr {
                        @for (column, name) in table.header.iter().enumerate() {
                            th.figure[table.is_numeric(column)] { span { (name) } }
                        }
                    } }
                    tbody { @for fields in &table.rows { (row(&table, fields)) } }
                }
            }
        }
    }
}

fn row(table: &Table, fields: &[String]) -> Markup {
    html! {
        @if let [group] = fields {
            tr.group { th colspan=(table.header.len()) { (group) } }
        } @else {
            tr {
                @for (column, field) in fields.iter().enumerate() {
                    td.figure[table.is_numeric(column)] { (field) }
                }
            }
        }
    }
}

/// A value for the page's script. Without a `<`, no text in it can end the element.
pub fn data(value: &impl Serialize) -> Markup {
    let json = serde_json::to_string(value).expect("every key is text");
    html! {
        script type="application/json" { (PreEscaped(json.replace('<', "\\u003c"))) }
    }
}
