//! The page's frame, and its first screen: the answer, its trust, and one chart that shows it.

use ioduel_results::stats::gate::Gate;
use ioduel_results::{Metric, Results, Workload};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::scale::Kind;
use super::view::{POINT_COLOURS, View};
use super::{bars, blocks, gaps, sections, sweeps};
use crate::answer::{self, Answer};
use crate::block::Block;
use crate::{describe, gate};

/// The browser itself then refuses any request, whatever a results file holds.
const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

const SCRIPTS: [&str; 3] = [
    include_str!("page.js"),
    include_str!("flame.js"),
    include_str!("save.js"),
];

/// What the first chart shows.
struct Subject<'a> {
    metric: &'a Metric,
    points: Vec<&'a Workload>,
    /// If there are none, it shows every entry against the baseline.
    pairs: &'a [[String; 2]],
}

impl<'a> Subject<'a> {
    /// What the answer's first sentence is about, or else the first part of the run.
    fn of(results: &'a Results, answer: &'a Answer) -> Option<Self> {
        if let Some(focus) = answer
            .focus
            .as_ref()
            .filter(|focus| !focus.points.is_empty())
        {
            let mut points =
                Vec::from_iter(focus.points.iter().map(|&index| &results.points[index]));
            // A finding about part of a sweep is shown with the rest of that sweep.
            if points
                .iter()
                .all(|point| point.shares_series_with(points[0]))
            {
                let first = points[0];
                points = Vec::from_iter(
                    results
                        .shown_points()
                        .filter(|point| point.shares_series_with(first)),
                );
            }
            return Some(Self {
                metric: &focus.metric,
                points,
                pairs: &focus.pairs,
            });
        }
        let points = crate::sweep::all(results).into_iter().next()?;
        Some(Self {
            metric: points[0].judged_metric(),
            points,
            pairs: &[],
        })
    }

    /// The pairs that the answer singles out, if any, and then every entry with its description.
    fn draw(&self, view: &View<'_>) -> Markup {
        let Self {
            metric,
            points,
            pairs,
        } = self;
        let kind = gaps::kind(points[0], metric);
        if points.len() > 1
            && points
                .iter()
                .all(|point| point.shares_series_with(points[0]))
        {
            let sweep = std::slice::from_ref(points);
            let gaps = sweeps::gaps(view, sweep, metric);
            return html! {
                @if gaps.0.is_empty() { (sweeps::figures(view, sweep, metric)) } @else { (gaps) }
                ul.entries { @for entry in &view.entries {
                    li { b { (entry.label) } " " span.note { (entry.description) } }
                } }
            };
        }
        let points = &points[..points.len().min(POINT_COLOURS.len())];
        let (mut kind, mut all) = (kind, gaps::to_baseline(view, points, metric));
        if all.extent().is_empty() {
            (kind, all) = (
                Kind::Linear(metric.unit()),
                gaps::figures(view, points, metric),
            );
        }
        for row in &mut all.rows {
            let entry = view.entries.iter().find(|entry| entry.label == row.label);
            row.description
                .extend(entry.map(|entry| entry.description.as_str()));
        }
        // With two entries, their pair is all that there is to show.
        let pairs = if view.results.measured(points[0]).len() > 2 {
            *pairs
        } else {
            &[]
        };
        bars::draw(kind, [gaps::within_pairs(view, points, metric, pairs), all])
    }
}

pub fn render(results: &Results) -> String {
    let answer = answer::of(results);
    let subject = Subject::of(results, &answer);
    let view = View::new(
        results,
        subject
            .as_ref()
            .map(|subject| (subject.points[0], subject.metric)),
    );
    let sections = sections::all(&view);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (describe::title(results)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    nav {
                        a href="#answer" { "ioduel" }
                        @for section in &sections { a href={ "#" (section.title.to_lowercase()) } { (section.title) } }
                    }
                    button.scripted popovertarget="entries" { output { "Entries" } }
                }
                div #entries popover {
                    p.note { "Choose an entry to hide it in every chart, or to show it again." }
                    @for entry in &view.entries { (entry.switch(true)) }
                }
                main {
                    (first_screen(&view, &answer, subject.as_ref()))
                    @for section in sections {
                        details id=(section.title.to_lowercase()) {
                            summary { h2 { (section.title) } " " span.note { (section.summary) } }
                            (section.body)
                        }
                    }
                }
                footer.note {
                    p { "Measured with ioduel on " (results.started.split('T').next().unwrap_or_default()) ". " (describe::machine(results)) }
                }
                @for script in SCRIPTS { script type="module" { (PreEscaped(script)) } }
            }
        }
    };
    page.into_string()
}

fn first_screen(view: &View<'_>, answer: &Answer, subject: Option<&Subject<'_>>) -> Markup {
    let gate = gate::of(view.results);
    let grounds = gate.iter().flat_map(|outcome| &outcome.grounds);
    let points = grounds.chain(answer.sentences.iter().skip(1));
    let question = view.results.scenario.question.as_deref();
    html! {
        section #answer {
            div.opening {
                h1 { (question.unwrap_or("Which of these HTTP servers does best under the same load?")) }
                @if let Some(outcome) = &gate { p #gate class=(gate_class(outcome.gate)) { (outcome.line) } }
                @if let Some(first) = answer.sentences.first() { p.lead { (first) } }
                p.trust { (answer.trust) }
            }
            div.charts { @if let Some(subject) = subject { (subject.draw(view)) } }
            div.points {
                (blocks::draw([Block::List(points.cloned().collect())]))
                @if let Some(advice) = &answer.advice { p.note { (advice) } }
                @if !answer.more.is_empty() {
                    details { summary.note { "Smaller findings" } (blocks::draw([Block::List(answer.more.clone())])) }
                }
            }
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
