//! Blocks for a terminal of 80 columns. Colour and bars only repeat what the words say.

use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;

use crate::block::{Block, Gap, Table};
use crate::format::printable;
use crate::reading::Reading;

pub const WIDTH: usize = 80;
pub const BETTER: Style = AnsiColor::Green.on_default();
pub const WORSE: Style = AnsiColor::Red.on_default();
pub const OPEN: Style = AnsiColor::Yellow.on_default();
const STRONG: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const GUTTER: &str = "  ";
/// The columns of figures that the second part of a split table should have.
const FEWEST_COLUMNS: usize = 3;
/// The characters of a bar on either side of the baseline's mark.
const BAR_REACH: i32 = 4;

/// Draws blocks as plain text.
pub fn render(blocks: &[Block]) -> String {
    draw(blocks, false)
}

/// Draws blocks as text, with colour and bars if `styled`.
pub fn draw(blocks: &[Block], styled: bool) -> String {
    let mut text = String::new();
    for block in blocks {
        let drawn = match block {
            Block::Heading(text) => paint(&wrap(text, "== ", "   "), STRONG, styled),
            Block::Paragraph(text) => wrap(text, "", ""),
            Block::Lead(text) => paint(&wrap(text, "", ""), STRONG, styled),
            Block::List(items) => items
                .iter()
                .map(|item| wrap(item, "- ", "  "))
                .collect::<Vec<_>>()
                .join("\n"),
            Block::Table(table) => Layout::new(table, styled).draw(),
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

/// Each line is styled by itself, since a pager or a log may show it alone.
pub fn paint(text: &str, style: Style, styled: bool) -> String {
    match styled {
        true => text
            .lines()
            .map(|line| format!("{style}{line}{style:#}"))
            .collect::<Vec<_>>()
            .join("\n"),
        false => text.to_owned(),
    }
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
    let layout = Layout::new(table, false);
    layout.width(&Vec::from_iter(0..table.header.len())) <= WIDTH
}

/// A table's fields as they will be printed, the header first.
struct Layout<'a> {
    table: &'a Table,
    lines: Vec<Vec<String>>,
    widths: Vec<usize>,
}

impl<'a> Layout<'a> {
    fn new(table: &'a Table, styled: bool) -> Self {
        let is_grouped = table.rows.iter().any(|row| row.len() == 1);
        let line = |row: &Vec<String>| {
            let mut fields: Vec<_> = row.iter().map(|field| printable(field)).collect();
            if is_grouped && fields.len() > 1 {
                fields[0].insert(0, ' ');
            }
            fields
        };
        let header = table
            .header
            .iter()
            .map(|name| paint(&printable(name), FAINT, styled))
            .collect();
        let mut lines: Vec<Vec<_>> = [header]
            .into_iter()
            .chain(table.rows.iter().map(line))
            .collect();
        if styled {
            decorate(&mut lines[1..], &table.gaps);
        }
        let width = |column: usize| {
            let full = lines
                .iter()
                .filter(|fields| fields.len() > 1 || table.header.len() == 1);
            full.filter_map(|fields| Some(display_width(fields.get(column)?)))
                .max()
                .unwrap_or(0)
        };
        Self {
            table,
            widths: (0..table.header.len()).map(width).collect(),
            lines,
        }
    }

    fn width(&self, columns: &[usize]) -> usize {
        columns
            .iter()
            .map(|&column| self.widths[column] + GUTTER.len())
            .sum::<usize>()
            - GUTTER.len()
    }

    /// A table that is too wide without its spare columns goes on below, under its first column again.
    fn draw(&self) -> String {
        let mut columns = Vec::from_iter(0..self.widths.len());
        for spare in &self.table.spare {
            if self.width(&columns) > WIDTH {
                columns.retain(|column| column != spare);
            }
        }
        let mut slices = vec![vec![0]];
        for column in columns.into_iter().skip(1) {
            match slices.last_mut() {
                Some(slice)
                    if slice.len() == 1
                        || self.width(&[slice, &[column][..]].concat()) <= WIDTH =>
                {
                    slice.push(column)
                }
                _ => slices.push(vec![0, column]),
            }
        }
        // A table of one or two columns would look like a mistake, so it takes some from above.
        while let [.., above, last] = &mut slices[..]
            && last.len() <= FEWEST_COLUMNS
            && above.len() > last.len() + 1
            && self.width(&[last, &above[above.len() - 1..]].concat()) <= WIDTH
        {
            last.splice(1..1, above.pop());
        }
        slices
            .iter()
            .map(|slice| self.draw_columns(slice))
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    fn draw_columns(&self, columns: &[usize]) -> String {
        let line = |fields: &Vec<String>| {
            let padded = columns.iter().filter_map(|&column| {
                let field = fields.get(column)?;
                let padding = " ".repeat(self.widths[column].saturating_sub(display_width(field)));
                Some(if self.table.is_numeric(column) {
                    padding + field
                } else {
                    field.clone() + &padding
                })
            });
            padded
                .collect::<Vec<_>>()
                .join(GUTTER)
                .trim_end()
                .to_owned()
        };
        self.lines.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

/// Colours each gap. Where all lie in one column, each also gets a bar of its interval, with the
/// baseline at the mark and better to the right of it.
fn decorate(rows: &mut [Vec<String>], gaps: &[Gap]) {
    let Some(first) = gaps.first() else {
        return;
    };
    // Logarithms keep one huge gap from flattening the others.
    let place = |gain: f64| gain.signum() * gain.abs().ln_1p();
    let scale = gaps
        .iter()
        .map(|gap| 1.2 * place(gap.gain.value).abs())
        .fold(0.1, f64::max);
    let step = |gain: f64| {
        ((place(gain) / scale * f64::from(BAR_REACH)).round() as i32).clamp(-BAR_REACH, BAR_REACH)
    };
    let has_bars = gaps.iter().all(|gap| gap.column == first.column);
    for (index, fields) in rows
        .iter_mut()
        .enumerate()
        .filter(|(_, fields)| fields.len() > 1)
    {
        let mut covered = None;
        for gap in gaps.iter().filter(|gap| gap.row == index) {
            let style = match gap.reading {
                Reading::Better => BETTER,
                Reading::Worse => WORSE,
                Reading::Within(_) => Style::new(),
                Reading::Unclear | Reading::Withheld => OPEN,
            };
            fields[gap.column] = paint(&fields[gap.column], style, true);
            let (low, high) = gap
                .gain
                .bounds()
                .unwrap_or((gap.gain.value, gap.gain.value));
            covered = Some((step(low)..=step(high), style));
        }
        if has_bars {
            let cell = |at: i32| match &covered {
                Some((range, style)) if range.contains(&at) => {
                    paint(if at == 0 { "┿" } else { "━" }, *style, true)
                }
                _ if at == 0 => paint("│", FAINT, true),
                _ => " ".to_owned(),
            };
            let bar: String = (-BAR_REACH..=BAR_REACH).map(cell).collect();
            fields[first.column].insert_str(0, &(bar + " "));
        }
    }
}
