//! Two runs side by side: what changed in the figures, and what else differed.

use ioduel_results::{Answer, Gate, Results};

use crate::block::Block;
use crate::terminal::Terminal;
use crate::{answer, differences, markdown};

const UNPAIRED: &str = "The runs share no rounds, so any other change between them is in each \
    difference. A table that is relative to another entry takes the machine's speed out, and so it \
    decides where there is one.";

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Table,
    /// The answer and every table
    Markdown,
    /// Short Markdown, for a pull request
    Comment,
}

/// `margin` is the percentage within which a difference is a tie, if one was given.
pub fn render(
    (old, new): (&Results, &Results),
    (answer, gate): (&Answer, Option<&Gate>),
    margin: Option<f64>,
    format: Format,
) -> String {
    let title = format!("ioduel: {} against {}", new.plan.started, old.plan.started);
    let mut lines = differences::all(old, new);
    if lines.is_empty() {
        lines.push("Nothing that the runs recorded.".to_owned());
    }
    let rest = [
        Block::Heading("What else differed".to_owned()),
        Block::List(lines),
    ];
    let mut tables = vec![Block::Heading(title)];
    tables.extend(answer::tables(&answer.tables));
    let legend = answer::legend(&new.plan, &answer.tables, margin);
    tables.extend([
        Block::Paragraph(format!("{UNPAIRED} {legend}")),
        Block::List(answer::notes(answer)),
    ]);
    let summary = answer::summary(answer);

    if let Format::Table = format {
        let blocks: Vec<_> = rest.into_iter().chain(tables).chain(summary).collect();
        let ending = gate.map(|gate| format!("\n{}", Terminal::default().gate(gate)));
        return Terminal::default().draw(&blocks) + &ending.unwrap_or_default();
    }
    let verdict = gate.map(|gate| Block::Lead(gate.line.clone()));
    let top = markdown::render(
        &verdict
            .into_iter()
            .chain(summary)
            .chain(tables)
            .collect::<Vec<_>>(),
    );
    match format {
        Format::Comment => {
            top + &markdown::folded("What else differed", &markdown::render(&rest[1..]))
        }
        _ => top + "\n" + &markdown::render(&rest),
    }
}
