//! Two stored runs. They share no rounds, so whatever else differed between the days is in the ratio.

use ioduel_sys::units::{Count, Size, Span};
use serde::Deserialize;
use serde_json::Value;

use super::gate::{self, Gate, GateDecision, InconclusiveReason};
use super::verdict;
use crate::{ALPHA, Cell, Comparison, Interval, Limit, Metric, Results, Verdict, Workload};

/// Settings that leave the work of a point as it is, or that the point itself records. Any other
/// setting is part of the workload.
const NOT_WORK: &[&str] = &[
    "models",
    "external",
    "root",
    "log-dir",
    "ready",
    "check",
    "server-cpus",
    "load-cpus",
    "upstream-cpus",
    "threads",
    "engine",
    "rounds",
    "duration",
    "requests",
    "warmup",
    "timeout",
    "seed",
    "profile",
    "needs-cores",
    "baseline",
    "peak-of",
    "metric",
    "show",
    "margin",
    "precision",
    "budget",
    "fail-over",
    "quick",
    "turn",
    "group",
    "when",
    "connections",
    "path",
    "bytes",
    "work",
    "sleep",
    "rate",
    "of-peak",
    "idle",
    "pipeline",
];

/// How one entry's figure at one point changed from the old run to the new.
pub struct Change<'a> {
    pub workload: &'a Workload,
    /// The new run's figure over the old run's.
    pub direct: Comparison,
    /// The same after dividing each round by the control's, which takes out the day's speed.
    pub controlled: Option<Comparison>,
    pair: (&'a Cell, &'a Cell),
    /// The control's cells, if they count.
    controls: Vec<&'a Cell>,
}

impl<'a> Change<'a> {
    pub fn preferred(&self) -> &Comparison {
        self.controlled.as_ref().unwrap_or(&self.direct)
    }

    pub fn decision(&self, percent: f64) -> GateDecision<'a> {
        let preferred = self.preferred();
        let decision = GateDecision::of(
            self.workload,
            &preferred.metric,
            self.pair,
            preferred.ratio,
            percent,
        );
        let contention = self
            .controls
            .iter()
            .find_map(|cell| cell.summary.contention);
        match contention
            .map(InconclusiveReason::Contended)
            .or(preferred.withheld.clone().map(InconclusiveReason::Stated))
        {
            Some(reason) if !matches!(decision.reason, Some(InconclusiveReason::Contended(_))) => {
                GateDecision {
                    gate: Gate::CannotTell,
                    reason: Some(reason),
                    ..decision
                }
            }
            _ => decision,
        }
    }
}

/// Which points of two runs are compared, and on what.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Every point, on the metric that it is judged by.
    Judged,
    /// The same, for a gate. Two runs offer different shares of their own peaks, so it takes only
    /// the closed-loop points if there are any.
    Gated,
    /// The points that this metric suits.
    Named(&'a Metric),
}

impl Scope<'_> {
    pub fn points(self, results: &Results) -> impl Iterator<Item = &Workload> {
        let has_closed_loop = results.shown_points().any(|workload| !workload.open_loop);
        results.shown_points().filter(move |workload| match self {
            Self::Judged => true,
            Self::Gated => !(has_closed_loop && workload.open_loop),
            Self::Named(metric) => metric.applies(workload),
        })
    }
}

/// The metric on which a cell of the new run is compared with the old run's.
fn shared_metric<'a>(
    (before, was): (&'a Workload, &Cell),
    (after, now): (&'a Workload, &Cell),
) -> &'a Metric {
    let (earlier, later) = (before.judged_metric(), after.judged_metric());
    // If either run could not judge the rate, it cannot be judged between them, unless the entry
    // has since begun to wait: that shows in no CPU time.
    let began_to_wait = now.summary.bottleneck == Some(Limit::Neither)
        && was.summary.bottleneck != Some(Limit::Neither);
    match after.metric {
        Metric::Rate if began_to_wait => &after.metric,
        Metric::Rate if *earlier == Metric::Cpu => earlier,
        // The old run may be from before the metric existed.
        _ if later.mean(before, was).is_none() => earlier,
        _ => later,
    }
}

/// The cells that both runs hold.
pub fn changes<'a>(
    old: &'a Results,
    new: &'a Results,
    scope: Scope<'_>,
    control: Option<&str>,
    margin: Option<f64>,
) -> Vec<Change<'a>> {
    let mut shared = Vec::new();
    for after in scope.points(new) {
        let Some(before) = old.points.iter().find(|before| before.point == after.point) else {
            continue;
        };
        let cells = new.measured(after).into_iter();
        shared.extend(
            cells.filter_map(|cell| Some((before, after, old.cell(before, &cell.model)?, cell))),
        );
    }
    let count = shared.len();
    let change = |(before, after, was, now): (&'a Workload, &'a Workload, &'a Cell, &'a Cell)| {
        let metric = match scope {
            Scope::Named(metric) => metric,
            Scope::Judged | Scope::Gated => shared_metric((before, was), (after, now)),
        };
        let alpha = ALPHA / count as f64;
        let margin = margin.map_or(metric.margin(after), |percent| percent / 100.0);
        let judge = |ratio, unlike: Option<String>| match (
            verdict::judge(after, metric, (now, was), ratio, margin),
            unlike,
        ) {
            (comparison, None) => comparison,
            (comparison, withheld) => Comparison {
                verdict: Verdict::Unclear,
                bound: false,
                withheld,
                ..comparison
            },
        };
        let direct = Interval::unpaired(
            &metric.values(after, now),
            &metric.values(before, was),
            alpha,
        )?;
        let control = control.unwrap_or(&after.baseline);
        let controls = new
            .cell(after, control)
            .zip(old.cell(before, control))
            .filter(|_| now.model != control);
        let controlled = controls.and_then(|(ours, theirs)| {
            Interval::unpaired(
                &verdict::ratios(after, metric, now, ours),
                &verdict::ratios(before, metric, was, theirs),
                alpha,
            )
        });
        let changed = changed_settings((old, before), (new, after));
        let other_work = (!changed.is_empty())
            .then(|| format!("the workload changed, in {}", changed.join(", ")));
        // A share of each day's peak is not one rate. Only the control can make up for that.
        let rates = before
            .offered_rate
            .zip(after.offered_rate)
            .map_or(1.0, |(old, new)| new as f64 / old as f64);
        let other_rate = ((rates - 1.0).abs() > 0.03)
            .then(|| "the runs offered different rates; give both the same --rate".to_owned());
        Some(Change {
            workload: after,
            direct: judge(direct, other_work.clone().or(other_rate)),
            controlled: controlled.map(|ratio| judge(ratio, other_work)),
            pair: (now, was),
            controls: controls
                .filter(|_| controlled.is_some())
                .map_or_else(Vec::new, |(ours, theirs)| vec![ours, theirs]),
        })
    };
    shared.into_iter().filter_map(change).collect()
}

/// The settings in which the work at two points differs, beyond those that name a point.
pub fn changed_settings(old: (&Results, &Workload), new: (&Results, &Workload)) -> Vec<String> {
    fn setting<'a>(
        (results, workload): (&'a Results, &'a Workload),
        key: &str,
    ) -> Option<&'a Value> {
        let mut parts = results.scenario.parts.iter().enumerate();
        // A point that finds the peak for a part has that part's workload.
        let name = workload.part.strip_suffix("peak").map(str::trim);
        let own = |(index, part): &(usize, &crate::Part)| {
            [Some(workload.part.as_str()), name]
                .into_iter()
                .flatten()
                .any(|name| name == part.name || name == format!("part {}", index + 1))
        };
        let part = parts.find(own).and_then(|(_, part)| part.settings.get(key));
        workload
            .point
            .get(key)
            .or(part)
            .or(results.scenario.settings.get(key))
            .filter(|&value| value != false)
    }
    let scenarios = [old.0, new.0].map(|results| &results.scenario);
    let layers = scenarios.iter().flat_map(|scenario| {
        scenario
            .parts
            .iter()
            .map(|part| &part.settings)
            .chain([&scenario.settings])
    });
    let keys = layers
        .flat_map(|layer| layer.keys())
        .map(String::as_str)
        .filter(|key| !NOT_WORK.contains(key));
    let mut changed: Vec<_> = keys
        .filter(|key| setting(old, key).map(plain) != setting(new, key).map(plain))
        .collect();
    let (was, now) = (old.1, new.1);
    let same_count = was.point.get("connections") == now.point.get("connections");
    let recorded = [
        ("pipeline", same_count && was.in_flight != now.in_flight),
        ("idle", was.idle != now.idle),
        ("server-cpus", was.server_cpus != now.server_cpus),
    ];
    changed.extend(
        recorded
            .into_iter()
            .filter(|(_, differs)| *differs)
            .map(|(key, _)| key),
    );
    changed.sort_unstable();
    changed.dedup();
    changed.into_iter().map(str::to_owned).collect()
}

/// One spelling for what a flag and a file may write differently, such as `8k` and `8000`.
pub fn plain(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Object(fields) => Value::Object(
            fields
                .iter()
                .map(|(key, value)| (key.clone(), plain(value)))
                .collect(),
        ),
        _ => Count::deserialize(value)
            .map(|count| count.0.into())
            .or_else(|_| Size::deserialize(value).map(|size| size.0.into()))
            .or_else(|_| Span::deserialize(value).map(|span| span.to_string().into()))
            .unwrap_or_else(|_| value.clone()),
    }
}

/// If all the entries at one point moved alike: the way they went, and new over old on average.
/// That is the machine's doing, or that of code which they all share.
pub fn shared_shift(point: &[Change<'_>]) -> Option<(Verdict, f64)> {
    let is_shown = |comparison: &Comparison| matches!(comparison.verdict, Verdict::A | Verdict::B);
    let shown = point
        .iter()
        .map(|change| &change.direct)
        .find(|direct| is_shown(direct))?;
    let logs = || point.iter().map(|change| change.direct.ratio.value.ln());
    let mean = logs().sum::<f64>() / point.len() as f64;
    let alike = logs().all(|log| (log - mean).abs() <= mean.abs() / 3.0);
    let apart = point
        .iter()
        .filter_map(|change| change.controlled.as_ref())
        .any(is_shown);
    (point.len() > 1 && alike && !apart).then(|| (shown.verdict, mean.exp()))
}

/// Passes only if every cell of the old run within `scope` is shown to be no worse in the new.
pub fn gate<'a>(
    old: &'a Results,
    new: &'a Results,
    changes: &[Change<'a>],
    scope: Scope<'_>,
    percent: f64,
) -> (Gate, Vec<GateDecision<'a>>) {
    let mut decisions = Vec::new();
    for point in changes.chunk_by(|a, b| a.workload.point == b.workload.point) {
        let slowed = matches!(shared_shift(point), Some((Verdict::B, _)))
            && point.iter().any(|change| change.controlled.is_some());
        let cause = "every server slowed alike, so most likely the machine or its kernel did";
        for decision in point.iter().map(|change| change.decision(percent)) {
            let shared = (slowed && decision.gate == Gate::Regression)
                .then(|| InconclusiveReason::Stated(cause.to_owned()));
            decisions.push(GateDecision {
                reason: shared.or(decision.reason),
                ..decision
            });
        }
    }
    for before in scope.points(old) {
        let compared = |cell: &Cell| {
            changes.iter().any(|change| {
                change.workload.point == before.point && change.direct.a == cell.model
            })
        };
        let after = new.points.iter().find(|after| after.point == before.point);
        decisions.extend(
            old.cells_of(before)
                .filter(|cell| !compared(cell))
                .map(|cell| {
                    let why = match after.and_then(|after| new.cell(after, &cell.model)) {
                        Some(now) if now.failure.is_some() => "it failed in the new run".to_owned(),
                        Some(now) if !now.rounds.is_empty() => {
                            "one of the runs has no figure to compare".to_owned()
                        }
                        _ => "missing from the new run".to_owned(),
                    };
                    GateDecision::unknown(Some(&cell.model), Some(before), why)
                }),
        );
    }
    // An entry that breaks at a point which is not compared earns no pass either.
    let is_compared =
        |workload: &Workload| scope.points(new).any(|other| other.point == workload.point);
    for (workload, cell) in new
        .shown_cells()
        .filter(|(workload, _)| !is_compared(workload))
    {
        let why = cell
            .summary
            .faults
            .first()
            .map(|fault| format!("it had {fault}"));
        decisions
            .extend(why.map(|why| GateDecision::unknown(Some(&cell.model), Some(workload), why)));
    }
    decisions.extend(
        (!new.finished).then(|| GateDecision::unknown(None, None, "the new run did not finish")),
    );
    gate::worst(decisions)
}
