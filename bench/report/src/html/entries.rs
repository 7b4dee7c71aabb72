//! The entries of a run, each with the look that it has in every chart.

use ioduel_results::{Family, Results, format};
use maud::{Markup, html};

use crate::describe;

/// Entries of one family have like colours, so their lines differ in these too.
const DASHES: [&str; 5] = ["none", "7 3", "2 3", "9 3 2 3", "13 4"];

/// Around Okabe and Ito's hues, which colour-blind readers tell apart, for light and dark pages.
fn colours(family: Family) -> &'static [&'static str] {
    match family {
        Family::Readiness => &["#1f77c9", "#56b4e9", "#7b6ee6", "#1b9aaa"],
        Family::Completion => &["#d55e00", "#e6a800", "#a8703a", "#e5484d", "#f5925e"],
        Family::Hybrid => &["#009e73", "#62c46f"],
        Family::Blocking => &["#cc79a7", "#a8508a"],
        Family::External => &["#76808c", "#a5adb8", "#8f9a3c"],
    }
}

pub struct Entry<'a> {
    /// The number by which the page's script hides and shows it.
    pub index: usize,
    pub label: &'a str,
    pub description: String,
    pub colour: &'static str,
    /// Its line's pattern, as SVG's `stroke-dasharray`.
    pub dashes: &'static str,
}

/// In the order of the plan.
pub fn of(results: &Results) -> Vec<Entry<'_>> {
    let mut families = Vec::new();
    let labels = format::distinct(results.cells().map(|entry| entry.label())).into_iter();
    let cells = labels.filter_map(|label| results.cells().find(|entry| entry.label() == label));
    let entries = cells
        .map(|entry| entry.cell)
        .enumerate()
        .map(|(index, cell)| {
            let rank = families
                .iter()
                .filter(|&&other| other == cell.family)
                .count();
            families.push(cell.family);
            Entry {
                index,
                label: &cell.label,
                description: describe::entry(results, cell),
                colour: colours(cell.family)[rank % colours(cell.family).len()],
                dashes: DASHES[rank % DASHES.len()],
            }
        });
    entries.collect()
}

impl Entry<'_> {
    /// A button that hides the entry in every chart, or shows it again.
    pub fn switch(&self, described: bool) -> Markup {
        html! {
            button.switch value=(self.index) aria-pressed="true" {
                svg color=(self.colour) { line x2="22" y1="5" y2="5" stroke-dasharray=(self.dashes) {} }
                (self.label)
                @if described { " " span.note { (self.description) } }
            }
        }
    }
}
