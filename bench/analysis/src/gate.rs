//! `--fail-over`: whether any entry is worse than its reference by more than a margin.

use ioduel_results::{
    CellView, Comparison, Gate, GateOutcome, Interval, Measurements, Metric, Note, PointView,
    Problem, Verdict, format,
};

use crate::{agreement, comparison, figure, notes};

/// The width of a terminal, which the gate's line should fit.
const LINE: usize = 80;

/// The gate's outcome for one entry at one point on one metric, or for the run as a whole.
pub struct Decision {
    pub outcome: GateOutcome,
    entry: Option<String>,
    metric: Option<Metric>,
    /// The grounds for the outcome, where the table does not show them.
    reason: Option<Note>,
    /// Whether the gate cannot tell, and more rounds could change that.
    pub needs_more_rounds: bool,
}

impl Decision {
    pub fn cannot_tell(reason: Note) -> Self {
        Self {
            outcome: GateOutcome::CannotTell,
            entry: reason.entries.first().cloned(),
            metric: None,
            reason: Some(reason),
            needs_more_rounds: false,
        }
    }

    fn of(
        candidate: CellView<'_>,
        reference: CellView<'_>,
        pair: &Comparison,
        percent: f64,
    ) -> Self {
        let metric = &pair.metric;
        let (outcome, claim) = match (losses(metric, pair.ratio), percent / 100.0) {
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
            needs_more_rounds: outcome == GateOutcome::CannotTell && reason.is_none(),
            reason,
        }
    }

    /// Takes a pass back unless the rounds of sustained load agree with it. They are few and noisy,
    /// so it is enough that their estimate is within the margin.
    fn under_sustained_load(self, cells: [CellView<'_>; 2], percent: f64) -> Self {
        let [candidate, reference] = cells;
        let has_service = candidate.cell.is_service() || reference.cell.is_service();
        let Some(metric) = (self.metric.clone()).filter(|metric| {
            self.outcome == GateOutcome::Pass
                && has_service
                && matches!(metric, Metric::Rate | Metric::Cpu)
        }) else {
            return self;
        };
        let (point, cells) = (candidate.point, cells.map(|entry| entry.cell));
        let sums = figure::ratio_of_sums(&metric, point.workload, cells, |round| round.sustained);
        let (outcome, problem) = match sums.map(|sums| sums.interval(comparison::alpha(point))) {
            None => (GateOutcome::CannotTell, Problem::NotSustained),
            Some(ratio) if loss(&metric, ratio.value) < percent / 100.0 => return self,
            Some(ratio) => {
                let is_sure =
                    losses(&metric, ratio).is_some_and(|(least, _)| least > percent / 100.0);
                let outcome = if is_sure {
                    GateOutcome::Regression
                } else {
                    GateOutcome::CannotTell
                };
                (outcome, Problem::WorseWhenSustained(metric, ratio))
            }
        };
        Self {
            outcome,
            reason: Some(Note::of_cell(candidate, problem)),
            needs_more_rounds: outcome == GateOutcome::CannotTell,
            ..self
        }
    }
}

/// By what share a figure with this ratio to its reference is worse.
fn loss(metric: &Metric, ratio: f64) -> f64 {
    if metric.higher_is_better() {
        1.0 - ratio
    } else {
        ratio - 1.0
    }
}

/// The least and the greatest [`loss`] that the interval allows.
fn losses(metric: &Metric, ratio: Interval) -> Option<(f64, f64)> {
    let (low, high) = ratio.bounds()?;
    let (a, b) = (loss(metric, low), loss(metric, high));
    Some((a.min(b), a.max(b)))
}

/// How the candidate fails requests that its reference answers. A few errors could be chance.
fn failed_requests(candidate: CellView<'_>, reference: CellView<'_>) -> Option<Problem> {
    const FEWEST_ERRORS: u64 = 10;
    const ROUNDS_OF_OVERLOAD: usize = 3;
    let (cell, summary) = (candidate.cell, candidate.summary);
    let is_reference_sound =
        reference.is_measured() && !reference.is_faulty() && !reference.is_overloaded();
    if !is_reference_sound || cell.limit_reached.is_some() || cell.failure.is_some() {
        return None;
    }
    let errors =
        figure::tallies(cell).flat_map(|tally| tally.errors.iter().chain(&tally.unscored_errors));
    let errors = errors.filter(|(kind, _)| *kind != "unsent" && !kind.starts_with("client-"));
    let errors = errors.fold(summary.refusals, |sum, (_, &count)| {
        sum.saturating_add(count)
    });
    let how = if errors >= FEWEST_ERRORS {
        format::few(&summary.faults)
    } else if candidate.is_overloaded()
        && summary.contention.is_none()
        && cell.rounds.len() >= ROUNDS_OF_OVERLOAD
    {
        "it cannot keep up with the offered rate".to_owned()
    } else {
        agreement::wrong_bodies(cell, reference.cell)?
    };
    Some(Problem::FailedRequests(how))
}

/// Whether the gate's outcome is known at this point, whatever further rounds would measure.
pub fn has_failing_candidate(point: PointView<'_>) -> bool {
    let baseline = point.cell(&point.workload.baseline);
    baseline.is_some_and(|baseline| {
        point
            .cells()
            .any(|entry| failed_requests(entry, baseline).is_some())
    })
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
    if let Some(problem) = failed_requests(candidate, reference) {
        return vec![Decision {
            outcome: GateOutcome::Regression,
            ..Decision::cannot_tell(Note::of_cell(candidate, problem))
        }];
    }
    // A throughput that the load generator or an upstream limited says little about the server, so
    // the CPU time decides alone. It never excuses a throughput that is shown to be worse, and over
    // a network it is too incomplete to decide alone.
    let is_excused = |decision: &Decision| {
        let reason = decision.reason.as_ref().map(|note| &note.problem);
        let is_limited = matches!(reason, Some(Problem::RateLimited(_)))
            || comparison::outside_limit(&Metric::Rate, candidate).is_some();
        pairs.len() > 1
            && !candidate.point.workload.crosses_network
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
            let in_all_rounds = decide(entry, baseline, &pairs, percent).into_iter();
            decisions.extend(
                in_all_rounds
                    .map(|decision| decision.under_sustained_load([entry, baseline], percent)),
            );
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
    if outcome != GateOutcome::CannotTell {
        // A gate stops once it has decided, so a larger budget would resolve nothing more.
        notes.retain(|note| !matches!(note.problem, Problem::Unresolved { .. }));
    }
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
    let mut reasons = decisions.iter().map(|decision| decision.reason.as_ref());
    let only_fails = reasons
        .all(|note| note.is_some_and(|note| matches!(note.problem, Problem::FailedRequests(_))));
    let line = |subject: &str, metrics: &str| {
        let worse = format!("over {percent}% worse than {reference}{metrics}");
        match outcome {
            GateOutcome::Pass => format!("{outcome}: nothing is {worse}."),
            GateOutcome::Regression if only_fails => {
                format!("{outcome}: {subject} failing requests that {reference} answers.")
            }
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
