//! The top of the page: what was measured, who won, by how much and how surely.

use ioduel_results::stats::gate::Gate;
use ioduel_results::{Results, Workload};
use maud::{Markup, html};

use super::entries::Entries;
use super::{latency, ratios, sweeps};
use crate::{answer, describe, figures, gate};

pub fn draw(results: &Results, entries: &Entries<'_>, series: &[Vec<&Workload>]) -> Markup {
    let answer = answer::of(results);
    let lead = answer
        .focus
        .as_ref()
        .and_then(|focus| results.points.get(*focus.points.first()?));
    let is_lead = |point: &&Workload| lead.is_some_and(|lead| std::ptr::eq(*point, lead));
    let mut series = Vec::from_iter(series);
    series.sort_by_key(|points| !points.iter().any(is_lead));
    let charts = series
        .iter()
        .map(|points| headline(results, entries, points));
    let mut charts = charts.filter(|(chart, _)| !chart.0.is_empty());
    let mut sentences = answer.sentences.iter();
    let gate = gate::of(results);
    let grounds = gate.iter().flat_map(|outcome| &outcome.grounds);
    let question = results.scenario.question.as_deref();
    html! {
        section #answer {
            div.opening {
                h1 { (question.unwrap_or("HTTP servers, side by side")) }
                p.method { (describe::method(results)) }
                @if let Some(outcome) = &gate {
                    p #gate class=(gate_class(outcome.gate)) { (outcome.line) }
                }
                @if let Some(first) = sentences.next() { p.lead { (first) } }
            }
            @if let Some((chart, introduces_entries)) = charts.next() {
                div.first { (chart) @if !introduces_entries { (entries.list()) } }
            }
            div.rest {
                p.trust { (answer.trust) }
                ul { @for sentence in grounds.chain(sentences) { li { (sentence) } } }
                @if !answer.more.is_empty() {
                    details.printed { summary { "Smaller findings" } ul { @for sentence in &answer.more { li { (sentence) } } } }
                }
                @if let Some(advice) = &answer.advice { p.advice { (advice) } }
            }
            div.charts { @for (chart, _) in charts { (chart) } }
        }
    }
}

fn gate_class(gate: Gate) -> &'static str {
    match gate {
        Gate::Pass => "pass",
        Gate::CannotTell => "cannot-tell",
        Gate::Regression => "regression",
    }
}

/// The one chart for a point or a sweep, and whether it says what each entry is. With nothing to
/// compare, it shows the figures themselves.
fn headline(results: &Results, entries: &Entries<'_>, points: &[&Workload]) -> (Markup, bool) {
    let measure = points[0].judged_metric().clone();
    let compared = match points {
        [point] => ratios::ranking(results, entries, point, &measure),
        _ => sweeps::changes(results, entries, points, &measure),
    };
    match points {
        _ if !compared.0.is_empty() => (compared, points.len() == 1),
        [point] => (
            latency::percentiles(entries, point, &figures::ordered(results, point)),
            false,
        ),
        _ => (sweeps::figures(results, entries, points, &measure), false),
    }
}
