//! What every chart has around it: a title, buttons that save it, and how to read it.

use maud::{Markup, html};

#[derive(Clone, Default)]
pub struct Caption {
    pub title: String,
    /// How to read the chart.
    pub note: String,
    /// The workloads that the chart shows.
    pub workloads: Vec<String>,
}

impl Caption {
    pub fn around(&self, chart: Markup) -> Markup {
        html! {
            figure {
                figcaption { (self.title) }
                (chart)
                p.all-hidden { "Every entry of this chart is hidden. “Entries”, at the top, shows them again." }
                div.foot {
                    div.note {
                        @for workload in &self.workloads { p { (workload) } }
                        p { (self.note) }
                    }
                    @for format in ["PNG", "SVG"] {
                        button.save.scripted value=(format.to_lowercase()) title={ "Save as " (format) } { (format) }
                    }
                }
            }
        }
    }
}

/// A small square of colour, as a legend has.
pub fn swatch(colour: &str) -> Markup {
    html! { i.swatch style={ "color:" (colour) } {} }
}

/// A length in percent, for a style or an SVG attribute.
pub fn percent(length: f64) -> String {
    format!("{length:.2}%")
}
