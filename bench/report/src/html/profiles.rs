//! A cell's flame graph, in a frame of its own.

use ioduel_results::{Cell, Results, Unit};
use maud::{Markup, html};
use serde_json::json;

use super::entries::Entries;
use super::{blocks, chart};
use crate::{describe, flame, format, profile};

pub fn flame_graph(results: &Results, entries: &Entries<'_>, cell: &Cell) -> Markup {
    let title = describe::cell_title(results, cell);
    let micros = profile::micros(cell, 100.0);
    let graph = cell
        .profile
        .as_ref()
        .and_then(|profile| flame::flame_graph(profile, &title));
    html! {
        @if let Some(svg) = graph {
            details data-entry=(entries.index(&cell.model)) {
                summary { "Flame graph of " (cell.model) }
                figure.flame {
                    (chart::caption(&title, ""))
                    p { input type="search" placeholder="Search, such as tcp_|ip_" aria-label="Search the functions"; " " output {} }
                    // The graph brings a script of its own, which must not reach the page.
                    iframe sandbox="allow-scripts" title=(title) {}
                    p.note {
                        "Each box is a function, as wide as its time, above the one that called it. Click one to enlarge it."
                        @if let Some(micros) = micros { " The whole width is " (format::value(micros, Unit::Micros)) " per request." }
                    }
                    (blocks::data(&json!({
                        "svg": String::from_utf8_lossy(&svg),
                        "script": include_str!("flame.js"),
                        "micros": micros,
                    })))
                }
            }
        }
    }
}
