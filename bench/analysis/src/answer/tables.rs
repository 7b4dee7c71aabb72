//! Builds the rows and columns of a table.

use ioduel_results::{
    Absence, CellView, Column, Field, Metric, PointView, Row, Table, Workload, format, naming,
};

use crate::comparison;

/// What one table is about. It has at least one point.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub points: &'a [PointView<'a>],
    pub metric: &'a Metric,
    /// Words that say what the points have in common, such as `as a proxy`.
    pub context: Option<&'a str>,
}

/// Whether a point and the next can be columns of one table: both are in the same sweep, or neither
/// is in any. A sweep of the offered rate ends with its point at full load.
fn are_adjacent_columns(a: &PointView<'_>, b: &PointView<'_>) -> bool {
    a.workload.shares_series_with(b.workload)
        || a.workload.is_saturated_by(b.workload)
        || a.workload.axes.is_empty() && b.workload.axes.is_empty()
}

/// Splits points into the columns of tables. Neighbours stay together only if they `are_alike`.
pub fn split<'s, 'a>(
    points: &'s [PointView<'a>],
    are_alike: impl Fn(&Workload, &Workload) -> bool,
) -> Vec<&'s [PointView<'a>]> {
    let mut follows_a_sweep = false;
    let tables = points.chunk_by(move |a, b| {
        let joins =
            !follows_a_sweep && are_adjacent_columns(a, b) && are_alike(a.workload, b.workload);
        follows_a_sweep = joins && a.workload.is_saturated_by(b.workload);
        joins
    });
    tables.collect()
}

impl<'a> Scope<'a> {
    /// The metric, with whatever sets this table apart from others of that metric.
    pub fn subject(self) -> String {
        let first = self.points[0];
        let series = (!first.workload.axes.is_empty()).then(|| naming::series(first));
        let words = [
            Some(self.metric.label()),
            self.context.map(str::to_owned),
            series,
        ];
        let words: Vec<_> = words
            .into_iter()
            .flatten()
            .filter(|words| !words.is_empty())
            .collect();
        words.join(" ")
    }

    /// The labels of the entries at any of the points, in the order of the plan.
    pub fn labels(self) -> Vec<&'a str> {
        format::distinct(
            self.points
                .iter()
                .flat_map(|point| point.cells())
                .map(CellView::label),
        )
    }

    pub fn table(self, title: String, rows: Vec<Row>) -> Table {
        let column = |&point: &PointView<'_>| Column {
            id: point.id,
            point: point.workload.key.clone(),
            heading: naming::heading(point),
        };
        Table {
            title: format::capitalised(&title),
            workload: naming::shared_workload(self.points),
            metric: self.metric.clone(),
            axis: naming::axis(self.points[0].workload).map(str::to_owned),
            columns: self.points.iter().map(column).collect(),
            rows,
        }
    }

    pub fn table_of_values(self) -> Table {
        let rows = self.labels().into_iter().map(|label| self.value_row(label));
        self.table(self.subject(), rows.collect())
    }

    pub fn row(self, a: &str, b: Option<&str>, field: impl Fn(PointView<'a>) -> Field) -> Row {
        Row {
            label: a.to_owned(),
            a: a.to_owned(),
            b: b.map(str::to_owned),
            cells: self.points.iter().copied().map(field).collect(),
        }
    }

    pub fn value_row(self, label: &str) -> Row {
        self.row(label, None, |point| self.value(point, label))
    }

    /// `a` compared with `b`. Where `b` has no figure, the field holds `a`'s absolute figure.
    pub fn difference_row(self, a: &str, b: &str) -> Row {
        self.row(a, Some(b), |point| {
            let entries = self.entry(point, a).ok().zip(self.entry(point, b).ok());
            match entries.and_then(|(a, b)| comparison::compare(self.metric, a, b)) {
                Some(comparison) => Field::Difference(Box::new(comparison)),
                None => self.value(point, a),
            }
        })
    }

    /// As [`Self::difference_row`], for a table whose title does not name `b`.
    pub fn named_pair_row(self, a: &str, b: &str) -> Row {
        Row {
            label: format!("{a} vs {b}"),
            ..self.difference_row(a, b)
        }
    }

    fn value(self, point: PointView<'a>, label: &str) -> Field {
        let entry = self.entry(point, label);
        let figure = |entry: CellView<'_>| {
            entry
                .summary
                .figure(self.metric)
                .ok_or(Absence::NotMeasured)
        };
        entry
            .and_then(figure)
            .map_or_else(Field::Missing, Field::Value)
    }

    /// The entry's cell, unless its figure for this metric is missing or would mislead.
    pub fn entry(self, point: PointView<'a>, label: &str) -> Result<CellView<'a>, Absence> {
        let entry = point.cell(label).ok_or(Absence::NotMeasured)?;
        let depends_on_queue = self.metric.is_cpu_time() || self.metric.percentile().is_some();
        if entry.cell.unavailable.is_some() {
            Err(Absence::Unavailable)
        } else if entry.cell.failure.is_some() {
            Err(Absence::Failed)
        } else if entry.is_overloaded() && depends_on_queue {
            Err(Absence::Overloaded)
        } else if entry.is_measured() {
            Ok(entry)
        } else {
            Err(Absence::NotMeasured)
        }
    }
}
