//! A chart as the page's script reads it. Every figure in it is worked out here, and all its text
//! is plain. Only a series names an entry, so that hiding the entry leaves no trace of it.

use ioduel_results::Workload;
use maud::{Markup, html};
use serde::Serialize;

use super::axis::Axis;
use super::blocks;
use crate::describe;

#[derive(Default, Serialize)]
pub struct Chart {
    pub title: String,
    /// The workload.
    pub subject: String,
    /// How to read it. A saved chart keeps this, as it travels without the page.
    pub note: String,
    #[serde(flatten)]
    pub kind: Kind,
    pub x: Axis,
    pub series: Vec<Series>,
}

#[derive(Default, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Kind {
    /// A row for each series, with a bar from no change to its mark.
    #[default]
    Ratios,
    /// A row for each series, with its marks end to end. A mark whose topic is among `parts` has
    /// that part's colour.
    Bars {
        parts: Vec<(&'static str, &'static str)>,
    },
    Lines {
        y: Axis,
    },
}

#[derive(Default, Serialize)]
pub struct Series {
    /// Hiding any of these hides the series. It looks like the first.
    pub entries: Vec<usize>,
    pub label: String,
    /// These two are written beside a row.
    pub detail: String,
    pub figure: String,
    pub tone: Tone,
    /// What pointing at it adds to the values.
    pub remark: String,
    pub marks: Vec<Mark>,
}

/// The colour of a row's figure and of its gap's bar, by its name in the style sheet.
#[derive(Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    #[default]
    Ink,
    Faint,
    Better,
    Worse,
}

#[derive(Default, Serialize)]
pub struct Mark {
    pub x: f64,
    /// Without it, a line has a gap.
    pub y: Option<f64>,
    pub bounds: Option<(f64, f64)>,
    pub style: Style,
    /// Pointing at a mark shows the `text` of all that have its topic.
    pub topic: String,
    pub text: String,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Style {
    #[default]
    Solid,
    /// To be read with care; the chart's note says why.
    Hollow,
    /// Only a bend in the line.
    Bare,
}

impl Style {
    pub fn hollow_if(doubtful: bool) -> Self {
        if doubtful { Self::Hollow } else { Self::Solid }
    }
}

impl Chart {
    pub fn of_point(self, workload: &Workload) -> Markup {
        self.draw(describe::heading(workload), workload)
    }

    /// Nothing, if it has no mark.
    pub fn draw(mut self, subject: String, _workload: &Workload) -> Markup {
        self.subject = subject;
        let is_drawn = |mark: &Mark| mark.y.is_some() || !matches!(self.kind, Kind::Lines { .. });
        html! {
            @if self.series.iter().flat_map(|series| &series.marks).any(is_drawn) {
                figure.chart {
                    (caption(&self.title, &self.subject))
                    div.plot role="img" aria-label=(self.title) {}
                    p.note { (self.note) }
                    (blocks::data(&self))
                }
            }
        }
    }
}

pub fn caption(title: &str, subject: &str) -> Markup {
    html! {
        figcaption {
            b { (title) }
            @for format in ["png", "svg"] {
                @let name = format.to_uppercase();
                button value=(format) title={ "Save as " (name) } { (name) }
            }
            span.subject { (subject) }
        }
    }
}
