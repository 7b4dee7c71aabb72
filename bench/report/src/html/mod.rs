//! One page that opens offline: the blocks of the other formats, and charts between them.

mod bars;
mod blocks;
mod chart;
mod curves;
mod palette;
mod ratios;
mod sections;

use ioduel_results::Results;
use maud::{DOCTYPE, PreEscaped, html};

use palette::Palette;

/// The browser itself then refuses any request, whatever a results file holds.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
    img-src data: blob:; frame-src blob:";

pub fn render(results: &Results) -> String {
    let palette = Palette::of(results);
    let sections = sections::all(results, &palette);
    let has_charts = results.cells.iter().any(|cell| !cell.rounds.is_empty());
    // The crate offers plotly.js only together with MathJax, which comes second.
    let libraries = plotly::Plot::offline_js_sources();
    let plotly = libraries.split_inclusive("</script>").next();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (crate::describe::title(results)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { (crate::describe::title(results)) }
                    @if let Some(question) = &results.scenario.question { p.question { (question) } }
                    p #machine-line .note { (crate::describe::machine(results)) }
                    nav {
                        @for section in &sections { a href={ "#" (section.id) } { (section.title) } " " }
                    }
                }
                main {
                    @for section in &sections {
                        section id=(section.id) { h2 { (section.title) } (section.body) }
                    }
                }
                @if has_charts {
                    (palette.switches())
                    (PreEscaped(plotly.unwrap_or_default()))
                    script { (PreEscaped(include_str!("page.js"))) }
                }
            }
        }
    };
    page.into_string()
}
