//! The questions that ask which entry is best.

use ioduel_results::{
    Absence, CellView, Comparison, Field, PointView, Question, Row, Verdict, format,
};

use super::tables::Scope;
use super::{Finding, sentences};
use crate::comparison;

/// The most entries whose tie a sentence spells out.
const MOST_TIED: usize = 3;

/// Which entry is best at one point.
#[derive(PartialEq)]
pub enum Lead<'a> {
    /// This entry is significantly better than every other.
    Alone(&'a str),
    /// These entries tie, and the first is significantly better than the rest.
    Tie(Vec<&'a str>),
    /// More than [`MOST_TIED`] entries tie.
    ManyTie(usize),
    Unresolved,
}

/// Every entry compared with the baseline, the best first.
pub fn with_baseline(scope: Scope<'_>, question: &Question) -> Finding {
    let mut labels = scope.labels();
    let baseline = scope.points.iter().find_map(|point| point.baseline());
    let Some(baseline) = baseline.map(CellView::label).filter(|_| labels.len() > 1) else {
        return super::figures(scope);
    };
    // Unless a run has only controls, they are shown for reference and are not ranked.
    let controls: Vec<_> = (scope.points.iter().flat_map(|point| point.cells()))
        .filter(|entry| entry.cell.is_control() && question.controls != Some(true))
        .map(CellView::label)
        .collect();
    let mut ranked = labels.clone();
    ranked.retain(|label| !controls.contains(label));
    let noun = question.best.as_deref().filter(|_| ranked.len() > 1);
    if noun.is_none() {
        ranked.clone_from(&labels);
    }

    labels.retain(|&label| label != baseline);
    let mut rows: Vec<_> = labels
        .iter()
        .map(|label| scope.difference_row(label, baseline))
        .collect();
    rows.sort_by(|a, b| {
        let key = |row: &Row| (!ranked.contains(&row.a.as_str()), mean_cost(row));
        key(a)
            .partial_cmp(&key(b))
            .unwrap_or(std::cmp::Ordering::Equal)
    });
    let sentence = if let [row] = &rows[..] {
        sentences::pair(scope, row)
    } else {
        let (leads, pairs): (Vec<_>, Vec<_>) = scope
            .points
            .iter()
            .map(|&point| lead(scope, point, &ranked))
            .unzip();
        // The sentence rests on these pairs, so the table must show them.
        let mut shown: Vec<[&str; 2]> = Vec::new();
        for [a, b] in pairs.into_iter().flatten() {
            if ![a, b].contains(&baseline) && !shown.contains(&[a, b]) && !shown.contains(&[b, a]) {
                shown.push([a, b]);
                rows.push(scope.named_pair_row(a, b));
            }
        }
        sentences::best(scope, noun, &leads)
    };
    rows.insert(0, scope.value_row(baseline));
    Finding {
        table: scope.table(
            format!("{}, compared with {baseline}", scope.subject()),
            rows,
        ),
        sentences: sentence.into_iter().collect(),
        spare_sentences: Vec::new(),
    }
}

/// The logarithm of a ratio, with the sign that makes less better.
fn cost(pair: &Comparison) -> f64 {
    let sign = if pair.metric.higher_is_better() {
        -1.0
    } else {
        1.0
    };
    sign * pair.ratio.value.ln()
}

/// A row's place in its table. One with no differences goes last.
fn mean_cost(row: &Row) -> f64 {
    let costs: Vec<_> = row
        .cells
        .iter()
        .filter_map(Field::difference)
        .map(cost)
        .collect();
    if costs.is_empty() {
        return f64::INFINITY;
    }
    costs.iter().sum::<f64>() / costs.len() as f64
}

/// Those of the entries that can win at this point, the best first. They are ordered by their
/// paired ratios to one of them.
fn rank<'a>(scope: Scope<'a>, point: PointView<'a>, labels: &[&str]) -> Vec<CellView<'a>> {
    let entries = labels
        .iter()
        .filter_map(|label| scope.entry(point, label).ok());
    let entries: Vec<_> = entries.filter(|entry| !entry.is_faulty()).collect();
    let has_figure = |entry: &&CellView<'_>| entry.summary.figure(scope.metric).is_some();
    let Some(reference) = entries.iter().find(has_figure) else {
        return Vec::new();
    };
    let ratio = |entry: &CellView<'a>| {
        let pair = comparison::compare(scope.metric, *entry, *reference)?;
        Some((pair.ratio.value, *entry))
    };
    let mut ranked: Vec<_> = entries.iter().filter_map(ratio).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    if scope.metric.higher_is_better() {
        ranked.reverse();
    }
    ranked.into_iter().map(|(_, entry)| entry).collect()
}

/// Who leads at a point, and the closest pairs that show it. An entry leads only if it beats every
/// other, and that needs no correction for the number of entries.
fn lead<'a>(
    scope: Scope<'a>,
    point: PointView<'a>,
    labels: &[&str],
) -> (Lead<'a>, Vec<[&'a str; 2]>) {
    let ranked = rank(scope, point, labels);
    let [first, second, ..] = ranked[..] else {
        return (Lead::Unresolved, Vec::new());
    };
    let mut tied = vec![first.label()];
    for &other in &ranked[1..] {
        match comparison::compare(scope.metric, first, other).map(|pair| pair.verdict) {
            Some(Verdict::A) => {}
            Some(Verdict::Tie) => tied.push(other.label()),
            _ => return (Lead::Unresolved, Vec::new()),
        }
    }
    let pairs = tied[1..]
        .iter()
        .map(|&other| [first.label(), other])
        .collect();
    // The same entries must read the same at every point, whichever of them is slightly ahead.
    tied.sort_by_key(|label| labels.iter().position(|own| own == label));
    match tied.len() {
        1 => (
            Lead::Alone(first.label()),
            vec![[first.label(), second.label()]],
        ),
        2..=MOST_TIED => (Lead::Tie(tied), pairs),
        count => (Lead::ManyTie(count), Vec::new()),
    }
}

/// At each point, the best model compared with the best external.
pub fn peers(points: &[PointView<'_>]) -> Vec<Finding> {
    let is_peer = |entry: &CellView<'_>| entry.cell.is_external();
    let mut points = points.to_vec();
    points.retain(|point| {
        point.cells().any(|entry| is_peer(&entry))
            && point.cells().any(|entry| !entry.cell.is_external())
    });
    let mut findings = Vec::new();
    for metric in format::distinct(points.iter().map(|point| &point.workload.metric)) {
        let own = points
            .iter()
            .filter(|point| point.workload.metric == *metric);
        let own: Vec<_> = own.copied().collect();
        for points in super::tables::split(&own, |_, _| true) {
            let scope = Scope {
                points,
                metric,
                context: None,
            };
            let row = scope.row("best model", Some("best peer"), |point| {
                let ranked = rank(scope, point, &scope.labels());
                let models = ranked.iter().filter(|entry| !entry.cell.is_external());
                let peers = ranked.iter().filter(|entry| is_peer(entry));
                // Any model might have been compared with any peer.
                let choices = models.clone().count() * peers.clone().count();
                let best = models.zip(peers).next();
                match best.and_then(|(&model, &peer)| {
                    comparison::compare_among(choices, metric, model, peer)
                }) {
                    Some(pair) => Field::Difference(Box::new(pair)),
                    None => Field::Missing(Absence::NotMeasured),
                }
            });
            let title = format!(
                "{}: the best model, compared with the best peer",
                scope.subject()
            );
            findings.push(Finding {
                table: scope.table(title, vec![row]),
                sentences: Vec::new(),
                spare_sentences: Vec::new(),
            });
        }
    }
    let fields = findings
        .iter()
        .flat_map(|finding| &finding.table.rows[0].cells);
    let counts = sentences::counts(fields);
    if let Some(first) = findings.first_mut() {
        let workloads = format::counted(points.len() as u64, "workload");
        first.sentences = vec![format!(
            "The best model against the best peer, in {workloads}: {counts}."
        )];
    }
    findings
}
