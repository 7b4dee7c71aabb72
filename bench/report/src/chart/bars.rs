//! A chart of horizontal bars, in a group for each point.

use ioduel_results::format::{self, printable};
use maud::html;

use super::frame::{
    BAND, Canvas, Caption, Chart, FAINT, INK, MARGIN, RULE, TEXT_SIZE, WIDTH, at, paragraph,
    text_width,
};
use super::looks::Look;
use super::scale::{Kind, Scale};

/// The most room that the labels on the left get.
const WIDEST_LABEL: f64 = 150.0;

pub struct Group {
    pub heading: Option<String>,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub look: Look,
    /// The lengths of its pieces, end to end from zero. Without any, only the text is drawn.
    pub pieces: Vec<Piece>,
    pub bounds: Option<(f64, f64)>,
    /// Its figure, which stands on the right.
    pub text: String,
    /// What pointing at the bar shows.
    pub details: Option<String>,
}

pub struct Piece {
    pub length: f64,
    pub colour: &'static str,
    pub is_pale: bool,
}

impl Piece {
    pub fn solid(length: f64, colour: &'static str) -> Self {
        Self {
            length,
            colour,
            is_pale: false,
        }
    }
}

impl Bar {
    pub fn new(look: &Look, text: String) -> Self {
        Self {
            look: look.clone(),
            pieces: Vec::new(),
            bounds: None,
            text,
            details: None,
        }
    }

    fn length(&self) -> Option<f64> {
        (self.pieces.iter().map(|piece| piece.length)).reduce(|a, b| a + b)
    }

    /// `x` gives a value's place across the chart.
    fn draw(&self, canvas: &mut Canvas, label_width: f64, x: impl Fn(f64) -> f64) {
        let top = canvas.y;
        let (label, height) = paragraph(&self.look.label, [MARGIN, top], label_width, TEXT_SIZE);
        let span = |from: f64, to: f64| (at(x(from).min(x(to))), at((x(to) - x(from)).abs()));
        let starts = self.pieces.iter().scan(0.0, |end, piece| {
            *end += piece.length;
            Some(*end - piece.length)
        });
        canvas.draw(html! {
            g.bar data-entry=[self.look.entry] {
                @if let Some(details) = &self.details { title { (printable(details)) } }
                g.name { (label) }
                @for (start, piece) in starts.zip(&self.pieces) {
                    @let (left, width) = span(start, start + piece.length);
                    rect x=(left) y=(at(top + 2.0)) width=(width.max(1.0)) height="12" fill=(piece.colour)
                        fill-opacity=[piece.is_pale.then_some(0.4)] {}
                }
                @if let Some((left, width)) = self.bounds.map(|(low, high)| span(low, high)) {
                    rect.whisker x=(left) y=(at(top + 7.0)) width=(width.max(1.0)) height="2" {}
                }
                text.value x=(WIDTH - MARGIN) y=(at(top + TEXT_SIZE)) text-anchor="end" { (self.text) }
            }
        });
        canvas.y += height + 2.0;
    }
}

/// `None` if no bar has a length. `legend` explains colours that do not stand for entries.
pub fn draw(caption: &Caption<'_>, kind: Kind, legend: &[Look], groups: &[Group]) -> Option<Chart> {
    let bars = || groups.iter().flat_map(|group| &group.bars);
    let extents = || bars().filter_map(|bar| Some((bar.length()?, bar.bounds)));
    extents().next()?;
    let scale = Scale::new(kind, extents());
    let widest = |of: fn(&Bar) -> &str| bars().map(|bar| text_width(of(bar))).fold(0.0, f64::max);
    let label_width = (widest(|bar| &bar.look.label) + 1.0).min(WIDEST_LABEL);
    let left = MARGIN + label_width + 8.0;
    let right = WIDTH - MARGIN - widest(|bar| &bar.text).min(WIDEST_LABEL) - 8.0;
    let x = |value| left + scale.position(value) * (right - left);
    let ticks = scale.ticks(48.0 / (right - left));
    Some(caption.around(|canvas| {
        canvas.legend(legend);
        canvas.draw(html! {
            @for (value, label) in &ticks {
                text.tick x=(at(x(*value))) y=(at(canvas.y + 11.0)) font-size="11" text-anchor="middle" fill=(FAINT) { (label) }
            }
        });
        canvas.y += 15.0;
        for group in groups {
            if let Some(heading) = &group.heading {
                canvas.write("heading", &format::capitalised(heading), TEXT_SIZE, INK);
            }
            // The grid lies behind the bars, whose height is known only once they are drawn.
            let (top, mut rows) = (canvas.y, Canvas::below(canvas));
            for bar in &group.bars {
                bar.draw(&mut rows, label_width, x);
            }
            canvas.draw(html! {
                @if let Some((low, high)) = scale.tie() {
                    rect x=(at(x(low))) y=(at(top)) width=(at(x(high) - x(low))) height=(at(rows.y - top)) fill=(BAND) {}
                }
                @for (value, _) in &ticks {
                    line.zero[*value == 0.0] x1=(at(x(*value))) x2=(at(x(*value))) y1=(at(top)) y2=(at(rows.y))
                        stroke=(if *value == 0.0 { FAINT } else { RULE }) {}
                }
            });
            canvas.append(rows);
            canvas.y += 4.0;
        }
    }))
}
