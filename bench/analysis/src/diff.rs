//! Two stored runs. They share no rounds, so whatever else differed between them is in each ratio.

use ioduel_results::{
    Absence, Answer, CellView, Comparison, Field, Gate, Metric, Note, PointView, Problem, Results,
    Table, Verdict, format, normalised,
};
use serde_json::Value;

use crate::answer::tables::{Scope, split};
use crate::estimate::{self, ALPHA};
use crate::gate::{self, Decision};
use crate::{comparison, figure, notes, undisturbed};

/// Settings that leave the work of a point as it is, or that the point's key or its plan records.
/// Any other setting is part of the workload.
const NOT_WORK: &str = "models external root log-dir ready check server-cpus load-cpus upstream-cpus \
    threads engine rounds duration requests warmup timeout seed profile needs-cores baseline peak-of \
    metric show margin precision budget fail-over quick store-inputs turn group when connections path bytes work \
    sleep rate of-peak idle pipeline";

#[derive(Default)]
pub struct Options {
    /// By default, the metrics that each point is judged by.
    pub metric: Option<Metric>,
    /// The entry whose change stands for the machine's. By default, the baseline.
    pub control: Option<String>,
    /// This field and the next are percentages.
    pub margin: Option<f64>,
    pub fail_over: Option<f64>,
}

/// How a later run differs from an earlier one. The tables' points are the later run's.
pub struct Diff {
    pub answer: Answer,
    pub gate: Option<Gate>,
}

/// How one entry's figure at one point changed from the old run to the new.
struct Change<'a> {
    old: CellView<'a>,
    new: CellView<'a>,
    /// The new run's figure over the old run's.
    direct: Comparison,
    /// The same after dividing each round by the control's, which takes out the machine's speed.
    controlled: Option<Comparison>,
    /// Why a gate cannot rely on this change.
    obstacle: Option<Note>,
}

impl Change<'_> {
    fn preferred(&self) -> &Comparison {
        self.controlled.as_ref().unwrap_or(&self.direct)
    }
}

impl Options {
    /// Two runs offer different shares of their own peaks, so a gate takes only the closed-loop
    /// points if there are any.
    fn points<'a>(&self, results: &'a Results) -> Vec<PointView<'a>> {
        let mut points = results.points();
        let has_closed_loop = points.iter().any(|point| !point.workload.open_loop);
        points.retain(|point| match &self.metric {
            Some(metric) => point.workload.can_judge(metric),
            None => !(self.fail_over.is_some() && has_closed_loop && point.workload.open_loop),
        });
        points
    }

    fn metrics(&self, old: PointView<'_>, new: PointView<'_>) -> Vec<Metric> {
        // The old run may be from before a metric existed.
        let is_in_old = |metric: &Metric| {
            (old.record.cells.iter())
                .any(|cell| !figure::values(metric, old.workload, cell).is_empty())
        };
        match &self.metric {
            Some(metric) => vec![metric.clone()],
            None if new.workload.judged_metrics().iter().any(is_in_old) => {
                new.workload.judged_metrics()
            }
            None => old.workload.judged_metrics(),
        }
    }
}

pub fn between(old: &Results, new: &Results, options: &Options) -> Diff {
    let points = options.points(new);
    let shared: Vec<_> = (points.iter())
        .filter_map(|&after| Some((same_point(old, after)?, after)))
        .collect();
    let cells: usize = shared.iter().map(|(_, after)| after.measured().len()).sum();
    // A gate makes one claim about all cells, so they share its chance of error.
    let alpha = ALPHA / options.fail_over.map_or(1, |_| cells.max(1)) as f64;
    let (mut changes, mut found) = (Vec::new(), Vec::new());
    for &(before, after) in &shared {
        let changed = changed_settings((old, before), (new, after));
        for metric in options.metrics(before, after) {
            let own = after.measured().into_iter().filter_map(|entry| {
                change(
                    before.cell(entry.label())?,
                    entry,
                    &metric,
                    &changed,
                    alpha,
                    options,
                )
            });
            let own: Vec<_> = own.collect();
            found.extend(
                common_shift(&own)
                    .map(|ratio| Note::of_point(after.id, Problem::AllChanged(metric, ratio))),
            );
            changes.extend(own);
        }
    }
    found.extend(
        changes
            .iter()
            .filter_map(|change| change.preferred().withheld.clone()),
    );
    let gate = (options.fail_over)
        .filter(|_| !options.points(old).is_empty())
        .map(|percent| {
            let decisions = decisions(old, new, &changes, options, percent);
            gate::conclude(decisions, percent, "before", &mut found)
        });
    let preferred = changes
        .iter()
        .map(|change| Field::Difference(Box::new(change.preferred().clone())));
    let preferred: Vec<_> = preferred.collect();
    let summary = (!changes.is_empty()).then(|| {
        let comparisons = format::counted(changes.len() as u64, "comparison");
        format!(
            "The new run against the old, in {comparisons}: {}.",
            crate::answer::counts(preferred.iter())
        )
    });
    let answer = Answer {
        summary: summary.into_iter().collect(),
        tables: tables(&points, &changes, options),
        notes: notes::merge(found, &new.points()),
        ..Answer::default()
    };
    Diff { answer, gate }
}

/// Runs share no ids, so their points are matched by their keys.
fn same_point<'a>(results: &'a Results, point: PointView<'_>) -> Option<PointView<'a>> {
    let mut points = results.points().into_iter();
    points.find(|other| other.workload.key == point.workload.key)
}

fn change<'a>(
    old: CellView<'a>,
    new: CellView<'a>,
    metric: &Metric,
    changed_settings: &[String],
    alpha: f64,
    options: &Options,
) -> Option<Change<'a>> {
    let point = new.point;
    let margin = options
        .margin
        .map_or(point.workload.tie_margin(metric), |percent| percent / 100.0);
    let judge =
        |ratio, obstacle: &Option<Note>| match comparison::judge(metric, new, old, ratio, margin) {
            pair if obstacle.is_none() => pair,
            pair => Comparison {
                verdict: Verdict::Unclear,
                bound: false,
                withheld: obstacle.clone(),
                ..pair
            },
        };
    let measured = &undisturbed::comparable(metric, new, old);
    let values = |entry: CellView<'_>| figure::values(measured, entry.point.workload, entry.cell);
    let direct = estimate::unpaired_ratio(&values(new), &values(old), alpha)?;
    let control = options.control.as_ref().unwrap_or(&point.workload.baseline);
    let controls =
        (point.cell(control).zip(old.point.cell(control))).filter(|_| new.label() != control);
    let controlled = controls.and_then(|(new_control, old_control)| {
        let ratios = |entry: CellView<'_>, control: CellView<'_>| {
            figure::ratios(measured, entry.point.workload, entry.cell, control.cell)
        };
        let ratio =
            estimate::unpaired_ratio(&ratios(new, new_control), &ratios(old, old_control), alpha)?;
        Some((
            ratio,
            gate::disturbance(new_control).or_else(|| gate::disturbance(old_control)),
        ))
    });
    let other_work = (!changed_settings.is_empty()).then(|| {
        Note::of_point(
            point.id,
            Problem::WorkloadChanged(changed_settings.to_vec()),
        )
    });
    // A share of each run's peak is not one rate, and only the control can make up for that.
    let rates = old.point.record.offered_rate.zip(point.record.offered_rate);
    let other_rate = (rates.filter(|&(old, new)| (new as f64 / old as f64 - 1.0).abs() > 0.03))
        .map(|_| Note::of_point(point.id, Problem::RatesDiffer));
    let unlike = other_work.clone().or(other_rate);
    Some(Change {
        old,
        new,
        direct: judge(direct, &unlike),
        controlled: controlled
            .as_ref()
            .map(|(ratio, _)| judge(*ratio, &other_work)),
        obstacle: controlled.map_or(unlike, |(_, disturbed)| disturbed.or(other_work)),
    })
}

/// For each metric, the direct changes, and then those relative to the control.
fn tables(points: &[PointView<'_>], changes: &[Change<'_>], options: &Options) -> Vec<Table> {
    let mut tables = Vec::new();
    for metric in format::distinct(changes.iter().map(|change| &change.direct.metric)) {
        let find = |point: PointView<'_>, label: &str| {
            (changes.iter()).find(|change| {
                change.new.point.id == point.id
                    && change.new.label() == label
                    && change.direct.metric == *metric
            })
        };
        let mut points = points.to_vec();
        points.retain(|&point| {
            point
                .cells()
                .any(|entry| find(point, entry.label()).is_some())
        });
        for points in split(&points, |_, _| true) {
            let scope = Scope {
                points,
                metric,
                context: None,
            };
            let control = options
                .control
                .as_ref()
                .unwrap_or(&points[0].workload.baseline);
            for is_controlled in [false, true] {
                let rows = scope.labels().into_iter().map(|label| {
                    scope.row(label, Some(label), |point| {
                        let pair = find(point, label).and_then(|change| {
                            if is_controlled {
                                change.controlled.clone()
                            } else {
                                Some(change.direct.clone())
                            }
                        });
                        pair.map_or(Field::Missing(Absence::NotMeasured), |pair| {
                            Field::Difference(Box::new(pair))
                        })
                    })
                });
                let rows: Vec<_> = rows
                    .filter(|row| row.cells.iter().any(|field| field.difference().is_some()))
                    .collect();
                let relative = is_controlled.then(|| format!(", relative to {control}"));
                let title = format!(
                    "{}{}: new against old",
                    scope.subject(),
                    relative.unwrap_or_default()
                );
                tables.extend((!rows.is_empty()).then(|| scope.table(title, rows)));
            }
        }
    }
    tables
}

/// A gate passes only if every cell of the old run is shown to be no worse in the new one.
fn decisions(
    old: &Results,
    new: &Results,
    changes: &[Change<'_>],
    options: &Options,
    percent: f64,
) -> Vec<Decision> {
    let mut decisions = Vec::new();
    for was in options.points(old).into_iter().flat_map(PointView::cells) {
        let own = changes.iter().filter(|change| {
            change.old.point.id == was.point.id && change.old.label() == was.label()
        });
        let own: Vec<_> = own.collect();
        if let Some(obstacle) = own.iter().find_map(|change| change.obstacle.clone()) {
            decisions.push(Decision::cannot_tell(obstacle));
        } else if let Some(first) = own.first() {
            let pairs: Vec<_> = own.iter().map(|change| change.preferred()).collect();
            decisions.extend(gate::decide(first.new, was, &pairs, percent));
        } else if was.cell.unavailable.is_none() {
            let now = same_point(new, was.point).and_then(|point| point.cell(was.label()));
            let no_figure = |now: CellView<'_>| {
                Note::of_cell(now, Problem::NoFigure(now.point.workload.metric.clone()))
            };
            let missing = Note {
                entries: vec![was.label().to_owned()],
                ..Note::of_run(Problem::MissingFromNewRun(was.point.workload.title()))
            };
            let cause = now.map(|now| gate::why_untrusted(now).unwrap_or_else(|| no_figure(now)));
            decisions.push(Decision::cannot_tell(cause.unwrap_or(missing)));
        }
    }
    // An entry that breaks at a point that is not compared earns no pass either.
    let faults = new
        .cells()
        .filter(|entry| entry.is_faulty())
        .filter_map(gate::why_untrusted);
    let unfinished = (!new.measurements.finished).then(|| Note::of_run(Problem::Unfinished));
    decisions.extend(faults.chain(unfinished).map(Decision::cannot_tell));
    decisions
}

/// The mean ratio of new to old, if all the entries at one point changed significantly and alike.
fn common_shift(changes: &[Change<'_>]) -> Option<f64> {
    let is_significant = |pair: &Comparison| matches!(pair.verdict, Verdict::A | Verdict::B);
    let logarithms = changes.iter().map(|change| change.direct.ratio.value.ln());
    let mean = logarithms.clone().sum::<f64>() / changes.len() as f64;
    let are_alike = logarithms
        .clone()
        .all(|own| (own - mean).abs() <= mean.abs() / 3.0)
        && !changes
            .iter()
            .filter_map(|change| change.controlled.as_ref())
            .any(is_significant);
    (changes.len() > 1 && are_alike && changes.iter().any(|change| is_significant(&change.direct)))
        .then(|| mean.exp())
}

/// The settings in which the work at two points with the same key differs.
fn changed_settings(old: (&Results, PointView<'_>), new: (&Results, PointView<'_>)) -> Vec<String> {
    let [before, after] = [old, new].map(|(results, point)| {
        let scenario = &results.plan.scenario;
        let part = (0..scenario.parts.len())
            .find(|&index| scenario.part_name(index) == point.workload.part);
        let mut settings = scenario.settings.clone();
        settings.extend(
            part.into_iter()
                .flat_map(|index| scenario.parts[index].settings.clone()),
        );
        settings.extend(point.workload.key.clone());
        settings.retain(|key, value| {
            *value != Value::Bool(false) && NOT_WORK.split_whitespace().all(|known| known != key)
        });
        let recorded = [
            ("pipeline", point.workload.in_flight),
            ("idle", point.workload.idle),
            ("server-cpus", point.workload.server_cpus as u64),
        ];
        settings.extend(recorded.map(|(key, value)| (key.to_owned(), value.into())));
        settings
    });
    let mut changed = format::distinct(before.keys().chain(after.keys()).cloned());
    changed.retain(|key| before.get(key).map(normalised) != after.get(key).map(normalised));
    changed.sort_unstable();
    changed
}
