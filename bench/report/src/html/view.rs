//! A run as the charts see it: its entries in one order, and its points in groups.

use ioduel_results::{Cell, Limit, Metric, Results, Workload};

use super::bars::{Bar, Bars, Row};
use super::entries::{self, Entry};
use super::figure::Caption;
use crate::reading::Pair;
use crate::{caveats, describe, format, sweep};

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
    /// In the order of every chart.
    pub entries: Vec<Entry<'a>>,
    pub groups: Vec<Group<'a>>,
}

/// Points that belong together, such as one workload in plain text and with TLS.
pub struct Group<'a> {
    /// Each is a sweep, or a single point.
    pub series: Vec<Vec<&'a Workload>>,
}

impl<'a> Group<'a> {
    /// Gathers the series that belong together, in the order of the run.
    fn all(results: &'a Results) -> Vec<Self> {
        let mut groups: Vec<Self> = Vec::new();
        for series in sweep::all(results) {
            let own = series[0];
            let belongs_with = |other: &Workload| {
                other.part == own.part
                    || own.group.is_some() && other.group == own.group
                    || own.group.is_none() && own.plain.as_ref() == Some(&other.point)
            };
            match groups
                .iter_mut()
                .find(|group| group.points().into_iter().any(belongs_with))
            {
                Some(group) => group.series.push(series),
                None => groups.push(Self {
                    series: vec![series],
                }),
            }
        }
        groups
    }

    pub fn points(&self) -> Vec<&'a Workload> {
        self.series.concat()
    }

    pub fn has_sweep(&self) -> bool {
        self.series.iter().any(|series| series.len() > 1)
    }

    /// The points of each of its bar charts.
    pub fn charts(&self) -> Vec<Vec<&'a Workload>> {
        let runs = if self.has_sweep() {
            self.series.clone()
        } else {
            vec![self.points()]
        };
        let chunks = runs
            .iter()
            .flat_map(|points| points.chunks(POINT_COLOURS.len()));
        chunks.map(<[_]>::to_vec).collect()
    }

    /// The metrics that the scenario asks about: those that it judges, and those that it shows.
    pub fn metrics(&self) -> Vec<&'a Metric> {
        let points = self.points();
        let judged = points.iter().map(|point| point.judged_metric());
        format::distinct(judged.chain(points.iter().flat_map(|point| &point.show)))
    }
}

impl<'a> View<'a> {
    /// The entries are ranked at one point by one metric, the best first.
    pub fn new(results: &'a Results, ranked_by: Option<(&Workload, &Metric)>) -> Self {
        let mut entries = entries::of(results);
        if let Some((point, metric)) = ranked_by {
            let pairs = Pair::with_baseline(results, point, metric);
            let gain =
                |entry: &Entry<'_>| match pairs.iter().find(|pair| pair.a.model == entry.label) {
                    Some(pair) => pair.gain().value,
                    None if pairs.iter().any(|pair| pair.b.model == entry.label) => 0.0,
                    None => f64::MIN,
                };
            entries.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
        }
        Self {
            results,
            entries,
            groups: Group::all(results),
        }
    }

    /// A row for each entry, with a bar for each of the points that it was meant to run at. `bar`
    /// is given the point's index and a measured cell.
    pub fn rows(
        &self,
        points: &[&Workload],
        bar: impl Fn(usize, &Cell) -> Option<Bar>,
    ) -> Vec<Row> {
        let row = |entry: &Entry<'_>| {
            let at = |(index, point): (usize, &&Workload)| {
                let cell = self.results.cell(point, entry.label);
                let measured = cell.filter(|cell| !cell.rounds.is_empty());
                let bar = measured.and_then(|cell| bar(index, cell));
                bar.or_else(|| self.absence(point, entry.label).map(Bar::missing))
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

    /// Why an entry has no figure at a point. `None` if it was not meant to run there.
    pub fn absence(&self, point: &Workload, label: &str) -> Option<&'static str> {
        let mut unavailable = self.results.unavailable.iter();
        match self.results.cell(point, label) {
            Some(cell) if cell.failure.is_some() => Some("failed"),
            Some(_) => Some("no figure"),
            None => (unavailable.any(|one| one.model == label && one.is_at(point)))
                .then_some("unavailable"),
        }
    }
}

/// A bar chart of some points, which has no rows yet.
pub fn chart(points: &[&Workload], title: &str, note: &str) -> Bars {
    let groups = points
        .iter()
        .map(|point| point.group.clone().unwrap_or_else(|| sweep::name(point)));
    let title = match &format::distinct(groups)[..] {
        [group] if !group.is_empty() => format!("{group}: {title}"),
        _ => title.to_owned(),
    };
    let colours = POINT_COLOURS.map(|[colour, _]| colour);
    Bars {
        caption: Caption {
            title: format::capitalised(&title),
            note: note.to_owned(),
            workloads: points
                .iter()
                .map(|point| describe::heading(point))
                .collect(),
        },
        legend: names(points).into_iter().zip(colours).collect(),
        columns: Default::default(),
        rows: Vec::new(),
    }
}

/// The shortest names that tell the points apart.
pub fn names(points: &[&Workload]) -> Vec<String> {
    let namings = [sweep::when, sweep::name, describe::heading];
    let [phrases, parts, headings] =
        namings.map(|name| Vec::from_iter(points.iter().map(|point| name(point))));
    let differ = |names: &Vec<String>| {
        format::distinct(names.iter().filter(|name| !name.is_empty())).len() == points.len()
    };
    [phrases, parts]
        .into_iter()
        .find(differ)
        .unwrap_or(headings)
}

/// Why a cell's figures are not simply the server's own.
pub fn doubt(workload: &Workload, cell: &Cell) -> Option<String> {
    let reason = match cell.summary.limited_by {
        _ if !cell.summary.faults.is_empty() => {
            return Some(format!("it had {}", format::list(&cell.summary.faults)));
        }
        Some(Limit::Contended) => "other work or a CPU quota held it back",
        Some(Limit::Load) => "the load generator limited it",
        Some(Limit::Upstream) => "the upstream limited it",
        Some(Limit::Both) => "the load generator was at its limit too",
        limit if workload.offered_rate.is_some() && limit != Some(Limit::Rate) => {
            "it missed the offered rate"
        }
        _ if caveats::is_saturated(cell) => "it needed all its CPU for the offered rate",
        _ => return None,
    };
    Some(reason.to_owned())
}

/// A figure, followed by the reason to doubt it.
pub fn qualified(figure: String, doubt: Option<&str>) -> String {
    match doubt {
        Some(doubt) => format!("{figure}; {doubt}"),
        None => figure,
    }
}
