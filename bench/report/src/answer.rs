//! The answer's tables, legend, notes and summary, as blocks.

use ioduel_results::{Answer, Field, Importance, Note, Plan, Row, Table, Verdict, format};

use crate::block::{Block, Grid};

/// Each table under its title. Tables of the same single point and the same rows share a grid.
pub fn tables(tables: &[Table]) -> Vec<Block> {
    let share_a_grid = |a: &Table, b: &Table| {
        a.columns.len() == 1
            && a.columns == b.columns
            && a.rows.len() == b.rows.len()
            && a.rows.iter().all(|row| same_row(b, row).is_some())
    };
    let blocks = |tables: &[Table]| {
        let first = &tables[0];
        let (title, grid) = match tables {
            [table] if has_a_pair_per_column(table) => (table.title.clone(), by_column(table)),
            [table] => (table.title.clone(), grid(table)),
            _ => (
                format::capitalised(&first.columns[0].heading),
                side_by_side(tables),
            ),
        };
        let workload = (!first.workload.is_empty()).then(|| format!(" ({})", first.workload));
        [
            Block::Caption(title + &workload.unwrap_or_default()),
            Block::Table(grid),
        ]
    };
    tables.chunk_by(share_a_grid).flat_map(blocks).collect()
}

fn same_row<'a>(table: &'a Table, row: &Row) -> Option<&'a Row> {
    (table.rows.iter()).find(|other| other.label == row.label && other.b == row.b)
}

fn field(table: &Table, field: &Field) -> (String, Option<Verdict>) {
    (
        field.text(&table.metric),
        field.difference().map(|pair| pair.verdict),
    )
}

fn labels(table: &Table) -> Grid {
    let rows = table.rows.iter().map(|row| vec![row.label.clone()]);
    Grid::new([table.axis.as_deref().unwrap_or_default()], rows)
}

fn grid(table: &Table) -> Grid {
    let mut grid = labels(table);
    for (index, column) in table.columns.iter().enumerate() {
        grid.push_column(
            &column.heading,
            table.rows.iter().map(|row| field(table, &row.cells[index])),
        );
    }
    grid
}

fn side_by_side(tables: &[Table]) -> Grid {
    let mut grid = labels(&tables[0]);
    for table in tables {
        let rows = tables[0].rows.iter().filter_map(|row| same_row(table, row));
        grid.push_column(&table.title, rows.map(|row| field(table, &row.cells[0])));
    }
    grid
}

/// Whether the table has one row, whose entries were chosen at each point.
fn has_a_pair_per_column(table: &Table) -> bool {
    matches!(&table.rows[..], [row] if table.differences().any(|(_, pair)| pair.a != row.a))
}

/// A line for each point, which names the pair that was compared there.
fn by_column(table: &Table) -> Grid {
    let fields = &table.rows[0].cells;
    let rows = table.columns.iter().zip(fields).map(|(column, field)| {
        let pair = field
            .difference()
            .map(|pair| format!("{} vs {}", pair.a, pair.b));
        vec![column.heading.clone(), pair.unwrap_or_default()]
    });
    let mut grid = Grid {
        text_columns: 2,
        ..Grid::new(["workload", "pair"], rows)
    };
    grid.push_column("difference", fields.iter().map(|own| field(table, own)));
    grid
}

/// The meaning of the marks that these tables use. `margin` is a percentage that replaces the plan's.
pub fn legend(plan: &Plan, tables: &[Table], margin: Option<f64>) -> String {
    let pairs = || tables.iter().flat_map(Table::differences);
    let ties = pairs().filter(|(_, pair)| pair.verdict == Verdict::Tie);
    let margins = ties.map(|(id, pair)| {
        format::share(
            margin.map_or(plan.points[id].tie_margin(&pair.metric), |percent| {
                percent / 100.0
            }),
        )
    });
    let margins = format::distinct(margins).join(" or ");
    let terms = [
        pairs()
            .any(|(_, pair)| pair.ratio.bounds().is_some())
            .then(|| "± is the 95% confidence interval.".to_owned()),
        (!margins.is_empty()).then(|| format!("~ is a tie (within {margins}).")),
        pairs()
            .any(|(_, pair)| pair.verdict == Verdict::Unclear)
            .then(|| "? is unresolved.".to_owned()),
    ];
    terms.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// The notes that go under the tables.
pub(crate) fn notes(answer: &Answer) -> Vec<String> {
    notes_of(answer, &[Importance::Failure, Importance::Caution])
}

pub(crate) fn notes_of(answer: &Answer, kinds: &[Importance]) -> Vec<String> {
    let notes = answer
        .notes
        .iter()
        .filter(|note| kinds.contains(&note.problem.importance()));
    notes.map(Note::to_string).collect()
}

/// The summary, after any warning about the run as a whole.
pub(crate) fn summary(answer: &Answer) -> Vec<Block> {
    let warnings = notes_of(answer, &[Importance::Warning]).into_iter();
    let warnings = warnings.map(|warning| format!("Warning: {warning}"));
    warnings
        .chain(answer.summary.iter().cloned())
        .map(Block::Lead)
        .collect()
}
