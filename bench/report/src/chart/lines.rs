//! A chart with a line for each entry.

use ioduel_results::Unit;
use ioduel_results::format::printable;
use maud::{Markup, html};

use super::frame::{BAND, Caption, Chart, FAINT, MARGIN, RULE, WIDTH, at, text_width};
use super::looks::Look;
use super::scale::{Kind, Scale};

const HEIGHT: f64 = 230.0;
const LEFT: f64 = MARGIN + 46.0;
const RIGHT: f64 = WIDTH - MARGIN - 8.0;
/// With more marks than this on a line, they would hide it.
const MOST_MARKS: usize = 30;

pub struct Lines<'a> {
    pub caption: Caption<'a>,
    pub kind: Kind,
    /// What changes from left to right.
    pub across: String,
    /// The labels of evenly spaced stops, at which the marks' `x` is 0, 1, 2 and so on. Without
    /// them, `x` is a rate.
    pub stops: Option<Vec<String>>,
    /// A line has a gap wherever a mark is `None`.
    pub lines: Vec<(Look, Vec<Option<Mark>>)>,
}

#[derive(Default)]
pub struct Mark {
    pub x: f64,
    pub value: f64,
    pub bounds: Option<(f64, f64)>,
    pub shape: Shape,
    /// What pointing at the mark shows.
    pub text: String,
}

/// The chart's note says what any shape but a dot means.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Shape {
    #[default]
    Dot,
    HollowDot,
    Square,
}

impl Lines<'_> {
    /// `None` if no line has a mark.
    pub fn draw(mut self) -> Option<Chart> {
        (self.lines).retain(|(_, marks)| marks.iter().any(Option::is_some));
        let marks = || self.lines.iter().flat_map(|(_, marks)| marks).flatten();
        marks().next()?;
        let scale = Scale::new(self.kind, marks().map(|mark| (mark.value, mark.bounds)));
        let rates = Scale::new(
            Kind::Linear(Unit::PerSecond),
            marks().map(|mark| (mark.x, None)),
        );
        let x = |value: f64| {
            let share = match &self.stops {
                Some(stops) => (value + 0.5) / stops.len() as f64,
                None => rates.position(value),
            };
            at(LEFT + share * (RIGHT - LEFT))
        };
        let x_ticks = self
            .stops
            .as_deref()
            .map_or_else(|| rates.ticks(0.13), stop_ticks);
        Some(self.caption.around(|canvas| {
            canvas.legend(self.lines.iter().map(|(look, _)| look));
            let bottom = canvas.y + 8.0 + HEIGHT;
            let y = |value| at(bottom - scale.position(value) * HEIGHT);
            canvas.draw(html! {
                @if let Some((low, high)) = scale.tie() {
                    rect x=(LEFT) y=(y(high)) width=(RIGHT - LEFT) height=(at(y(low) - y(high))) fill=(BAND) {}
                }
                g font-size="11" fill=(FAINT) {
                    @for (value, label) in scale.ticks(0.1) {
                        line x1=(LEFT) x2=(RIGHT) y1=(y(value)) y2=(y(value)) stroke=(if value == 0.0 { FAINT } else { RULE }) {}
                        text.y x=(LEFT - 5.0) y=(at(y(value) + 4.0)) text-anchor="end" { (label) }
                    }
                    @for (value, label) in &x_ticks {
                        line x1=(x(*value)) x2=(x(*value)) y1=(at(bottom)) y2=(at(bottom + 4.0)) stroke=(FAINT) {}
                        text.x x=(x(*value)) y=(at(bottom + 16.0)) text-anchor="middle" { (printable(label)) }
                    }
                    text.across x=((LEFT + RIGHT) / 2.0) y=(at(bottom + 32.0)) text-anchor="middle" { (printable(&self.across)) }
                }
                @for (look, marks) in &self.lines { (line(look, marks, x, y)) }
            });
            canvas.y = bottom + 34.0;
        }))
    }
}

/// As many of the stops as have room for their labels. A long label loses its end.
fn stop_ticks(stops: &[String]) -> Vec<(f64, String)> {
    const LONGEST: usize = 16;
    let short = |label: &String| match label.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &label[..end]),
        None => label.clone(),
    };
    let labels: Vec<_> = stops.iter().map(short).collect();
    let widest = labels
        .iter()
        .map(|label| text_width(label))
        .fold(1.0, f64::max);
    let step = (0.9 * widest * labels.len() as f64 / (RIGHT - LEFT)).ceil() as usize;
    let ticks = labels.into_iter().enumerate().step_by(step.max(1));
    ticks.map(|(index, label)| (index as f64, label)).collect()
}

fn line(
    look: &Look,
    marks: &[Option<Mark>],
    x: impl Fn(f64) -> f64,
    y: impl Fn(f64) -> f64,
) -> Markup {
    let points = |run: &[Option<Mark>]| {
        let points = run
            .iter()
            .flatten()
            .map(|mark| format!("{},{}", x(mark.x), y(mark.value)));
        points.collect::<Vec<_>>().join(" ")
    };
    html! {
        g.line data-entry=[look.entry] stroke=(look.colour) fill=(look.colour) {
            @for run in marks.split(Option::is_none).filter(|run| run.len() > 1) {
                polyline points=(points(run)) fill="none" stroke-width="1.8" stroke-dasharray=[look.dashes] {}
            }
            @for mark in marks.iter().flatten().filter(|_| marks.len() <= MOST_MARKS) {
                @let (x, middle) = (x(mark.x), y(mark.value));
                @let title = html! { title { (printable(&format!("{}: {}", look.label, mark.text))) } };
                @if let Some((low, high)) = mark.bounds {
                    line x1=(x) x2=(x) y1=(y(low)) y2=(y(high)) stroke-opacity="0.5" {}
                }
                @if mark.shape == Shape::Square {
                    rect.mark x=(at(x - 3.0)) y=(at(middle - 3.0)) width="6" height="6" { (title) }
                } @else {
                    circle.mark cx=(x) cy=(middle) r="2.5" fill=[(mark.shape == Shape::HollowDot).then_some("#fff")] { (title) }
                }
            }
        }
    }
}
