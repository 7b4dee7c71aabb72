//! `--fail-over`: whether any entry is worse than its reference by more than a margin.

use ioduel_results::{
    CellView, Comparison, Gate, GateOutcome, Measurements, Metric, Note, PointView, Problem,
    Verdict, format,
};

use crate::{comparison, notes};

/// The width of a terminal, which the gate's line should fit.
const LINE: usize = 80;

/// The gate's outcome for one entry at one point on one metric, or for the run as a whole.
pub struct Decision {
    pub outcome: GateOutcome,
    entry: Option<String>,
    metric: Option<Metric>,
    /// Why the gate cannot tell, unless the interval is merely too wide.
    reason: Option<Note>,
}

impl Decision {
    pub fn cannot_tell(reason: Note) -> Self {
        Self {
            outcome: GateOutcome::CannotTell,
            entry: reason.entries.first().cloned(),
            metric: None,
            reason: Some(reason),
        }
    }

    pub fn needs_more_rounds(&self) -> bool {
        self.outcome == GateOutcome::CannotTell && self.reason.is_none()
    }

    fn of(
        candidate: CellView<'_>,
        reference: CellView<'_>,
        pair: &Comparison,
        percent: f64,
    ) -> Self {
        let metric = &pair.metric;
        let losses = pair.ratio.bounds().map(|(low, high)| {
            if metric.higher_is_better() {
                (1.0 - high, 1.0 - low)
            } else {
                (low - 1.0, high - 1.0)
            }
        });
        let (outcome, claim) = match (losses, percent / 100.0) {
            (Some((least, _)), margin) if least > margin => (GateOutcome::Regression, Verdict::B),
            (Some((_, most)), _) if most < 0.0 => (GateOutcome::Pass, Verdict::A),
            (Some((_, most)), margin) if most < margin => (GateOutcome::Pass, Verdict::Tie),
            _ => (GateOutcome::CannotTell, Verdict::Unclear),
        };
        let fault = |entry| Some(Note::of_cell(entry, notes::fault(entry)?));
        let objection = |claim| comparison::objection(metric, candidate, reference, claim);
        let reason = match claim {
            Verdict::B if is_beyond_disturbance(pair) => {
                comparison::unfairness(metric, candidate, reference)
            }
            // A reference with errors or a disturbance can hide a regression, but cannot invent one.
            Verdict::B => disturbance(candidate).or_else(|| objection(claim)),
            _ => fault(candidate)
                .or_else(|| fault(reference))
                .or_else(|| disturbance(candidate))
                .or_else(|| disturbance(reference))
                .or_else(|| match claim {
                    // While the interval spans the limit, only what bars every outcome counts.
                    Verdict::Unclear => objection(Verdict::B).and(objection(Verdict::A)),
                    _ => objection(claim),
                }),
        };
        Self {
            outcome: reason.as_ref().map_or(outcome, |_| GateOutcome::CannotTell),
            entry: Some(candidate.label().to_owned()),
            metric: Some(metric.clone()),
            reason,
        }
    }
}

/// Whether a candidate's CPU time is higher by far more than a disturbance could explain.
fn is_beyond_disturbance(pair: &Comparison) -> bool {
    const FACTOR: f64 = 3.0;
    pair.metric.is_cpu_time() && pair.ratio.low > Some(FACTOR)
}

pub fn disturbance(entry: CellView<'_>) -> Option<Note> {
    Some(Note::of_cell(
        entry,
        Problem::Disturbed(entry.summary.contention?),
    ))
}

/// The decisions on one entry, from its comparisons with the reference on the judged metrics.
pub fn decide(
    candidate: CellView<'_>,
    reference: CellView<'_>,
    pairs: &[&Comparison],
    percent: f64,
) -> Vec<Decision> {
    // A throughput that the load generator or an upstream limited says little about the server, so
    // the CPU time decides alone. It never excuses a throughput that is shown to be worse.
    let is_excused = |decision: &Decision| {
        let reason = decision.reason.as_ref().map(|note| &note.problem);
        let is_limited = matches!(reason, Some(Problem::RateLimited(_)))
            || comparison::outside_limit(&Metric::Rate, candidate).is_some();
        pairs.len() > 1
            && decision.metric == Some(Metric::Rate)
            && decision.outcome != GateOutcome::Regression
            && is_limited
    };
    (pairs.iter())
        .map(|pair| Decision::of(candidate, reference, pair, percent))
        .filter(|decision| !is_excused(decision))
        .collect()
}

/// Decisions on every entry of a point but the baseline, whether it has figures or not.
pub fn at_point(point: PointView<'_>, percent: f64) -> Vec<Decision> {
    let workload = point.workload;
    let baseline = point.cell(&workload.baseline);
    let mut decisions = Vec::new();
    for entry in point
        .cells()
        .filter(|entry| entry.label() != workload.baseline)
    {
        let pairs: Vec<_> = (workload.judged_metrics().iter())
            .filter_map(|metric| point.comparison(entry.label(), &workload.baseline, metric))
            .collect();
        if let Some(baseline) = baseline.filter(|_| !pairs.is_empty()) {
            decisions.extend(decide(entry, baseline, &pairs, percent));
        } else {
            let no_figure = Note::of_cell(entry, Problem::NoFigure(workload.metric.clone()));
            let cause = why_untrusted(entry).or_else(|| why_untrusted(baseline?));
            decisions.push(Decision::cannot_tell(cause.unwrap_or(no_figure)));
        }
    }
    decisions
}

/// Why an entry earns no pass even at a point where its figures are not judged.
pub fn why_untrusted(entry: CellView<'_>) -> Option<Note> {
    let unavailable = entry.cell.unavailable.clone().map(Problem::Unavailable);
    Some(Note::of_cell(
        entry,
        unavailable.or_else(|| notes::fault(entry))?,
    ))
}

pub fn of_run(
    measurements: &Measurements,
    points: &[PointView<'_>],
    percent: f64,
) -> Vec<Decision> {
    let mut decisions = Vec::new();
    if !measurements.finished {
        decisions.push(Decision::cannot_tell(Note::of_run(Problem::Unfinished)));
    }
    for &point in points {
        if point.workload.gated {
            decisions.extend(at_point(point, percent));
        } else {
            decisions.extend(
                point
                    .cells()
                    .filter_map(why_untrusted)
                    .map(Decision::cannot_tell),
            );
        }
    }
    decisions
}

/// The worst of the decisions, as a sentence. The reasons for that outcome are added to `notes`.
pub fn conclude(
    mut decisions: Vec<Decision>,
    percent: f64,
    reference: &str,
    notes: &mut Vec<Note>,
) -> Gate {
    let outcomes = decisions.iter().map(|decision| decision.outcome);
    let outcome = outcomes.max().unwrap_or(GateOutcome::CannotTell);
    decisions.retain(|decision| decision.outcome == outcome);
    notes.extend(
        decisions
            .iter()
            .filter_map(|decision| decision.reason.clone()),
    );

    let labels = format::distinct(
        decisions
            .iter()
            .filter_map(|decision| decision.entry.as_ref()),
    );
    let metrics = decisions
        .iter()
        .filter_map(|decision| decision.metric.as_ref());
    let metrics = match format::few(metrics.map(Metric::label)).as_str() {
        "" => String::new(),
        metrics => format!(" in {metrics}"),
    };
    let line = |subject: &str, metrics: &str| {
        let worse = format!("over {percent}% worse than {reference}{metrics}");
        match outcome {
            GateOutcome::Pass => format!("{outcome}: nothing is {worse}."),
            GateOutcome::Regression => format!("{outcome}: {subject} {worse}."),
            GateOutcome::CannotTell => format!("{outcome} whether {subject} {worse}."),
        }
    };
    let (named, counted) = match labels[..] {
        [] => ("anything is".to_owned(), None),
        [label] => (format!("{label} is"), None),
        _ => (
            format!("{} are", format::list(&labels)),
            Some(format!("{} entries are", labels.len())),
        ),
    };
    // The tables name the entries and the metrics too, so a line that is too long can omit them.
    let fitting = [line(&named, &metrics), line(&named, "")]
        .into_iter()
        .find(|line| line.chars().count() <= LINE);
    let line = fitting.unwrap_or_else(|| line(counted.as_ref().unwrap_or(&named), ""));
    Gate { outcome, line }
}
