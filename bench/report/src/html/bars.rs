//! A chart of horizontal bars, with a row for each entry. It is plain HTML, so its text wraps and
//! its bars stretch to any width without a script.

use maud::{Markup, html};

use super::figure::{Caption, percent, swatch};
use super::scale::{Kind, Scale};

pub struct Bars {
    pub caption: Caption,
    /// Names, each with its colour.
    pub legend: Vec<(String, &'static str)>,
    /// The headings of the two columns of text beside the bars.
    pub columns: [String; 2],
    pub rows: Vec<Row>,
}

pub struct Row {
    /// Hiding any of the entries with these indexes hides the row.
    pub entries: Vec<usize>,
    pub label: String,
    pub description: String,
    pub bars: Vec<Bar>,
}

#[derive(Default)]
pub struct Bar {
    pub shape: Shape,
    pub colour: &'static str,
    /// The bar is pale, to be read with care. The chart's note says why.
    pub doubtful: bool,
    pub columns: [String; 2],
    /// The colour of the second column's text.
    pub tone: Option<&'static str>,
    /// What pointing at the row shows: lines of a heading and its figures in full.
    pub details: Vec<(String, String)>,
}

#[derive(Default)]
pub enum Shape {
    #[default]
    Missing,
    /// From zero to a value, with a whisker over that value's interval.
    Value(f64, Option<(f64, f64)>),
    /// Amounts laid end to end, each in its own colour.
    Stack(Vec<(f64, &'static str)>),
    /// Rising percentiles: a dot at the first, and a line that thins at each of the others.
    Spread(Vec<f64>),
}

impl Bars {
    /// The values that a scale must hold, each with its interval.
    pub fn extent(&self) -> Vec<(f64, Option<(f64, f64)>)> {
        let bars = self.rows.iter().flat_map(|row| &row.bars);
        let extents = bars.flat_map(|bar| match &bar.shape {
            Shape::Missing => Vec::new(),
            Shape::Value(value, bounds) => vec![(*value, *bounds)],
            Shape::Stack(pieces) => vec![(pieces.iter().map(|piece| piece.0).sum(), None)],
            Shape::Spread(values) => values.iter().map(|&value| (value, None)).collect(),
        });
        extents.collect()
    }

    fn draw(&self, scale: &Scale) -> Markup {
        let ticks = scale.ticks();
        let at = |value| format!("left:{}", percent(scale.position(value)));
        self.caption.around(html! {
            @if self.legend.len() > 1 {
                div.legend { @for (name, colour) in &self.legend { span { (swatch(colour)) (name) } } }
            }
            div.bars {
                div.grid {
                    @if let Some(tie) = scale.tie() { i.tie style=(span(scale, tie)) {} }
                    @for (value, _) in &ticks { i.origin[*value == 0.0] style=(at(*value)) {} }
                }
                div.axis {
                    div.track { @for (value, label) in &ticks { span style=(at(*value)) { (label) } } }
                    @for heading in &self.columns { span { (heading) } }
                }
                @for row in &self.rows { (row.draw(scale)) }
            }
        })
    }
}

/// Draws charts on one scale. A chart that has no bar is left out.
pub fn draw(kind: Kind, charts: impl IntoIterator<Item = Bars>) -> Markup {
    let charts = charts.into_iter();
    let charts = Vec::from_iter(charts.filter(|chart| !chart.extent().is_empty()));
    let scale = Scale::new(kind, charts.iter().flat_map(Bars::extent));
    html! { @for chart in &charts { (chart.draw(&scale)) } }
}

/// The style of an element that reaches from one value to another.
fn span(scale: &Scale, (from, to): (f64, f64)) -> String {
    let (from, to) = (scale.position(from), scale.position(to));
    let [left, width] = [from.min(to), (to - from).abs()].map(percent);
    format!("left:{left};width:{width}")
}

impl Row {
    fn draw(&self, scale: &Scale) -> Markup {
        let entries = Vec::from_iter(self.entries.iter().map(usize::to_string));
        html! {
            div.row.spot tabindex="0" data-entries=(entries.join(" ")) {
                div.name { b { (self.label) } " " span { (self.description) } }
                div.group { @for bar in &self.bars { (bar.draw(scale)) } }
                div.tip {
                    b { (self.label) }
                    @for (heading, figures) in self.bars.iter().flat_map(|bar| &bar.details) {
                        p { span { (heading) } " " span { (figures) } }
                    }
                }
            }
        }
    }
}

impl Bar {
    /// No bar, and a word that says why.
    pub fn missing(why: &str) -> Self {
        Self {
            columns: [String::new(), why.to_owned()],
            tone: Some("var(--faint)"),
            details: vec![(String::new(), why.to_owned())],
            ..Self::default()
        }
    }

    fn draw(&self, scale: &Scale) -> Markup {
        html! {
            div.track.doubtful[self.doubtful] style={ "color:" (self.colour) } {
                @match &self.shape {
                    Shape::Missing => {}
                    Shape::Value(value, bounds) => {
                        i.fill style=(span(scale, (0.0, *value))) {}
                        @if let Some(bounds) = bounds { i.whisker style=(span(scale, *bounds)) {} }
                    }
                    Shape::Stack(pieces) => {
                        @for (index, (amount, colour)) in pieces.iter().enumerate() {
                            @let start = pieces[..index].iter().map(|piece| piece.0).sum::<f64>();
                            i.fill style={ (span(scale, (start, start + amount))) ";color:" (colour) } {}
                        }
                    }
                    Shape::Spread(values) => {
                        @for pair in values.windows(2) { i.spread style=(span(scale, (pair[0], pair[1]))) {} }
                        i.dot style={ "left:" (percent(scale.position(values[0]))) } {}
                    }
                }
            }
            span { (self.columns[0]) }
            span style=[self.tone.map(|tone| format!("color:{tone}"))] {
                (self.columns[1])
            }
        }
    }
}
