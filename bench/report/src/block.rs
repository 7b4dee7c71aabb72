//! What every format draws. It is plain text throughout, and each format escapes what it must.

use std::collections::BTreeMap;

use ioduel_results::Verdict;

/// One piece of a report, which the terminal, Markdown and HTML each draw in their own way.
pub enum Block {
    Heading(String),
    /// The title of the table that follows.
    Caption(String),
    Paragraph(String),
    /// A paragraph that stands out, such as a sentence of the summary.
    Lead(String),
    List(Vec<String>),
    Table(Grid),
    /// A command line, which must not be wrapped.
    Command(String),
}

/// A table of text. The first column names the row. A row of one field heads the rows below it.
pub struct Grid {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The number of columns on the left that hold words. The others are aligned right.
    pub text_columns: usize,
    /// By row and column, the verdict of each field that holds a difference.
    pub verdicts: BTreeMap<(usize, usize), Verdict>,
}

impl Grid {
    pub fn new(
        header: impl IntoIterator<Item = impl ToString>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self {
            header: header.into_iter().map(|name| name.to_string()).collect(),
            rows: rows.into_iter().collect(),
            text_columns: 1,
            verdicts: BTreeMap::new(),
        }
    }

    /// Adds a column, with a field for each row, and with its verdict if the field is a difference.
    pub fn push_column(
        &mut self,
        heading: impl ToString,
        fields: impl IntoIterator<Item = (String, Option<Verdict>)>,
    ) {
        let column = self.header.len();
        self.header.push(heading.to_string());
        for (row, (text, verdict)) in fields.into_iter().enumerate() {
            self.rows[row].push(text);
            self.verdicts
                .extend(verdict.map(|verdict| ((row, column), verdict)));
        }
    }
}
