//! Draws blocks for a terminal of 80 columns. Colour only repeats what the text says.

use anstyle::{AnsiColor, Style};
use ioduel_results::Verdict;
use ioduel_results::format::printable;
use textwrap::core::display_width;

use crate::block::{Block, Grid};

const WIDTH: usize = 80;
pub const BETTER: Style = AnsiColor::Green.on_default();
pub const WORSE: Style = AnsiColor::Red.on_default();
const STRONG: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const GUTTER: &str = "  ";

/// Draws blocks as text, in colour if `styled`.
pub fn draw(blocks: &[Block], styled: bool) -> String {
    let mut text = String::new();
    for (index, block) in blocks.iter().enumerate() {
        let drawn = match block {
            Block::Heading(text) => paint(&wrap(text, "== ", "   "), STRONG, styled),
            Block::Caption(text) | Block::Lead(text) => paint(&wrap(text, "", ""), STRONG, styled),
            Block::Paragraph(text) => wrap(text, "", ""),
            Block::List(items) => {
                let items: Vec<_> = items.iter().map(|item| wrap(item, "- ", "  ")).collect();
                items.join("\n")
            }
            Block::Table(grid) => table(grid, styled),
            Block::Command(line) => format!("$ {}", printable(line)),
        };
        let joins_next = matches!(
            (block, blocks.get(index + 1)),
            (Block::Heading(_) | Block::Caption(_), _)
                | (Block::Lead(_), Some(Block::Lead(_) | Block::Paragraph(_)))
        );
        if !drawn.is_empty() {
            text += &drawn;
            text += if joins_next { "\n" } else { "\n\n" };
        }
    }
    text.trim_end().to_owned() + "\n"
}

/// Each line is styled by itself, since a pager or a log may show it alone.
pub fn paint(text: &str, style: Style, styled: bool) -> String {
    if !styled {
        return text.to_owned();
    }
    let lines = text.lines().map(|line| format!("{style}{line}{style:#}"));
    lines.collect::<Vec<_>>().join("\n")
}

fn wrap(text: &str, first: &str, rest: &str) -> String {
    let options = options(WIDTH).initial_indent(first).subsequent_indent(rest);
    textwrap::fill(&printable(text), options)
}

/// A word is never broken, since a path or a command that is cut in two cannot be copied.
fn options(width: usize) -> textwrap::Options<'static> {
    textwrap::Options::new(width)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false)
}

/// One column of a table, as it will be printed.
struct Column {
    /// The heading's lines, and then a field for each row. A row that heads others has none.
    heading: Vec<String>,
    fields: Vec<Option<String>>,
    width: usize,
    is_text: bool,
}

/// A table that is too wide goes on below, under its first column again.
fn table(grid: &Grid, styled: bool) -> String {
    let width = |columns: &[&Column]| {
        let widths = columns.iter().map(|column| column.width + GUTTER.len());
        widths.sum::<usize>() - GUTTER.len()
    };
    let layout = |heading_width| -> Vec<_> {
        let indices = 0..grid.header.len();
        indices
            .map(|index| column(grid, index, heading_width, styled))
            .collect()
    };
    // The headings take as few lines as let the table fit. Of those layouts the narrowest is taken,
    // so that headings of similar length are all wrapped alike.
    let fitting = (8..=40)
        .map(layout)
        .filter(|columns| width(&columns.iter().collect::<Vec<_>>()) <= WIDTH)
        .min_by_key(|columns| columns.iter().map(|column| column.heading.len()).max());
    let columns = fitting.unwrap_or_else(|| layout(8));

    let mut slices = vec![vec![&columns[0]]];
    for column in &columns[1..] {
        match slices.last_mut() {
            Some(slice)
                if slice.len() == 1 || width(slice) + GUTTER.len() + column.width <= WIDTH =>
            {
                slice.push(column)
            }
            _ => slices.push(vec![&columns[0], column]),
        }
    }
    let slices = slices.iter().map(|slice| draw_columns(grid, slice, styled));
    slices.collect::<Vec<_>>().join("\n\n")
}

fn column(grid: &Grid, index: usize, heading_width: usize, styled: bool) -> Column {
    let field = |(row, fields): (usize, &Vec<String>)| {
        let text = printable(
            fields
                .get(index)
                .filter(|_| fields.len() == grid.header.len())?,
        );
        Some(match grid.verdicts.get(&(row, index)) {
            Some(Verdict::A) => paint(&text, BETTER, styled),
            Some(Verdict::B) => paint(&text, WORSE, styled),
            Some(Verdict::Tie | Verdict::Unclear) => paint(&text, FAINT, styled),
            None => text,
        })
    };
    let fields: Vec<_> = grid.rows.iter().enumerate().map(field).collect();
    let widest_field = fields
        .iter()
        .flatten()
        .map(|field| display_width(field))
        .max()
        .unwrap_or(0);
    let heading = printable(&grid.header[index]);
    let heading = textwrap::wrap(&heading, options(heading_width.max(widest_field)));
    Column {
        width: heading
            .iter()
            .map(|line| display_width(line))
            .fold(widest_field, usize::max),
        heading: heading.into_iter().map(String::from).collect(),
        fields,
        is_text: index < grid.text_columns,
    }
}

fn draw_columns(grid: &Grid, columns: &[&Column], styled: bool) -> String {
    let line = |text: &dyn Fn(&Column) -> Option<&String>| {
        let padded = columns.iter().map(|column| {
            let text = text(column).map_or("", String::as_str);
            let padding = " ".repeat(column.width - display_width(text));
            if column.is_text {
                format!("{text}{padding}")
            } else {
                padding + text
            }
        });
        padded
            .collect::<Vec<_>>()
            .join(GUTTER)
            .trim_end()
            .to_owned()
    };
    // The headings' last lines are level with each other.
    let height = columns
        .iter()
        .map(|column| column.heading.len())
        .max()
        .unwrap_or(0);
    let headings = (1..=height).rev().map(|from_end| {
        let text = line(&|column| {
            column
                .heading
                .get(column.heading.len().checked_sub(from_end)?)
        });
        paint(&text, FAINT, styled)
    });
    let rows = grid
        .rows
        .iter()
        .enumerate()
        .map(|(index, row)| match &row[..] {
            [group] if grid.header.len() > 1 => format!("[{}]", printable(group)),
            _ => line(&|column| column.fields[index].as_ref()),
        });
    headings.chain(rows).collect::<Vec<_>>().join("\n")
}
