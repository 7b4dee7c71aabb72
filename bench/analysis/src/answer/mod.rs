//! The answer. Each question of a scenario becomes a table, and the first two tables are summed up
//! in a sentence each.

mod mirror;
mod ranking;
mod sentences;
pub mod tables;

use ioduel_results::{
    Answer, Metric, Plan, PointId, PointView, Question, Table, Workload, format, naming,
};

pub use sentences::counts;
use tables::Scope;

const SUMMARY_SENTENCES: usize = 2;

/// A table, with the sentences that can sum it up. Each sentence is about the whole of one row, or
/// about all rows.
struct Finding {
    table: Table,
    /// One for each thing that the question asks.
    sentences: Vec<String>,
    /// Those for the further rows, which are used if the summary has room.
    spare_sentences: Vec<String>,
}

pub fn of(plan: &Plan, points: &[PointView<'_>]) -> Answer {
    let questions = plan.scenario.questions.iter();
    let mut findings: Vec<_> = questions
        .flat_map(|question| ask(question, points))
        .collect();
    // The tables must hold every pair that a gate judges.
    if findings.is_empty() || plan.scenario.fail_over().is_some() {
        for finding in by_default(points) {
            let is_same = |other: &Finding| {
                let mut columns = finding.table.columns.iter();
                other.table.title == finding.table.title
                    && columns.all(|column| other.table.columns.contains(column))
            };
            if !findings.iter().any(is_same) {
                findings.push(finding);
            }
        }
    }
    let main = findings.iter().flat_map(|finding| &finding.sentences);
    let spare = findings.iter().flat_map(|finding| &finding.spare_sentences);
    Answer {
        summary: main.chain(spare).take(SUMMARY_SENTENCES).cloned().collect(),
        tables: findings.into_iter().map(|finding| finding.table).collect(),
        notes: Vec::new(),
        sweeps: sweeps(points),
        curves: curves(points),
    }
}

/// The answers to one of the scenario's questions. There are none if flags have replaced the
/// entries that it names.
fn ask(question: &Question, points: &[PointView<'_>]) -> Vec<Finding> {
    let mut points = points.to_vec();
    points.retain(|point| question.covers(&point.workload.part));
    if question.peers == Some(true) {
        return ranking::peers(&points);
    }
    // Flags may have changed the load to a kind under which the metric cannot be judged.
    let suits = |point: &PointView<'_>, metric: &Metric| {
        question.wants_figures() || point.workload.can_judge(metric)
    };
    let named =
        (question.metric.as_ref()).filter(|metric| points.iter().any(|point| suits(point, metric)));
    let Some(metric) = named.or(points.first().map(|first| &first.workload.metric)) else {
        return Vec::new();
    };
    points.retain(|point| suits(point, metric));
    let needs_baseline = !question.wants_figures() && question.change.is_none();
    let groups = tables::split(&points, |a, b| !needs_baseline || a.baseline == b.baseline);
    let answer = |points| {
        let context = question.context.as_deref();
        let scope = Scope {
            points,
            metric,
            context,
        };
        if question.change.is_some() {
            effect(scope, question)
        } else if question.wants_figures() {
            Some(figures(scope))
        } else {
            Some(ranking::with_baseline(scope, question))
        }
    };
    groups.into_iter().filter_map(answer).collect()
}

/// For a run with no questions: each entry against the baseline, on each judged metric.
fn by_default(points: &[PointView<'_>]) -> Vec<Finding> {
    let groups = tables::split(points, |a, b| {
        a.baseline == b.baseline && a.judged_metrics() == b.judged_metrics()
    });
    let mut findings = Vec::new();
    for points in groups {
        let workload = points[0].workload;
        for metric in &workload.judged_metrics() {
            let scope = Scope {
                points,
                metric,
                context: None,
            };
            if let Some(roles) = workload.mirror.as_ref().filter(|_| !workload.gated) {
                let metric = &Metric::Cpu;
                findings.push(mirror::finding(Scope { metric, ..scope }, roles));
            } else {
                findings.push(ranking::with_baseline(scope, &Question::default()));
            }
        }
    }
    findings
}

/// Each pair of a change, under the absolute figures of the entry without that change.
fn effect(scope: Scope<'_>, question: &Question) -> Option<Finding> {
    let labels = scope.labels();
    let mut pairs = Vec::new();
    for change in question.changes() {
        let present = change
            .pairs
            .iter()
            .filter(|pair| pair.iter().all(|label| labels.contains(&label.as_str())));
        pairs.extend(
            present
                .enumerate()
                .map(|(index, [a, b])| (index, &change.name, a, b)),
        );
    }
    let names = format::distinct(pairs.iter().map(|&(_, name, ..)| name));
    let mut rows = Vec::new();
    for reference in format::distinct(pairs.iter().map(|&(.., b)| b)) {
        rows.push(scope.value_row(reference));
        let own = pairs.iter().filter(|&&(.., b)| b == reference);
        rows.extend(own.map(|&(_, _, a, b)| scope.named_pair_row(a, b)));
    }
    let (mut sentences, mut spare_sentences) = (Vec::new(), Vec::new());
    for &(index, name, a, b) in &pairs {
        let list = if index == 0 {
            &mut sentences
        } else {
            &mut spare_sentences
        };
        list.extend(sentences::effect(scope, name, &scope.difference_row(a, b)));
    }
    let title = format!("Effect of {} on {}", format::list(&names), scope.subject());
    (!rows.is_empty()).then(|| Finding {
        table: scope.table(title, rows),
        sentences,
        spare_sentences,
    })
}

fn figures(scope: Scope<'_>) -> Finding {
    let table = scope.table_of_values();
    Finding {
        sentences: sentences::range(scope, &table).into_iter().collect(),
        spare_sentences: Vec::new(),
        table,
    }
}

/// The points of each sweep of the offered rate, with its point at full load if it has one.
fn curves(points: &[PointView<'_>]) -> Vec<Vec<PointId>> {
    let is_curve = |workload: &Workload| workload.sweeps_load() && workload.mirror.is_none();
    let tables = tables::split(points, |_, _| true).into_iter();
    (tables.filter(|points| points.len() > 1 && is_curve(points[0].workload)))
        .map(|points| points.iter().map(|point| point.id).collect())
        .collect()
}

/// The absolute figures along each sweep, of the metrics that it judges and shows.
fn sweeps(points: &[PointView<'_>]) -> Vec<Table> {
    let mut tables = Vec::new();
    for points in naming::sweeps(points).filter(|points| points.len() > 1) {
        let workload = points[0].workload;
        let metrics = workload
            .judged_metrics()
            .into_iter()
            .chain(workload.show.clone());
        for metric in &format::distinct(metrics) {
            tables.push(
                Scope {
                    points,
                    metric,
                    context: None,
                }
                .table_of_values(),
            );
        }
    }
    tables
}
