//! What every format draws. It is plain text throughout: each format escapes what it must.

pub enum Block {
    Heading(String),
    Paragraph(String),
    List(Vec<String>),
    Table(Table),
    /// A command line, which must not be wrapped.
    Command(String),
}

/// The first column names the row. A row of one field heads the rows below it.
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(
        header: impl IntoIterator<Item = impl ToString>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self {
            header: header.into_iter().map(|name| name.to_string()).collect(),
            rows: rows.into_iter().collect(),
        }
    }

    /// Whether a column holds figures, and so is aligned right.
    pub fn is_numeric(&self, column: usize) -> bool {
        let is_figure = |field: &String| {
            field.starts_with(|c: char| c.is_ascii_digit() || c == '-')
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

    /// The same rows, with the first column and those that `keep` accepts.
    pub(crate) fn select(&self, keep: impl Fn(usize) -> bool) -> Self {
        let fields = |row: &Vec<String>| {
            let kept = (0..row.len()).filter(|&column| column == 0 || keep(column));
            kept.map(|column| row[column].clone()).collect::<Vec<_>>()
        };
        Self::new(fields(&self.header), self.rows.iter().map(fields))
    }
}
