//! A chart with a line for each entry across evenly spaced stops. Its SVG is laid out in percent,
//! so it stretches to any width without a script.

use maud::{Markup, html};

use super::entries::Entry;
use super::figure::{Caption, percent, swatch};
use super::scale::{Kind, Scale};

/// The most labels along the bottom that a phone can show.
const LABELS: usize = 6;
/// With more stops than this, dots would hide the lines.
const DOTS: usize = 30;

pub struct Lines<'a> {
    pub caption: Caption,
    /// What changes from stop to stop.
    pub across: String,
    pub stops: Vec<String>,
    /// Each entry has a mark at every stop.
    pub lines: Vec<(&'a Entry<'a>, Vec<Mark>)>,
}

#[derive(Default)]
pub struct Mark {
    /// Without a value, the line has a gap.
    pub value: Option<f64>,
    pub bounds: Option<(f64, f64)>,
    /// The dot is hollow, to be read with care. The chart's note says why.
    pub doubtful: bool,
    /// What pointing at the stop shows for this entry.
    pub text: String,
}

/// Draws charts on one scale. A chart that has no value is left out.
pub fn draw<'a>(kind: Kind, charts: impl IntoIterator<Item = Lines<'a>>) -> Markup {
    let mut charts = Vec::from_iter(charts);
    for chart in &mut charts {
        (chart.lines).retain(|(_, marks)| marks.iter().any(|mark| mark.value.is_some()));
    }
    let lines = charts.iter().flat_map(|chart| &chart.lines);
    let marks = lines.flat_map(|(_, marks)| marks);
    let scale = Scale::new(
        kind,
        marks.filter_map(|mark| Some((mark.value?, mark.bounds))),
    );
    html! { @for chart in &charts { @if !chart.lines.is_empty() { (chart.draw(&scale)) } } }
}

impl Lines<'_> {
    fn draw(&self, scale: &Scale) -> Markup {
        let y = |value| percent(100.0 - scale.position(value));
        let (ticks, step) = (scale.ticks(), self.stops.len().div_ceil(LABELS));
        self.caption.around(html! {
            div.legend { @for (entry, _) in &self.lines { (entry.switch(false)) } }
            div.lines {
                svg {
                    @if let Some((low, high)) = scale.tie() {
                        rect.tie width="100%" y=(y(high)) height=(percent(scale.position(high) - scale.position(low))) {}
                    }
                    @for (value, _) in &ticks { line.rule x2="100%" y1=(y(*value)) y2=(y(*value)) {} }
                    @for index in 0..self.lines.len() { (self.line(index, scale)) }
                }
                @for (value, label) in &ticks { span.y style={ "top:" (y(*value)) } { (label) } }
                @for (stop, label) in self.stops.iter().enumerate().step_by(step) {
                    span.x style={ "left:" (percent(self.middle(stop))) ";width:" (percent(self.width() * step as f64)) } { (label) }
                }
                div.stops { @for stop in 0..self.stops.len() { div.spot tabindex="0" { (self.tip(stop)) } } }
            }
            p.across { (self.across) }
        })
    }

    /// The share of the chart's width that each stop has, in percent.
    fn width(&self) -> f64 {
        100.0 / self.stops.len() as f64
    }

    fn middle(&self, stop: usize) -> f64 {
        (stop as f64 + 0.5) * self.width()
    }

    fn line(&self, index: usize, scale: &Scale) -> Markup {
        let (entry, marks) = &self.lines[index];
        // The entries stand a little apart at each stop, so that no whisker hides another.
        let shift = ((index as f64 + 0.5) / self.lines.len() as f64 - 0.5) * self.width() / 4.0;
        let x = |stop| percent(self.middle(stop) + shift);
        let y = |value| percent(100.0 - scale.position(value));
        html! {
            g.line data-entries=(entry.index) color=(entry.colour) {
                @for (stop, pair) in marks.windows(2).enumerate() {
                    @if let Some((from, to)) = pair[0].value.zip(pair[1].value) {
                        line x1=(x(stop)) y1=(y(from)) x2=(x(stop + 1)) y2=(y(to)) stroke-dasharray=(entry.dashes) {}
                    }
                }
                @for (stop, mark) in marks.iter().enumerate().filter(|_| marks.len() <= DOTS) {
                    @if let Some((low, high)) = mark.bounds {
                        line.whisker x1=(x(stop)) y1=(y(low)) x2=(x(stop)) y2=(y(high)) {}
                    }
                    @if let Some(value) = mark.value {
                        circle.doubtful[mark.doubtful] cx=(x(stop)) cy=(y(value)) r="3" {}
                    }
                }
            }
        }
    }

    /// Every entry's figure at a stop, in the order that the lines have there.
    fn tip(&self, stop: usize) -> Markup {
        let mut marks = Vec::from_iter(
            self.lines
                .iter()
                .map(|(entry, marks)| (entry, &marks[stop])),
        );
        let height = |mark: &Mark| mark.value.unwrap_or(f64::MIN);
        marks.sort_by(|a, b| height(b.1).total_cmp(&height(a.1)));
        html! {
            div.tip.leftward[self.middle(stop) > 50.0] {
                b { (self.across) ": " (self.stops[stop]) }
                @for (entry, mark) in marks {
                    p data-entries=(entry.index) {
                        span { (swatch(entry.colour)) (entry.label) } " " span { (mark.text) }
                    }
                }
            }
        }
    }
}
