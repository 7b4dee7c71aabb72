//! The page's frame, and its first screen: the summary, any load curve, and the answer's tables.

use std::mem::take;

use ioduel_results::{GateOutcome, Results};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{blocks, sections};
use crate::chart::{Chart, Charts};
use crate::{answer, describe, document};

/// The browser itself then refuses any request, whatever a results file holds.
const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

const SCRIPTS: [&str; 2] = [include_str!("page.js"), include_str!("flame.js")];

pub fn render(results: &Results) -> String {
    let mut charts = Charts::of(results);
    let answer = first_screen(results, take(&mut charts.curves), take(&mut charts.answer));
    let sections = sections::all(results, charts);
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
                }
                main {
                    (answer)
                    @for section in sections {
                        details id=(section.title.to_lowercase()) {
                            summary { h2 { (section.title) } " " span.note { (section.summary) } }
                            (section.body)
                        }
                    }
                }
                footer.note {
                    p { "Measured with ioduel on " (results.plan.started.split('T').next().unwrap_or_default()) ". " (describe::machine(results)) }
                }
                @for script in SCRIPTS { script type="module" { (PreEscaped(script)) } }
            }
        }
    };
    page.into_string()
}

fn first_screen(results: &Results, curves: Vec<Chart>, charts: Vec<Chart>) -> Markup {
    let (question, analysis) = (&results.plan.scenario.question, &results.analysis);
    html! {
        section #answer {
            div.opening {
                h1 { (question.as_deref().unwrap_or("How do these HTTP servers compare under the same load?")) }
                @if let Some(gate) = &analysis.gate { p #gate class=(gate_class(gate.outcome)) { (gate.line) } }
                (blocks::draw(answer::summary(&analysis.answer)))
            }
            div.curves { (blocks::charts(curves)) }
            div.tables { (blocks::draw(document::tables_and_notes(results))) }
            div { (blocks::charts(charts)) }
        }
    }
}

fn gate_class(outcome: GateOutcome) -> &'static str {
    match outcome {
        GateOutcome::Pass => "pass",
        GateOutcome::CannotTell => "cannot-tell",
        GateOutcome::Regression => "regression",
    }
}
