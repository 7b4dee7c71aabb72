//! Charts, as SVG that stands alone. The page and `--format svg` hold the same drawings.
//!
//! `scale`, `frame`, `bars` and `lines` draw plain data. `answer`, `curve`, `latency` and `costs`
//! choose that data from a `view` of the run.

mod answer;
mod bars;
mod costs;
mod curve;
mod frame;
mod latency;
mod lines;
mod looks;
mod scale;
mod view;

use std::collections::HashMap;

use ioduel_results::{Results, Table};

pub use frame::Chart;
use view::View;

/// Every chart of a run, by the section of the page that it belongs in.
pub struct Charts {
    pub curves: Vec<Chart>,
    pub answer: Vec<Chart>,
    pub sweeps: Vec<Chart>,
    pub latency: Vec<Chart>,
    pub costs: Vec<Chart>,
    pub profiles: Vec<Chart>,
}

impl Charts {
    pub fn of(results: &Results) -> Self {
        let (view, answer) = (&View::new(results), &results.analysis.answer);
        let of_tables = |tables: &[Table]| {
            let charts = tables.iter().filter_map(|table| answer::chart(view, table));
            charts.collect()
        };
        let curves = answer
            .curves
            .iter()
            .flat_map(|ids| curve::charts(view, ids));
        let (points, groups) = (results.points(), view.groups());
        let mut charts = Self {
            curves: curves.collect(),
            answer: of_tables(&answer.tables),
            sweeps: of_tables(&answer.sweeps),
            latency: (points
                .iter()
                .flat_map(|&point| latency::charts(view, point)))
            .collect(),
            costs: (groups.iter())
                .flat_map(|points| [costs::cpu(view, points), costs::syscalls(view, points)])
                .flatten()
                .collect(),
            profiles: (points
                .iter()
                .filter_map(|&point| costs::profile(view, point)))
            .collect(),
        };
        let mut counts = HashMap::new();
        for chart in charts.sections().into_iter().flatten() {
            let count = counts.entry(chart.name.clone()).or_insert(0);
            *count += 1;
            if *count > 1 {
                // No other name holds an underscore.
                chart.name += &format!("_{count}");
            }
        }
        charts
    }

    fn sections(&mut self) -> [&mut Vec<Chart>; 6] {
        [
            &mut self.curves,
            &mut self.answer,
            &mut self.sweeps,
            &mut self.latency,
            &mut self.costs,
            &mut self.profiles,
        ]
    }
}

/// The name and the text of a file for each chart.
pub fn files(results: &Results) -> Vec<(String, String)> {
    let sections = Charts::of(results).sections().map(std::mem::take);
    let charts = sections.into_iter().flatten();
    (charts.map(|chart| (chart.name + ".svg", chart.svg.into_string() + "\n"))).collect()
}
