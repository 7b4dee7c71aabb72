//! A run as the charts see it: its entries' looks, and its points in groups.

use ioduel_results::{CellView, PointView, Results, format, naming};

use super::bars::{Bar, Group};
use super::frame::Caption;
use super::looks::{self, Look};
use crate::describe;

/// The most points that one bar chart holds.
const MOST_POINTS: usize = 6;

pub struct View<'a> {
    pub results: &'a Results,
    pub looks: Vec<Look>,
    machine: String,
}

impl<'a> View<'a> {
    pub fn new(results: &'a Results) -> Self {
        Self {
            results,
            looks: looks::of(results),
            machine: describe::machine(results),
        }
    }

    pub fn look(&self, label: &str) -> Option<&Look> {
        self.looks.iter().find(|look| look.label == label)
    }

    pub fn caption(&self, title: &str, workload: String, note: &str) -> Caption<'_> {
        Caption {
            title: format::capitalised(title.trim()),
            workload,
            note: note.to_owned(),
            machine: &self.machine,
        }
    }

    /// The points that share a bar chart, such as one workload in plain text and with TLS.
    pub fn groups(&self) -> Vec<Vec<PointView<'a>>> {
        let mut groups: Vec<Vec<PointView<'a>>> = Vec::new();
        for point in self.results.points() {
            let own = point.workload;
            let belongs_with = |other: &PointView<'_>| {
                let other = other.workload;
                other.part == own.part
                    || other.is_saturated_by(own)
                    || own.group.is_some() && other.group == own.group
                    || own.group.is_none() && own.plain.as_ref() == Some(&other.key)
            };
            match (groups.iter_mut()).find(|group| group.iter().any(belongs_with)) {
                Some(group) => group.push(point),
                None => groups.push(vec![point]),
            }
        }
        let charts = groups.iter().flat_map(|group| group.chunks(MOST_POINTS));
        charts.map(<[_]>::to_vec).collect()
    }

    /// For each point, a bar for each entry. `bar` is given the measured entries.
    pub fn bars(
        &self,
        points: &[PointView<'_>],
        bar: impl Fn(CellView<'_>, &Look) -> Option<Bar>,
    ) -> Vec<Group> {
        let group = |&point: &PointView<'_>| {
            let bars = self.looks.iter().filter_map(|look| {
                let own = point.cell(&look.label)?;
                let absence = match (&own.cell.failure, &own.cell.unavailable) {
                    (Some(_), _) => "failed",
                    (_, Some(_)) => "unavailable",
                    _ => "no figure",
                };
                let bar = own.is_measured().then(|| bar(own, look)).flatten();
                Some(bar.unwrap_or_else(|| Bar::new(look, absence.to_owned())))
            });
            Group {
                heading: (points.len() > 1).then(|| naming::points(&[point])),
                bars: bars.collect(),
            }
        };
        points.iter().map(group).collect()
    }
}

/// What a chart of these points says of their load.
pub fn workload(points: &[PointView<'_>]) -> String {
    match points {
        [point] => naming::title(*point),
        _ => naming::shared_workload(points),
    }
}
