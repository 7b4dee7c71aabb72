//! The hosts of the run.

use ioduel_results::{Facts, Results};
use maud::{Markup, html};

use crate::describe;
use crate::format::MISSING;

pub fn draw(results: &Results) -> Markup {
    html! {
        p #machine-line { (describe::machine(results)) }
        @if let Some(prices) = describe::prices(results) { p { (prices) } }
        (facts("The servers' host", &results.environment.facts))
        @for host in &results.environment.load_hosts { (facts("A load generator's host", host)) }
    }
}

fn facts(host: &str, facts: &Facts) -> Markup {
    html! {
        details.printed {
            summary { (host) }
            table.facts {
                @for (name, value) in facts {
                    tr { th { (name) } td { (value.as_deref().unwrap_or(MISSING)) } }
                }
            }
        }
    }
}
