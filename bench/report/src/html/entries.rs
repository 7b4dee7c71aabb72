//! The entries of a run, and how each looks: the same in every chart.

use ioduel_results::{Cell, Family, Results};
use maud::{Markup, html};
use serde::Serialize;

use super::chart::{Mark, Series};

const DASHES: [&str; 5] = ["solid", "dash", "dot", "dashdot", "longdash"];
const SYMBOLS: [&str; 7] = [
    "circle",
    "square",
    "diamond",
    "triangle-up",
    "triangle-down",
    "star",
    "hexagram",
];

/// Around Okabe and Ito's hues, which colour-blind readers tell apart, for light and dark pages.
fn shades(family: Family) -> &'static [&'static str] {
    match family {
        Family::Readiness => &["#1f77c9", "#56b4e9", "#7b6ee6", "#1b9aaa"],
        Family::Completion => &["#d55e00", "#e6a800", "#a8703a", "#e5484d", "#f5925e"],
        Family::Hybrid => &["#009e73", "#62c46f"],
        Family::Blocking => &["#cc79a7", "#a8508a"],
        Family::External => &["#76808c", "#a5adb8", "#8f9a3c"],
    }
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(skip)]
    first_cell: &'a Cell,
    label: &'a str,
    colour: &'static str,
    dash: &'static str,
    symbol: &'static str,
}

/// In the order of the tables. The script knows an entry by its index.
#[derive(Serialize)]
pub struct Entries<'a>(Vec<Entry<'a>>);

impl<'a> Entries<'a> {
    pub fn of(results: &'a Results) -> Self {
        let mut cells: Vec<&Cell> = Vec::new();
        for cell in &results.cells {
            if cells.iter().all(|known| known.model != cell.model) {
                cells.push(cell);
            }
        }
        cells.sort_by_key(|cell| cell.family);
        let families = cells.chunk_by(|a, b| a.family == b.family);
        let ranked = families.flat_map(|family| family.iter().enumerate());
        let entries = ranked.enumerate().map(|(index, (rank, &cell))| {
            let shades = shades(cell.family);
            Entry {
                first_cell: cell,
                label: &cell.model,
                colour: shades[rank % shades.len()],
                dash: DASHES[rank % DASHES.len()],
                symbol: SYMBOLS[index % SYMBOLS.len()],
            }
        });
        Self(entries.collect())
    }

    pub fn labels(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|entry| entry.label)
    }

    pub fn index(&self, label: &str) -> usize {
        self.labels().position(|known| known == label).unwrap_or(0)
    }

    pub fn series(&self, label: &str, marks: impl IntoIterator<Item = Mark>) -> Series {
        Series {
            entries: vec![self.index(label)],
            label: label.to_owned(),
            marks: marks.into_iter().collect(),
            ..Series::default()
        }
    }

    /// What each entry is.
    pub fn list(&self) -> Markup {
        html! {
            ul.entries {
                @for entry in &self.0 {
                    li { i.swatch style={ "background:" (entry.colour) } {} (entry.introduction()) }
                }
            }
        }
    }

    /// A box for each entry, which hides it in every chart.
    pub fn switches(&self) -> Markup {
        html! {
            details #entries {
                summary { "Models in the charts" output {} }
                div {
                    @for entry in &self.0 {
                        label {
                            input type="checkbox" checked autocomplete="off"
                                style={ "accent-color:" (entry.colour) };
                            span { (entry.introduction()) }
                        }
                    }
                }
            }
        }
    }
}

impl Entry<'_> {
    fn introduction(&self) -> Markup {
        html! { b { (self.label) } " " span.note { (self.first_cell.model) } }
    }
}
