//! The colour and the line of each entry. A model keeps its colour from run to run.

use ioduel_results::{Results, format};

use super::frame::FAINT;

/// The first six are Okabe and Ito's colours, which colour-blind readers can tell apart.
const MODELS: [(&str, &str); 7] = [
    ("tokio", "#0072b2"),
    ("tokio-uring", "#e69f00"),
    ("glommio", "#009e73"),
    ("monoio", "#d55e00"),
    ("compio", "#cc79a7"),
    ("epoll", "#56b4e9"),
    ("uring", "#6a3d9a"),
];
/// For any other entry, and for a second entry of one model.
const SPARE: [&str; 8] = [
    "#303842", "#b2182b", "#8c6d31", "#1b9aaa", "#7f9a1e", "#e7298a", "#7b6ee6", "#a6761d",
];

/// How a line or a bar is drawn, and what the legend calls it.
#[derive(Clone)]
pub struct Look {
    /// The entry's number, by which the page's script finds it in every chart.
    pub entry: Option<usize>,
    pub label: String,
    pub colour: &'static str,
    /// The line's pattern, as SVG's `stroke-dasharray`.
    pub dashes: Option<&'static str>,
}

impl Look {
    /// The look of something that is not an entry.
    pub fn plain(label: &str, colour: &'static str) -> Self {
        Self {
            entry: None,
            label: label.to_owned(),
            colour,
            dashes: None,
        }
    }

    pub fn floor() -> Self {
        Self {
            dashes: Some("2 3"),
            ..Self::plain(crate::details::FLOOR, FAINT)
        }
    }
}

/// In the order of the plan. The models with no runtime have dashed lines.
pub fn of(results: &Results) -> Vec<Look> {
    let (mut looks, mut spares_used) = (Vec::<Look>::new(), 0);
    let labels = format::distinct(results.cells().map(|entry| entry.label())).into_iter();
    for entry in labels.filter_map(|label| results.cells().find(|entry| entry.label() == label)) {
        let own = MODELS.iter().find(|(model, colour)| {
            entry.cell.program.model_name() == Some(model)
                && looks.iter().all(|look| look.colour != *colour)
        });
        let dashes = match own {
            None if spares_used >= SPARE.len() => Some("10 3 2 3"),
            _ => entry.cell.is_control().then_some("6 3"),
        };
        looks.push(Look {
            entry: Some(looks.len()),
            label: entry.label().to_owned(),
            colour: own.map_or(SPARE[spares_used % SPARE.len()], |own| own.1),
            dashes,
        });
        spares_used += usize::from(own.is_none());
    }
    looks
}
