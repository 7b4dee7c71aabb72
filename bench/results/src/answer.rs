//! The answer to a run's questions: tables, a short summary, and notes.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::analysis::{Comparison, Verdict};
use crate::format;
use crate::interval::Interval;
use crate::metric::Metric;
use crate::note::Note;
use crate::plan::PointId;
use crate::scenario::Layer;

#[derive(Default, Serialize)]
pub struct Answer {
    /// At most two sentences, each of which covers every column of its table.
    pub summary: Vec<String>,
    pub tables: Vec<Table>,
    /// The most important first.
    #[serde(skip)]
    pub notes: Vec<Note>,
    /// The absolute figures along each sweep, for the detailed report.
    #[serde(skip)]
    pub sweeps: Vec<Table>,
    /// The points of each load curve: a sweep of the offered rate, and any point at full load.
    #[serde(skip)]
    pub curves: Vec<Vec<PointId>>,
}

/// One metric, with entries in rows and points in columns.
#[derive(Serialize)]
pub struct Table {
    pub title: String,
    /// What the workloads of all columns have in common.
    pub workload: String,
    pub metric: Metric,
    /// The name of the setting that changes from column to column, if the table is of a sweep.
    pub axis: Option<String>,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Column {
    #[serde(skip)]
    pub id: PointId,
    pub point: Layer,
    pub heading: String,
}

/// Entry `a` compared with entry `b`, or the absolute figures of `a` if there is no `b`.
#[derive(Serialize)]
pub struct Row {
    pub label: String,
    pub a: String,
    pub b: Option<String>,
    pub cells: Vec<Field>,
}

/// One cell of a table.
pub enum Field {
    Difference(Box<Comparison>),
    Value(Interval),
    Missing(Absence),
}

/// Why an entry has no figure at a point.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Absence {
    Failed,
    Unavailable,
    /// The entry fell behind the offered rate, so its figures depend on how long the queue grew.
    Overloaded,
    NotMeasured,
}

impl Table {
    /// Every comparison in the table, with the point that it was made at.
    pub fn differences(&self) -> impl Iterator<Item = (PointId, &Comparison)> {
        let fields = (self.rows.iter()).flat_map(|row| self.columns.iter().zip(&row.cells));
        fields.filter_map(|(column, field)| Some((column.id, field.difference()?)))
    }
}

impl Field {
    pub fn difference(&self) -> Option<&Comparison> {
        match self {
            Self::Difference(comparison) => Some(comparison),
            Self::Value(_) | Self::Missing(_) => None,
        }
    }

    /// The field as every format prints it.
    pub fn text(&self, metric: &Metric) -> String {
        match self {
            Self::Difference(comparison) => comparison.text(),
            Self::Value(figure) => format::value(figure.value, metric.unit()),
            Self::Missing(Absence::Failed) => "failed".to_owned(),
            Self::Missing(Absence::Unavailable) => "unavailable".to_owned(),
            Self::Missing(Absence::Overloaded) => "overloaded".to_owned(),
            Self::Missing(Absence::NotMeasured) => format::MISSING.to_owned(),
        }
    }
}

impl Comparison {
    /// `~` for a tie, or `?` if the difference is unresolved.
    pub fn mark(&self) -> &'static str {
        match self.verdict {
            Verdict::A | Verdict::B => "",
            Verdict::Tie => "~ ",
            Verdict::Unclear => "? ",
        }
    }

    /// The difference with its mark and its interval.
    pub fn text(&self) -> String {
        self.mark().to_owned() + &format::difference(self.ratio)
    }
}

impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Self::Difference(comparison) = self {
            return comparison.serialize(serializer);
        }
        let mut fields = serializer.serialize_map(None)?;
        if let Self::Value(figure) = self {
            fields.serialize_entry("value", figure)?;
        } else if let Self::Missing(absence) = self {
            fields.serialize_entry("missing", absence)?;
        }
        fields.serialize_entry("verdict", &None::<Verdict>)?;
        fields.end()
    }
}
