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
    let (mut blocks, mut previous) = (Vec::new(), None::<&Table>);
    for tables in tables.chunk_by(share_a_grid) {
        let first = &tables[0];
        let (mut title, grid) = match tables {
            [table] if has_a_pair_per_column(table) => (table.title.clone(), by_column(table)),
            [table] => (table.title.clone(), grid(table)),
            _ => side_by_side(tables),
        };
        // A table need not repeat the workload of the one above it.
        let is_repeated = previous.is_some_and(|previous| previous.columns == first.columns);
        if !first.workload.is_empty() && !is_repeated {
            title += &format!(" ({})", first.workload);
        }
        blocks.extend([Block::Caption(title), Block::Table(grid)]);
        previous = Some(first);
    }
    blocks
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

/// A column for each table, and a title that names their point. If all their titles end in the same
/// clause, such as `compared with tokio`, that clause moves to the shared title.
fn side_by_side(tables: &[Table]) -> (String, Grid) {
    let first = &tables[0];
    let clause = (first.title.rfind(", ").map(|start| &first.title[start..]))
        .filter(|clause| tables.iter().all(|table| table.title.ends_with(clause)))
        .unwrap_or_default();
    let mut grid = labels(first);
    for table in tables {
        let rows = first.rows.iter().filter_map(|row| same_row(table, row));
        let heading = &table.title[..table.title.len() - clause.len()];
        grid.push_column(heading, rows.map(|row| field(table, &row.cells[0])));
    }
    (
        format::capitalised(&first.columns[0].heading) + clause,
        grid,
    )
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
    let margins = format::distinct(ties.map(|(id, pair)| {
        let planned = plan.points[id].tie_margin(&pair.metric);
        let share = margin.map_or(planned, |percent| percent / 100.0);
        (format::share(share), pair.metric.label())
    }));
    let margins = match &format::distinct(margins.iter().map(|(share, _)| share))[..] {
        [share] => share.to_string(),
        _ => {
            let each = margins
                .iter()
                .map(|(share, metric)| format!("{share} for {metric}"));
            format::list(&each.collect::<Vec<_>>())
        }
    };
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
