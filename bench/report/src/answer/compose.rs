//! Chooses the findings that there is room for, and puts them in order.

use ioduel_results::{Family, Metric, Results, Workload};

use super::finding::{self, Finding};
use super::reasons::Reason;
use super::{troubles, trust};
use crate::format;
use crate::reading::Pair;

/// The most points that follow the first sentence.
const POINTS: usize = 5;
/// Troubles take no more of those than this, unless there is nothing else to say.
const TROUBLES: usize = 3;

pub struct Answer {
    /// The first answers the scenario's question. Then come what went wrong, and the other findings.
    pub sentences: Vec<String>,
    /// Lesser findings, which there was no room for.
    pub more: Vec<String>,
    /// What the first sentence is about; `None` if nothing was found.
    pub focus: Option<Focus>,
    pub trust: String,
    pub advice: Option<String>,
}

/// The figures that show a finding.
pub struct Focus {
    pub metric: Metric,
    /// Indices into the results' points.
    pub points: Vec<usize>,
    /// The labels of the pairs that it singles out; none if it is about every entry.
    pub pairs: Vec<[String; 2]>,
}

pub fn of(results: &Results) -> Answer {
    let questions = finding::all(results);
    // Each question's main finding has a place before any question's second.
    let ranked = questions
        .iter()
        .flat_map(|findings| findings.iter().enumerate());
    let mut findings: Vec<_> = ranked
        .map(|(rank, finding)| (rank, finding.to_string()))
        .collect();
    let main = questions.iter().flatten().next();

    let headline = (!findings.is_empty()).then(|| match unmirrored_external(results) {
        Some(label) => format!(
            "{} The models have none of {label}'s framework or handler, so a gap to it is not the \
            runtime's alone; --mirror {label} tells the two apart.",
            findings.remove(0).1
        ),
        None => findings.remove(0).1,
    });
    // Between an external and a model, no cost that was measured explains the gap.
    let is_like_for_like = |pair: &Pair<'_>| {
        (pair.a.family == Family::External) == (pair.b.family == Family::External)
    };
    let reason = main
        .and_then(Finding::lead)
        .filter(is_like_for_like)
        .and_then(|pair| Reason::of(results, &pair));
    findings.extend(reason.map(|reason| (usize::MAX, reason.to_string())));

    let mut troubles: Vec<_> = troubles::all(results)
        .iter()
        .map(ToString::to_string)
        .collect();
    let for_troubles = TROUBLES.max(POINTS.saturating_sub(findings.len()));
    let mut more = troubles.split_off(troubles.len().min(for_troubles));
    let mut by_rank: Vec<_> = (0..findings.len()).collect();
    by_rank.sort_by_key(|&index| findings[index].0);
    by_rank.truncate(POINTS - troubles.len());
    let mut sentences: Vec<_> = headline.into_iter().chain(troubles).collect();
    for (index, (_, words)) in findings.into_iter().enumerate() {
        if by_rank.contains(&index) {
            &mut sentences
        } else {
            &mut more
        }
        .push(words);
    }
    if sentences.is_empty() {
        sentences.push("Nothing was measured.".to_owned());
    }
    Answer {
        sentences: format::distinct(sentences),
        more,
        focus: main.map(|main| focus(results, main)),
        trust: trust::line(results),
        advice: trust::advice(results),
    }
}

/// The label of an external that is set against bare models, unless the scenario is about peers or
/// about pairs of its own.
fn unmirrored_external(results: &Results) -> Option<&str> {
    let is_mixed = |workload: &Workload| {
        workload.mirror.is_none()
            && results
                .measured(workload)
                .iter()
                .any(|cell| cell.family != Family::External)
    };
    let mut asks = results.scenario.asks.iter();
    let is_meant = asks.any(|ask| ask.change.is_some() || ask.peers.is_some());
    let mut cells = results.shown_cells().filter(|_| !is_meant);
    let (_, cell) = cells.find(|(workload, cell)| {
        cell.family == Family::External && !cell.rounds.is_empty() && is_mixed(workload)
    })?;
    Some(&cell.model)
}

fn focus(results: &Results, finding: &Finding<'_>) -> Focus {
    let scope = finding.scope();
    let is_in_scope =
        |index: &usize| (scope.points.iter()).any(|own| own.point == results.points[*index].point);
    Focus {
        metric: scope.metric.clone(),
        points: (0..results.points.len()).filter(is_in_scope).collect(),
        pairs: (finding.pairs().iter())
            .map(|pair| [pair.a.model.clone(), pair.b.model.clone()])
            .collect(),
    }
}
