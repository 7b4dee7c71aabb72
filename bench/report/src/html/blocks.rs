//! Text, tables and charts as markup.

use ioduel_results::Verdict;
use maud::{Markup, html};

use crate::block::{Block, Grid};
use crate::chart::Chart;

pub fn draw(blocks: impl IntoIterator<Item = Block>) -> Markup {
    html! {
        @for block in blocks {
            @match block {
                Block::Heading(text) => h3 { (text) },
                Block::Caption(text) => h4 { (text) },
                Block::Paragraph(text) => @if !text.is_empty() { p { (text) } },
                Block::Lead(text) => p.lead { (text) },
                Block::List(items) => @if !items.is_empty() { ul { @for item in items { li { (item) } } } },
                Block::Table(rows) => (table(&rows)),
                Block::Command(line) => pre { code { (line) } },
            }
        }
    }
}

/// Charts beside each other, where there is room. Each has buttons that save it.
pub fn charts(charts: Vec<Chart>) -> Markup {
    html! {
        @if !charts.is_empty() {
            div.charts { @for chart in charts {
                figure data-name=(chart.name) {
                    (chart.svg)
                    @for format in ["SVG", "PNG"] {
                        button.save.scripted value=(format.to_lowercase()) title={ "Save as " (format) } { (format) }
                    }
                }
            } }
        }
    }
}

/// The colour of a difference. Only a significant one stands out.
fn tone(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::A => "var(--better)",
        Verdict::B => "var(--worse)",
        Verdict::Tie | Verdict::Unclear => "var(--faint)",
    }
}

fn table(grid: &Grid) -> Markup {
    let is_number = |column| column >= grid.text_columns;
    let style = |row, column| {
        Some(format!(
            "color:{}",
            tone(*grid.verdicts.get(&(row, column))?)
        ))
    };
    html! {
        div.table { table {
            thead { tr { @for (column, name) in grid.header.iter().enumerate() { th.number[is_number(column)] { (name) } } } }
            tbody { @for (index, row) in grid.rows.iter().enumerate() { tr {
                @if let [group] = &row[..] {
                    th colspan=(grid.header.len()) { (group) }
                } @else if let [name, fields @ ..] = &row[..] {
                    td { div { (name) } }
                    @for (column, field) in (1..).zip(fields) { td.number[is_number(column)] style=[style(index, column)] { (field) } }
                }
            } } }
        } }
    }
}
