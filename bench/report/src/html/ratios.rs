//! Compared pairs as rows, each with its change and its interval.

use ioduel_results::{Cell, Metric, Results, Times, Workload};
use maud::{Markup, html};

use super::axis::{Axis, Scale};
use super::captions;
use super::chart::{Chart, Mark, Series, Style, Tone};
use super::entries::Entries;
use crate::reading::{Pair, Reading};
use crate::{describe, format};

pub fn axis(workload: &Workload, measure: &Metric, baseline: Option<usize>) -> Axis {
    let tie = 1.0 + measure.margin(workload);
    Axis::new(captions::quantity(measure), Scale::Change { baseline, tie })
}

/// A pair's mark, yet to be given its place.
pub fn mark(pair: &Pair<'_>) -> Mark {
    Mark {
        bounds: pair.ratio.bounds(),
        style: Style::hollow_if(matches!(pair.reading, Reading::Unclear | Reading::Withheld)),
        text: captions::qualified(pair.field(), pair.withheld),
        ..Mark::default()
    }
}

fn note(workload: &Workload, measure: &Metric) -> String {
    format!(
        "{}A whisker holds the true gap with 95% confidence. One that lies wholly within the \
         grey band is a tie, and a pale bar has no verdict.",
        captions::gloss(measure, workload)
    )
}

fn row(entries: &Entries<'_>, pair: &Pair<'_>) -> Series {
    let mark = Mark {
        x: pair.ratio.value,
        topic: captions::quantity(pair.metric),
        ..mark(pair)
    };
    Series {
        figure: pair.field(),
        tone: match pair.reading {
            Reading::Better => Tone::Better,
            Reading::Worse => Tone::Worse,
            _ => Tone::Faint,
        },
        ..entries.series(&pair.a.model, [mark])
    }
}

fn baseline_row(entries: &Entries<'_>, pair: &Pair<'_>) -> Series {
    let figure = match pair.metric {
        Metric::Latency(Times::Typical, at) => pair.b.summary.typical_us.at(*at),
        // The table's is over all rounds, and the gaps are those of each round's.
        Metric::Latency(..) => None,
        _ => pair.metric.mean(pair.workload, pair.b),
    };
    let figure = figure.map(|figure| format::value(figure, pair.metric.unit()));
    let text = figure.map_or("baseline".to_owned(), |figure| {
        format!("baseline, {figure}")
    });
    let mark = Mark {
        x: 1.0,
        topic: captions::quantity(pair.metric),
        text: text.clone(),
        ..Mark::default()
    };
    Series {
        figure: text,
        ..entries.series(&pair.b.model, [mark])
    }
}

/// Every entry against the baseline, the best first. Those without figures come last.
pub fn ranking(
    results: &Results,
    entries: &Entries<'_>,
    workload: &Workload,
    measure: &Metric,
) -> Markup {
    let pairs = Pair::with_baseline(results, workload, measure);
    let Some(first) = pairs.first() else {
        return html! {};
    };
    let of_cell = |cell: &Cell| {
        let series = match pairs.iter().find(|pair| pair.a.model == cell.model) {
            Some(pair) => row(entries, pair),
            None if cell.model == first.b.model => baseline_row(entries, first),
            None => Series {
                figure: captions::absence(Some(cell)).to_owned(),
                tone: Tone::Faint,
                ..entries.series(&cell.model, [])
            },
        };
        Series {
            detail: describe::entry(results, cell),
            ..series
        }
    };
    let mut series: Vec<_> = results.cells_of(workload).map(of_cell).collect();
    let sign = if captions::more_is_better(measure) {
        -1.0
    } else {
        1.0
    };
    let rank = |row: &Series| row.marks.first().map_or(f64::MAX, |mark| sign * mark.x);
    series.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
    series.extend(
        results
            .unavailable
            .iter()
            .filter(|missing| missing.is_at(workload))
            .map(|missing| Series {
                label: missing.model.clone(),
                figure: "unavailable".to_owned(),
                tone: Tone::Faint,
                ..Series::default()
            }),
    );
    let chart = Chart {
        title: captions::title(measure),
        note: note(workload, measure),
        x: axis(workload, measure, Some(entries.index(&first.b.model))),
        series,
        ..Chart::default()
    };
    chart.of_point(workload)
}

/// Every pair that was compared.
pub fn all_pairs(
    results: &Results,
    entries: &Entries<'_>,
    workload: &Workload,
    measure: &Metric,
) -> Markup {
    let of_pair = |pair: &Pair<'_>| {
        let (a, b) = (&pair.a.model, &pair.b.model);
        let star = if pair.controlled { " *" } else { "" };
        Series {
            entries: vec![entries.index(a), entries.index(b)],
            label: format!("{a} against {b}{star}"),
            ..row(entries, pair)
        }
    };
    let chart = Chart {
        title: captions::title(measure),
        note: note(workload, measure) + " A pair marked * differs in one thing only.",
        x: axis(workload, measure, None),
        series: Pair::all(results, workload, measure)
            .iter()
            .map(of_pair)
            .collect(),
        ..Chart::default()
    };
    chart.of_point(workload)
}
