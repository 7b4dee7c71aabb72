//! The frame of the page: its head, its menus and its scripts.

use ioduel_results::Results;
use maud::{DOCTYPE, PreEscaped, html};

use super::entries::Entries;
use super::{axis, blocks, overview, sections};
use crate::{describe, sweep};

/// The browser itself then refuses any request, whatever a results file holds.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
    img-src data: blob:; frame-src blob:";

pub fn render(results: &Results) -> String {
    let entries = Entries::of(results);
    let series = sweep::all(results);
    let sections = sections::all(results, &entries, &series);
    let has_charts = results.cells.iter().any(|cell| !cell.rounds.is_empty());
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
                    b { "ioduel" }
                    time { (results.started.split('T').next().unwrap_or_default()) }
                    @if has_charts { (entries.switches()) }
                }
                main {
                    (overview::draw(results, &entries, &series))
                    nav {
                        @for section in &sections { a href={ "#" (section.id) } { (section.title) } }
                    }
                    @for section in sections {
                        section id=(section.id) { h2 { (section.title) } (section.body) }
                    }
                }
                script { (PreEscaped(include_str!("layout.js"))) }
                @if has_charts {
                    div #tip hidden {}
                    div #looks hidden { (blocks::data(&entries)) }
                    div #ticks hidden { (blocks::data(&axis::ticks())) }
                }
            }
        }
    };
    let mut page = page.into_string();
    if has_charts {
        add_chart_scripts(&mut page);
    }
    page
}

/// They take megabytes, so they come last, into just the room that they need.
fn add_chart_scripts(page: &mut String) {
    // The crate offers plotly.js only together with MathJax, which comes second.
    let libraries = plotly::Plot::offline_js_sources();
    let plotly = libraries.split_inclusive("</script>").next();
    let ours = html! {
        script { (PreEscaped(include_str!("plot.js"))) }
        script { (PreEscaped(include_str!("figures.js"))) }
    };
    for script in [plotly.unwrap_or_default(), &ours.0] {
        page.reserve_exact(script.len());
        page.insert_str(page.len() - "</body></html>".len(), script);
    }
}
