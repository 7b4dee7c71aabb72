//! One of the answer's tables as a chart: lines for a sweep, and bars for other points. A chart
//! shows the table's own fields, so the two cannot disagree.

use ioduel_results::{Field, Row, Table, Unit, Verdict, format, naming};

use super::bars::{self, Bar, Group, Piece};
use super::frame::{Chart, FAINT};
use super::lines::{Lines, Mark, Shape};
use super::looks::Look;
use super::scale::Kind;
use super::view::View;

pub fn chart(view: &View<'_>, table: &Table) -> Option<Chart> {
    let is_sweep = table.axis.is_some() && table.columns.len() > 1;
    let kind = match (table.differences().next(), table.metric.unit()) {
        (Some((id, _)), _) => Kind::Change {
            tie: view.results.plan.points[id].tie_margin(&table.metric),
        },
        (None, Unit::Micros) if is_sweep && table.metric.percentile().is_some() => Kind::Time,
        (None, unit) => Kind::Linear(unit),
    };
    let direction = if table.metric.higher_is_better() {
        "Higher"
    } else {
        "Lower"
    };
    let unresolved = if is_sweep { "hollow dot" } else { "pale bar" };
    let note = match kind {
        Kind::Change { .. } => format!(
            "{direction} is better. The scale is logarithmic, and the grey band is a tie. A whisker \
             is the 95% confidence interval, and a {unresolved} is unresolved."
        ),
        Kind::Time => "The scale is logarithmic.".to_owned(),
        Kind::Linear(_) => "A whisker is the 95% confidence interval.".to_owned(),
    };
    let caption = view.caption(&table.title, table.workload.clone(), &note);
    if !is_sweep {
        return bars::draw(&caption, kind, &[], &groups(view, table, kind));
    }
    // An entry has one line, so only its first row is drawn.
    let labels = format::distinct(table.rows.iter().map(|row| &row.a));
    let lines = labels.into_iter().filter_map(|label| {
        let row = table.rows.iter().find(|row| row.a == *label)?;
        let marks = (0..row.cells.len()).map(|column| mark(table, row, column, kind));
        Some((look(view, row), marks.collect()))
    });
    let heading =
        |column: &ioduel_results::Column| naming::short_heading(view.results.point(column.id));
    let chart = Lines {
        caption,
        kind,
        across: table.axis.clone().unwrap_or_default(),
        stops: Some(table.columns.iter().map(heading).collect()),
        lines: lines.collect(),
    };
    chart.draw()
}

fn look(view: &View<'_>, row: &Row) -> Look {
    Look {
        label: row.label.clone(),
        ..(view.look(&row.a).cloned()).unwrap_or_else(|| Look::plain("", FAINT))
    }
}

/// Where a field lies on the chart's scale. Among differences, the reference lies at zero.
fn mark(table: &Table, row: &Row, column: usize, kind: Kind) -> Option<Mark> {
    let field = &row.cells[column];
    let is_reference = (table.rows.iter()).any(|other| other.b.as_ref() == Some(&row.a));
    let (value, bounds) = match (field, kind) {
        (Field::Difference(pair), _) => {
            let bounds = pair
                .ratio
                .bounds()
                .map(|(low, high)| (low - 1.0, high - 1.0));
            (pair.ratio.value - 1.0, bounds)
        }
        (Field::Value(_), Kind::Change { .. }) if row.b.is_none() && is_reference => (0.0, None),
        (Field::Value(_), Kind::Change { .. }) | (Field::Missing(_), _) => return None,
        (Field::Value(figure), _) => (figure.value, figure.bounds()),
    };
    let is_unresolved = (field.difference()).is_some_and(|pair| pair.verdict == Verdict::Unclear);
    Some(Mark {
        x: column as f64,
        value,
        bounds,
        shape: if is_unresolved {
            Shape::HollowDot
        } else {
            Shape::Dot
        },
        text: field.text(&table.metric),
    })
}

fn groups(view: &View<'_>, table: &Table, kind: Kind) -> Vec<Group> {
    let bar = |row: &Row, column: usize| {
        let mut bar = Bar::new(&look(view, row), row.cells[column].text(&table.metric));
        if let Some(mark) = mark(table, row, column, kind) {
            bar.bounds = mark.bounds;
            bar.pieces.push(Piece {
                length: mark.value,
                colour: bar.look.colour,
                is_pale: mark.shape == Shape::HollowDot,
            });
        }
        bar
    };
    let groups = table
        .columns
        .iter()
        .enumerate()
        .map(|(index, column)| Group {
            heading: Some(column.heading.clone()),
            bars: table.rows.iter().map(|row| bar(row, index)).collect(),
        });
    groups.collect()
}
