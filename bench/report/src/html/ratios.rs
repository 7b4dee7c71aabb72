//! Each compared pair as a mark with its interval.

use ioduel_results::{Comparison, Metric, Results, Verdict, Workload};
use maud::{Markup, html};
use serde_json::json;

use super::chart::{self, Chart, hover, wrapped};
use super::palette::Palette;
use crate::{answer, format, tables};

/// How far beyond the marks the axis follows an interval. One from few rounds would crush the rest.
const REACH: f64 = 3.0;

pub fn chart(
    results: &Results,
    palette: &Palette<'_>,
    workload: &Workload,
    metric: &Metric,
) -> Markup {
    let pairs: Vec<_> = results
        .comparisons
        .iter()
        .filter(|pair| pair.point == workload.point && pair.metric == *metric)
        .collect();
    if pairs.is_empty() {
        return html! {};
    }
    let trace = |pair: &&Comparison| {
        let (ratio, mark) = (pair.ratio, if pair.controlled { " *" } else { "" });
        let mut trace = palette.trace(&pair.a, [pair.verdict == Verdict::Unclear]);
        trace["mode"] = json!("markers");
        trace["showlegend"] = json!(false);
        trace["x"] = json!([ratio.value]);
        trace["y"] = json!([format!(
            "<b>{}</b><br>{} {}{}",
            wrapped(&format!("{} / {}{mark}", pair.a, pair.b), 28),
            format::change(ratio),
            tables::outcome(pair),
            if pair.bound {
                "<br>(a bound: the load held one back)"
            } else {
                ""
            },
        )]);
        trace["hovertext"] = json!([hover(&answer::about_pair(results, workload, pair))]);
        let reach = ratio
            .bounds()
            .map(|(low, high)| (ratio.value - low, high - ratio.value));
        trace["error_x"] = chart::whiskers(&trace, [reach]);
        trace
    };
    let tie = 1.0 + metric.margin(workload);
    let (least, most) = chart::extent(
        pairs
            .iter()
            .map(|pair| pair.ratio.value)
            .chain([1.0 / tie, tie]),
    );
    let bounds = pairs
        .iter()
        .flat_map(|pair| [pair.ratio.low, pair.ratio.high])
        .flatten();
    let (low, high) = chart::extent(bounds.chain([least, most]));
    let shown = (low.max(least / REACH), high.min(most * REACH));
    let better = if metric.higher_is_better() {
        "Right"
    } else {
        "Left"
    };
    let chart = Chart {
        title: format!("Ratio of {}", metric.label()),
        note: format!(
            "{better} of 1x, the first of the pair is better. Whiskers are 95% intervals, and may run off the chart; \
             one inside the grey band is a tie. A hollow mark has no verdict. A pair marked * differs in one thing only."
        ),
        traces: pairs.iter().map(trace).collect(),
        layout: json!({
            "xaxis": chart::log_axis("ratio", shown, |tick| format!("{}x", tick as f32)),
            "yaxis": chart::row_axis(),
            "shapes": [
                {"type": "rect", "x0": 1.0 / tie, "x1": tie, "yref": "paper", "y0": 0, "y1": 1,
                 "fillcolor": "rgba(128,128,128,0.18)", "line": {"width": 0}, "layer": "below"},
                {"type": "line", "x0": 1, "x1": 1, "yref": "paper", "y0": 0, "y1": 1,
                 "line": {"color": "#888", "width": 1}, "layer": "below"},
            ],
        }),
    };
    chart.of_point(workload)
}
