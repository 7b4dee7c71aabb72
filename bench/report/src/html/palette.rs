//! How each entry looks, the same in every chart.

use ioduel_results::{Family, Results};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::chart::wrapped;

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

/// Shades of Okabe and Ito's hues, which colour-blind readers tell apart, for light and dark pages.
fn shades(family: Family) -> [&'static str; 3] {
    match family {
        Family::Readiness => ["#1a7fc1", "#56b4e9", "#5a6fe0"],
        Family::Completion => ["#d55e00", "#e69f00", "#b07a2a"],
        Family::Hybrid => ["#009e73", "#45c29c", "#2f8468"],
        Family::Blocking => ["#cc79a7", "#a8508a", "#dd9cc4"],
        Family::External => ["#808080", "#a3a3a3", "#6b7280"],
    }
}

/// Each entry's label and family, by family.
pub struct Palette<'a>(Vec<(&'a str, Family)>);

impl<'a> Palette<'a> {
    pub fn of(results: &'a Results) -> Self {
        let mut entries: Vec<(&str, Family)> = Vec::new();
        for workload in &results.points {
            for cell in crate::tables::ordered(results, workload) {
                if entries.iter().all(|(model, _)| *model != cell.model) {
                    entries.push((&cell.model, cell.family));
                }
            }
        }
        Self(entries)
    }

    pub fn models(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|(model, _)| *model)
    }

    fn index(&self, model: &str) -> usize {
        self.models().position(|known| known == model).unwrap_or(0)
    }

    /// Its colour, dash and marker.
    fn look(&self, model: &str) -> (&'static str, &'static str, &'static str) {
        let index = self.index(model);
        let family = self
            .0
            .get(index)
            .map_or(Family::External, |(_, family)| *family);
        let rank = self.0[..index]
            .iter()
            .filter(|(_, other)| *other == family)
            .count();
        (
            shades(family)[rank % 3],
            DASHES[rank % DASHES.len()],
            SYMBOLS[index % SYMBOLS.len()],
        )
    }

    /// The start of an entry's trace. Its marks are hollow where `hollow` says so.
    pub fn trace(&self, model: &str, hollow: impl IntoIterator<Item = bool>) -> Value {
        let (color, dash, symbol) = self.look(model);
        let symbols: Vec<_> = hollow
            .into_iter()
            .map(|hollow| format!("{symbol}{}", if hollow { "-open" } else { "" }))
            .collect();
        json!({
            "entry": self.index(model),
            "name": wrapped(model, 22),
            "mode": "lines+markers",
            "hoverinfo": "text",
            "line": {"color": color, "dash": dash, "width": 2},
            "marker": {"color": color, "size": 8, "symbol": symbols},
        })
    }

    /// A box for each entry, which hides it in every chart.
    pub fn switches(&self) -> Markup {
        html! {
            details #entries {
                summary { "Models in the charts" }
                @for (index, (model, family)) in self.0.iter().enumerate() {
                    label {
                        input type="checkbox" checked autocomplete="off" value=(index)
                            style={ "accent-color:" (self.look(model).0) };
                        (model) " " span.note { (family) }
                    }
                }
            }
        }
    }
}
