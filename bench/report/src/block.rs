//! What every format draws. It is plain text throughout: each format escapes what it must.

use ioduel_results::Interval;

use crate::reading::Reading;

/// One piece of a report, which the terminal, Markdown and HTML each draw in their own way.
pub enum Block {
    Heading(String),
    Paragraph(String),
    /// A paragraph that stands out: the answer's first sentence.
    Lead(String),
    List(Vec<String>),
    Table(Table),
    /// A command line, which must not be wrapped.
    Command(String),
}

/// A table of text. The first column names the row. A row of one field heads the rows below it.
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The fields that hold a gap, which a terminal colours and draws as a bar.
    pub(crate) gaps: Vec<Gap>,
    /// The columns that a terminal may leave out while the table is too wide, in the order that
    /// they go.
    pub(crate) spare: Vec<usize>,
}

/// A field of a table that compares two entries.
pub(crate) struct Gap {
    pub row: usize,
    pub column: usize,
    pub reading: Reading,
    /// The gap as signed shares, where above 0 is better.
    pub gain: Interval,
}

impl Table {
    pub fn new(
        header: impl IntoIterator<Item = impl ToString>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self {
            header: header.into_iter().map(|name| name.to_string()).collect(),
            rows: rows.into_iter().collect(),
            gaps: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// Whether a column holds figures, and so is aligned right.
    pub fn is_numeric(&self, column: usize) -> bool {
        let is_figure = |field: &String| {
            field.starts_with(|c: char| c.is_ascii_digit() || "+-=?".contains(c))
                && field.len() < 17
                && !field.contains(',')
                && !field.ends_with(['r', 'e'])
        };
        column > 0
            && self
                .rows
                .iter()
                .filter_map(|row| row.get(column))
                .all(is_figure)
    }

    /// Cuts it to what a comment can show above its fold.
    pub(crate) fn shorten(&mut self) {
        const MOST: usize = 40;
        if self.rows.len() > MOST {
            self.rows.truncate(MOST);
            self.rows.push(vec!["and more, below".to_owned()]);
        }
    }
}
