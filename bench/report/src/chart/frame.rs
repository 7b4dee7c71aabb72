//! What every chart has around it: a title, its workload, a legend, how to read it, and the machine.

use ioduel_results::format::printable;
use maud::{Markup, html};
use textwrap::core::display_width;

use super::looks::Look;

/// The width of every drawing. On a phone, its text is still about ten pixels high.
pub const WIDTH: f64 = 480.0;
pub const MARGIN: f64 = 12.0;
pub const INK: &str = "#171c24";
pub const FAINT: &str = "#566170";
pub const RULE: &str = "#dfe3e8";
pub const BAND: &str = "#eceff3";
pub const TEXT_SIZE: f64 = 12.0;
/// The mean width of a letter, as a share of the font's size. No font is measured, so it is generous.
const LETTER: f64 = 0.56;
const LINE_SPACING: f64 = 1.3;

pub struct Chart {
    /// A name for its file, without the extension.
    pub name: String,
    pub svg: Markup,
}

pub struct Caption<'a> {
    pub title: String,
    /// The load that the chart shows.
    pub workload: String,
    /// How to read the chart.
    pub note: String,
    pub machine: &'a str,
}

/// A drawing that grows downwards.
#[derive(Default)]
pub struct Canvas {
    shapes: String,
    /// Where the next part goes.
    pub y: f64,
}

/// A coordinate, with no more digits than matter.
pub fn at(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}

pub fn text_width(text: &str) -> f64 {
    display_width(text) as f64 * TEXT_SIZE * LETTER
}

/// Text that is wrapped to `width`, with its top left corner at `[x, y]`; and its height.
pub fn paragraph(text: &str, [x, y]: [f64; 2], width: f64, size: f64) -> (Markup, f64) {
    let (text, step) = (printable(text), size * LINE_SPACING);
    let options = textwrap::Options::new((width / (size * LETTER)) as usize)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let mut lines = textwrap::wrap(&text, options);
    lines.retain(|line| !line.is_empty());
    let markup = html! {
        @for (index, line) in lines.iter().enumerate() {
            text x=(at(x)) y=(at(y + size + index as f64 * step)) font-size=(size) { (line) }
        }
    };
    (markup, lines.len() as f64 * step)
}

impl Canvas {
    /// An empty drawing that starts where `other` ends.
    pub fn below(other: &Self) -> Self {
        Self {
            y: other.y,
            ..Self::default()
        }
    }

    pub fn append(&mut self, other: Self) {
        self.shapes += &other.shapes;
        self.y = other.y;
    }

    pub fn draw(&mut self, shapes: Markup) {
        self.shapes += &shapes.0;
    }

    /// Adds text across the whole width.
    pub fn write(&mut self, class: &str, text: &str, size: f64, colour: &str) {
        let is_bold = class == "title" || class == "heading";
        let width = (WIDTH - 2.0 * MARGIN) * if is_bold { 0.92 } else { 1.0 };
        let (lines, height) = paragraph(text, [MARGIN, self.y], width, size);
        self.draw(html! { g class=(class) fill=(colour) font-weight=[is_bold.then_some(600)] { (lines) } });
        self.y += height;
    }

    /// Adds a sample of each line or colour with its name, in as many rows as they need.
    pub fn legend<'a>(&mut self, looks: impl IntoIterator<Item = &'a Look>) {
        const SAMPLE: f64 = 24.0;
        let (mut x, mut row_height) = (MARGIN, 0.0);
        for look in looks {
            let width = SAMPLE + text_width(&look.label) + 12.0;
            if x + width > WIDTH && x > MARGIN {
                (x, self.y, row_height) = (MARGIN, self.y + row_height, 0.0);
            }
            let (name, height) = paragraph(
                &look.label,
                [x + SAMPLE, self.y],
                WIDTH - x - SAMPLE,
                TEXT_SIZE,
            );
            let middle = at(self.y + 8.0);
            self.draw(html! {
                g.legend data-entry=[look.entry] {
                    line x1=(at(x)) x2=(at(x + SAMPLE - 4.0)) y1=(middle) y2=(middle) stroke=(look.colour)
                        stroke-width="3" stroke-dasharray=[look.dashes] {}
                    (name)
                }
            });
            (x, row_height) = (x + width, f64::max(row_height, height + 2.0));
        }
        self.y += row_height;
    }
}

impl Caption<'_> {
    /// The whole chart, with what `plot` draws between the title and the notes.
    pub fn around(&self, plot: impl FnOnce(&mut Canvas)) -> Chart {
        let mut canvas = Canvas {
            y: MARGIN - 2.0,
            ..Canvas::default()
        };
        canvas.write("title", &self.title, 15.0, INK);
        canvas.write("workload", &self.workload, 11.0, FAINT);
        canvas.y += 6.0;
        plot(&mut canvas);
        canvas.y += 6.0;
        canvas.write("note", &self.note, 10.0, FAINT);
        canvas.write("machine", self.machine, 10.0, FAINT);
        let height = (canvas.y + MARGIN).round();
        let words = self
            .title
            .split(|letter: char| !letter.is_ascii_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        Chart {
            name: words.join("-").to_lowercase().chars().take(80).collect(),
            svg: html! {
                svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label=(printable(&self.title))
                    viewBox={ "0 0 " (WIDTH) " " (height) } width=(1.5 * WIDTH) height=(1.5 * height)
                    font-family="system-ui, sans-serif" font-size=(TEXT_SIZE) fill=(INK) {
                    rect width="100%" height="100%" fill="#fff" {}
                    (maud::PreEscaped(canvas.shapes))
                }
            },
        }
    }
}
