//! Chooses the sentences that there is room for, and puts them in order.

use ioduel_results::Results;

use super::finding::{Finding, Priority};
use super::{point, sweeps, tails, tls, troubles, trust};
use crate::measure::Measure;
use crate::{sweep, text};

/// In lines of a terminal.
const USUAL_ROOM: usize = 18;
/// An answer of this many sentences takes no more asides.
const ENOUGH: usize = 6;

pub struct Answer {
    /// The largest effect first. Each stands alone.
    pub sentences: Vec<String>,
    /// Lesser findings, which there was no room for.
    pub more: Vec<String>,
    /// The index of the first point that a sentence is about.
    pub lead: Option<usize>,
    pub trust: String,
    pub advice: Option<String>,
}

pub fn of(results: &Results) -> Answer {
    within(results, USUAL_ROOM)
}

/// With sentences that take `room` lines of a terminal, unless those that must be said take more.
pub fn within(results: &Results, room: usize) -> Answer {
    let mut findings = troubles::findings(results);
    findings.extend(tails::findings(results));
    findings.extend(tls::findings(results));
    for series in sweep::all(results) {
        let measure = Measure::of(results, &series);
        findings.extend(match series[..] {
            [workload] => point::findings(results, workload, &measure),
            _ => sweeps::findings(results, &series, &measure),
        });
    }
    findings.sort_by(|a, b| b.size.total_cmp(&a.size));
    open_with_a_headline(&mut findings);
    let chosen = choose(&findings, room);
    let said = || {
        findings
            .iter()
            .zip(&chosen)
            .filter(|(_, words)| words.is_some())
    };
    let lead = said().find_map(|(finding, _)| finding.about);
    let mut sentences: Vec<_> = chosen
        .iter()
        .flatten()
        .map(|words| words.to_string())
        .collect();
    if sentences.is_empty() {
        sentences.push("Nothing was measured.".to_owned());
    }
    let unsaid = findings
        .iter()
        .zip(&chosen)
        .filter(|(_, words)| words.is_none());
    Answer {
        sentences,
        more: unsaid.map(|(finding, _)| finding.text.clone()).collect(),
        lead: lead.and_then(|lead| {
            results
                .points
                .iter()
                .position(|workload| workload.point == lead.point)
        }),
        trust: trust::line(results),
        advice: trust::advice(results),
    }
}

/// After what went wrong comes who won, even where something that was not asked about differs more.
fn open_with_a_headline(findings: &mut [Finding<'_>]) {
    let first =
        |test: fn(Priority) -> bool| findings.iter().position(|finding| test(finding.priority));
    let opening = first(|priority| priority != Priority::Always);
    if let Some((opening, headline)) = opening.zip(first(|priority| priority == Priority::Headline))
    {
        findings[opening..=headline].rotate_right(1);
    }
}

/// The words for each finding, or `None` for one that is left out.
fn choose<'a>(findings: &'a [Finding<'_>], room: usize) -> Vec<Option<&'a str>> {
    let lines = |words: Option<&str>| words.map_or(0, |words| text::bullet(words).lines().count());
    let mut chosen = vec![None; findings.len()];
    let passes = [
        (Priority::Always, false),
        (Priority::Headline, true),
        (Priority::Reason, false),
        (Priority::Headline, false),
        (Priority::Aside, false),
    ];
    for (priority, tersely) in passes {
        for (index, finding) in findings
            .iter()
            .enumerate()
            .filter(|(_, finding)| finding.priority == priority)
        {
            let words = Some(
                finding
                    .terse
                    .as_ref()
                    .filter(|_| tersely)
                    .unwrap_or(&finding.text)
                    .as_str(),
            );
            let taken: usize = chosen.iter().copied().map(lines).sum();
            let fits = taken - lines(chosen[index]) + lines(words) <= room;
            let wanted = priority != Priority::Aside || chosen.iter().flatten().count() < ENOUGH;
            if priority == Priority::Always || fits && wanted {
                chosen[index] = words;
            }
        }
    }
    chosen
}
