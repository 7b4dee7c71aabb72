//! The templates of the summary. Each names every column of its table, so none can pick the
//! favourable point, and none claims a boundary between points or a cause.

use ioduel_results::{Absence, Comparison, Field, PointView, Row, Table, Verdict, format, naming};

use super::ranking::Lead;
use super::tables::Scope;

/// A row with more different findings than this is summed up by counts.
const MOST_FINDINGS: usize = 6;

/// `Effect of io_uring on CPU per request (uring against epoll): 8% lower at full load; …`
pub fn effect(scope: Scope<'_>, name: &str, row: &Row) -> Option<String> {
    let (subject, a, b) = (scope.subject(), &row.a, row.b.as_ref()?);
    let findings = row_findings(scope, row)?;
    Some(format!(
        "Effect of {name} on {subject} ({a} against {b}): {findings}."
    ))
}

/// `CPU per request of monoio, compared with tokio: 23% lower at full load.`
pub fn pair(scope: Scope<'_>, row: &Row) -> Option<String> {
    let (subject, a, b) = (
        format::capitalised(&scope.subject()),
        &row.a,
        row.b.as_ref()?,
    );
    let findings = row_findings(scope, row)?;
    Some(format!("{subject}, {a} against {b}: {findings}."))
}

/// `Lowest CPU per request of any runtime: tokio at partial load; monoio at full load.`
pub fn best(scope: Scope<'_>, noun: Option<&str>, leads: &[Lead<'_>]) -> Option<String> {
    let extreme = if scope.metric.higher_is_better() {
        "Highest"
    } else {
        "Lowest"
    };
    let among = noun
        .map(|noun| format!(" of any {noun}"))
        .unwrap_or_default();
    let words = leads.iter().map(|lead| match lead {
        Lead::Alone(label) => (*label).to_owned(),
        Lead::Tie(labels) => format!("a tie between {}", format::list(labels)),
        Lead::ManyTie(count) => format!("a tie between {count} entries"),
        Lead::Unresolved => "unresolved".to_owned(),
    });
    let findings = by_column(scope, words);
    Some(format!(
        "{extreme} {}{among}: {}.",
        scope.subject(),
        findings.join("; ")
    ))
}

/// `Memory per connection: 2.1KiB to 4.0KiB on an event loop; 21KiB with a thread each.`
pub fn range(scope: Scope<'_>, table: &Table) -> Option<String> {
    let range = |columns: std::ops::Range<usize>| {
        let fields = table
            .rows
            .iter()
            .flat_map(|row| &row.cells[columns.clone()]);
        let values = fields.filter_map(|field| match field {
            Field::Value(figure) => Some(figure.value),
            _ => None,
        });
        let ends = [values.clone().reduce(f64::min)?, values.reduce(f64::max)?];
        Some(format::distinct(ends.map(|end| format::value(end, scope.metric.unit()))).join(" to "))
    };
    let (all, columns) = (range(0..scope.points.len())?, 0..scope.points.len());
    let words = columns
        .map(|column| range(column..column + 1).unwrap_or_else(|| "not measured".to_owned()));
    let findings = match by_column(scope, words) {
        findings if findings.len() > MOST_FINDINGS => {
            format!("{all} over {} points", scope.points.len())
        }
        findings => findings.join("; "),
    };
    Some(format!(
        "{}: {findings}.",
        format::capitalised(&scope.subject())
    ))
}

/// `better in 3, a tie in 1 and unresolved in 2`
pub fn counts<'a>(fields: impl Iterator<Item = &'a Field>) -> String {
    let verdicts: Vec<_> = fields
        .map(|field| Some(field.difference()?.verdict))
        .collect();
    let names = [
        (Some(Verdict::A), "better"),
        (Some(Verdict::B), "worse"),
        (Some(Verdict::Tie), "a tie"),
        (Some(Verdict::Unclear), "unresolved"),
        (None, "not compared"),
    ];
    let counts = names.into_iter().filter_map(|(verdict, name)| {
        let count = verdicts.iter().filter(|&&own| own == verdict).count();
        (count > 0).then(|| format!("{name} in {count}"))
    });
    format::list(&counts.collect::<Vec<_>>())
}

fn difference(pair: &Comparison) -> String {
    match pair.verdict {
        Verdict::A | Verdict::B if pair.bound => format!(
            "{} (a lower bound on the difference)",
            format::difference_in_words(pair.ratio)
        ),
        Verdict::A | Verdict::B => format::difference_in_words(pair.ratio),
        Verdict::Tie => "a tie".to_owned(),
        Verdict::Unclear => "unresolved".to_owned(),
    }
}

/// What a row says at every column. `None` if the row has nothing to say at any.
fn row_findings(scope: Scope<'_>, row: &Row) -> Option<String> {
    let state = |point, label: &str| match scope.entry(point, label).err()? {
        Absence::Overloaded => Some(format!("{label} overloaded")),
        Absence::Failed => Some(format!("{label} failed")),
        Absence::Unavailable => Some(format!("{label} unavailable")),
        Absence::NotMeasured => None,
    };
    let words = scope.points.iter().zip(&row.cells).map(|(&point, field)| {
        let states: Vec<_> = row
            .b
            .iter()
            .chain([&row.a])
            .filter_map(|label| state(point, label))
            .collect();
        let states = (!states.is_empty()).then(|| format::list(&states));
        field.difference().map(difference).or(states)
    });
    let words: Vec<_> = words.collect();
    words.iter().flatten().next()?;
    let words = words
        .into_iter()
        .map(|words| words.unwrap_or_else(|| "not compared".to_owned()));
    Some(match by_column(scope, words) {
        findings if findings.len() > MOST_FINDINGS => format!(
            "of {} points, {}",
            row.cells.len(),
            counts(row.cells.iter())
        ),
        findings => findings.join("; "),
    })
}

/// Each different one of the columns' `words`, followed by the columns at which it holds.
pub fn by_column(scope: Scope<'_>, words: impl Iterator<Item = String>) -> Vec<String> {
    let words: Vec<_> = words.collect();
    if let ([shared], 3..) = (&format::distinct(&words)[..], words.len()) {
        return vec![format!("{shared} at all {} points", words.len())];
    }
    let finding = |shared: &String| {
        let columns = scope
            .points
            .iter()
            .zip(&words)
            .filter(|(_, own)| *own == shared);
        let columns: Vec<PointView<'_>> = columns.map(|(&point, _)| point).collect();
        format!("{shared} {}", naming::columns(&columns))
    };
    format::distinct(&words).into_iter().map(finding).collect()
}
