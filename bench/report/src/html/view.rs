//! A run as the charts see it: its entries in one order, and its points in groups.

use ioduel_results::{CellView, PointView, Results, format, naming};

use super::bars::{Bar, Bars, Row};
use super::entries::{self, Entry};
use super::figure::Caption;

/// The colour of each point of a bar chart, and a paler one. A chart holds no more points than this.
pub const POINT_COLOURS: [[&str; 2]; 6] = [
    ["#1f77c9", "#8fbbe4"],
    ["#e69f00", "#f2cf80"],
    ["#9a62d0", "#ccb0e7"],
    ["#1b9aaa", "#8dccd4"],
    ["#cc79a7", "#e5bcd3"],
    ["#76808c", "#babfc5"],
];

pub struct View<'a> {
    pub results: &'a Results,
    pub entries: Vec<Entry<'a>>,
    pub groups: Vec<Group<'a>>,
}

/// Points that belong together, such as one workload in plain text and with TLS.
pub struct Group<'a> {
    /// Each is a sweep, or a single point.
    pub series: Vec<Vec<PointView<'a>>>,
}

impl<'a> Group<'a> {
    /// The points of each of the group's bar charts.
    pub fn charts(&self) -> Vec<Vec<PointView<'a>>> {
        let charts = if self.series.iter().any(|series| series.len() > 1) {
            self.series.clone()
        } else {
            vec![self.series.concat()]
        };
        let chunks = charts
            .iter()
            .flat_map(|points| points.chunks(POINT_COLOURS.len()));
        chunks.map(<[_]>::to_vec).collect()
    }
}

impl<'a> View<'a> {
    pub fn new(results: &'a Results) -> Self {
        let mut groups: Vec<Group<'a>> = Vec::new();
        for series in naming::sweeps(&results.points()) {
            let own = series[0].workload;
            let belongs_with = |other: &PointView<'_>| {
                let other = other.workload;
                other.part == own.part
                    || own.group.is_some() && other.group == own.group
                    || own.group.is_none() && own.plain.as_ref() == Some(&other.key)
            };
            match (groups.iter_mut()).find(|group| group.series.iter().flatten().any(belongs_with))
            {
                Some(group) => group.series.push(series.to_vec()),
                None => groups.push(Group {
                    series: vec![series.to_vec()],
                }),
            }
        }
        Self {
            results,
            entries: entries::of(results),
            groups,
        }
    }

    pub fn entry(&self, label: &str) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.label == label)
    }

    /// A row for each entry, with a bar for each of the points that it was meant to run at. `bar`
    /// is given the point's index and a measured cell.
    pub fn rows(
        &self,
        points: &[PointView<'_>],
        bar: impl Fn(usize, CellView<'_>) -> Option<Bar>,
    ) -> Vec<Row> {
        let row = |entry: &Entry<'_>| {
            let at = |(index, point): (usize, &PointView<'_>)| {
                let own = point.cell(entry.label)?;
                let absence = match (&own.cell.failure, &own.cell.unavailable) {
                    (Some(_), _) => "failed",
                    (_, Some(_)) => "unavailable",
                    _ => "no figure",
                };
                let bar = own.is_measured().then(|| bar(index, own)).flatten();
                Some(bar.unwrap_or_else(|| Bar::missing(absence)))
            };
            Row {
                entries: vec![entry.index],
                label: entry.label.to_owned(),
                description: String::new(),
                bars: points.iter().enumerate().filter_map(at).collect(),
            }
        };
        let rows = self.entries.iter().map(row);
        rows.filter(|row| !row.bars.is_empty()).collect()
    }
}

/// A bar chart of some points, which has no rows yet.
pub fn chart(points: &[PointView<'_>], title: &str, note: &str) -> Bars {
    let groups = (points.iter()).map(|point| {
        point
            .workload
            .group
            .as_ref()
            .unwrap_or(&point.workload.part)
    });
    let group = match format::distinct(groups)[..] {
        [group] if !group.is_empty() => format!(" ({group})"),
        _ => String::new(),
    };
    let colours = POINT_COLOURS.map(|[colour, _]| colour);
    Bars {
        caption: Caption {
            title: format::capitalised(title) + &group,
            note: note.to_owned(),
            workloads: points.iter().copied().map(naming::title).collect(),
        },
        legend: names(points).into_iter().zip(colours).collect(),
        columns: Default::default(),
        rows: Vec::new(),
    }
}

pub fn names(points: &[PointView<'_>]) -> Vec<String> {
    points
        .iter()
        .map(|&point| naming::points(&[point]))
        .collect()
}
