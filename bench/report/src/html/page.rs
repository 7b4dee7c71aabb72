//! The page's frame, and its first screen: the summary, and the answer's tables and charts.

use ioduel_results::{GateOutcome, Results};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::view::View;
use super::{blocks, sections};
use crate::{answer, describe, document};

/// The browser itself then refuses any request, whatever a results file holds.
const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

const SCRIPTS: [&str; 3] = [
    include_str!("page.js"),
    include_str!("flame.js"),
    include_str!("save.js"),
];

pub fn render(results: &Results) -> String {
    let view = View::new(results);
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
                    (first_screen(&view))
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

fn first_screen(view: &View<'_>) -> Markup {
    let (question, analysis) = (&view.results.plan.scenario.question, &view.results.analysis);
    html! {
        section #answer {
            div.opening {
                h1 { (question.as_deref().unwrap_or("How do these HTTP servers compare under the same load?")) }
                @if let Some(gate) = &analysis.gate { p #gate class=(gate_class(gate.outcome)) { (gate.line) } }
                (blocks::draw(answer::summary(&analysis.answer)))
            }
            div.tables { (blocks::draw(document::tables_and_notes(view.results))) }
            div.charts { @for table in &analysis.answer.tables { (super::answer::chart(view, table)) } }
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
