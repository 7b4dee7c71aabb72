//! One of the answer's tables as a chart: lines for a sweep, and bars for other points. A chart
//! shows the table's own fields, so the two cannot disagree.

use ioduel_results::{Field, Row, Table, Unit, Verdict, format, naming};
use maud::Markup;

use super::bars::{self, Bar, Bars, Shape};
use super::blocks::tone;
use super::figure::Caption;
use super::lines::{self, Lines, Mark};
use super::scale::Kind;
use super::view::{POINT_COLOURS, View};

pub fn chart(view: &View<'_>, table: &Table) -> Markup {
    let is_sweep = table.axis.is_some() && table.columns.len() > 1;
    let first_difference = table.differences().next();
    let kind = match (first_difference, table.metric.unit()) {
        (Some((id, _)), _) => Kind::Change {
            tie: view.results.plan.points[id].tie_margin(&table.metric),
        },
        (None, Unit::Micros) if is_sweep => Kind::Time,
        (None, unit) => Kind::Linear(unit),
    };
    let direction = if table.metric.higher_is_better() {
        "Higher"
    } else {
        "Lower"
    };
    let note = match kind {
        Kind::Change { .. } => format!(
            "{direction} is better. A whisker is the 95% confidence interval, and the grey band is \
             a tie. A pale bar or a hollow dot is unresolved."
        ),
        Kind::Time => {
            "The scale is logarithmic. A whisker is the 95% confidence interval.".to_owned()
        }
        Kind::Linear(_) => "A whisker is the 95% confidence interval.".to_owned(),
    };
    let caption = Caption {
        title: table.title.clone(),
        note,
        workloads: vec![table.workload.clone()],
    };
    if is_sweep {
        lines::draw(kind, [as_lines(view, table, kind, caption)])
    } else {
        let starts = (0..table.columns.len()).step_by(POINT_COLOURS.len());
        bars::draw(
            kind,
            starts.map(|start| as_bars(view, table, kind, caption.clone(), start)),
        )
    }
}

/// Where a field lies on the chart's scale. Among differences, the reference lies at zero.
fn mark(table: &Table, row: &Row, field: &Field, kind: Kind) -> Mark {
    let is_reference = table
        .rows
        .iter()
        .any(|other| other.b.as_ref() == Some(&row.a));
    let (value, bounds) = match (field, kind) {
        (Field::Difference(pair), _) => (
            Some(pair.ratio.value - 1.0),
            pair.ratio
                .bounds()
                .map(|(low, high)| (low - 1.0, high - 1.0)),
        ),
        (Field::Value(_), Kind::Change { .. }) => {
            ((row.b.is_none() && is_reference).then_some(0.0), None)
        }
        (Field::Value(figure), _) => (Some(figure.value), figure.bounds()),
        (Field::Missing(_), _) => (None, None),
    };
    Mark {
        value,
        bounds,
        doubtful: field
            .difference()
            .is_some_and(|pair| pair.verdict == Verdict::Unclear),
        text: field.text(&table.metric),
    }
}

/// An entry has one line, so only its first row is drawn.
fn as_lines<'a>(view: &'a View<'a>, table: &Table, kind: Kind, caption: Caption) -> Lines<'a> {
    let labels = format::distinct(table.rows.iter().map(|row| &row.a));
    let lines = labels.into_iter().filter_map(|label| {
        let row = table.rows.iter().find(|row| row.a == *label)?;
        let marks = row.cells.iter().map(|field| mark(table, row, field, kind));
        Some((view.entry(label)?, marks.collect()))
    });
    Lines {
        caption,
        across: table.axis.clone().unwrap_or_default(),
        stops: table
            .columns
            .iter()
            .map(|column| column.heading.clone())
            .collect(),
        lines: lines.collect(),
    }
}

/// The columns from `start` on, as many as there are colours.
fn as_bars(view: &View<'_>, table: &Table, kind: Kind, mut caption: Caption, start: usize) -> Bars {
    let columns = || {
        table
            .columns
            .iter()
            .enumerate()
            .skip(start)
            .zip(POINT_COLOURS)
    };
    let row = |row: &Row| {
        let bars = columns().map(|((index, column), [colour, _])| {
            let field = &row.cells[index];
            let mark = mark(table, row, field, kind);
            let tone = field.difference().map(|pair| tone(pair.verdict));
            Bar {
                shape: mark
                    .value
                    .map_or(Shape::Missing, |value| Shape::Value(value, mark.bounds)),
                colour: tone.filter(|_| table.columns.len() == 1).unwrap_or(colour),
                doubtful: mark.doubtful,
                details: vec![(column.heading.clone(), mark.text.clone())],
                columns: [String::new(), mark.text],
                tone,
            }
        });
        // The reference can be hidden without hiding every row that is compared with it.
        let entry = view.entry(&row.a);
        let described = entry.filter(|entry| entry.label == row.label);
        bars::Row {
            entries: entry.iter().map(|entry| entry.index).collect(),
            label: row.label.clone(),
            description: described
                .map(|entry| entry.description.clone())
                .unwrap_or_default(),
            bars: bars.collect(),
        }
    };
    let titles = columns().map(|((_, column), _)| naming::title(view.results.point(column.id)));
    caption.workloads = titles.collect();
    Bars {
        caption,
        legend: columns()
            .map(|((_, column), [colour, _])| (column.heading.clone(), colour))
            .collect(),
        columns: Default::default(),
        rows: table.rows.iter().map(row).collect(),
    }
}
