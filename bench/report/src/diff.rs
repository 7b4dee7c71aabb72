//! Two runs side by side: what changed in the figures, and what else differed.

use ioduel_results::stats::diff::{self, Change, Scope};
use ioduel_results::{Comparison, Interval, Results, Verdict};

use crate::block::{Block, Table};
use crate::describe::heading;
use crate::format::{self, MISSING, few};
use crate::gate::Outcome;
use crate::reading::Reading;
use crate::{differences, legend, markdown, text};

const UNPAIRED: &str = "These runs share no rounds, so anything else that changed between them is in the first gap. \
    The second divides each round by that of a control, the baseline unless another is named. That takes the day's \
    speed out, so it decides where there is one.";

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Table,
    /// The answer and every table
    Markdown,
    /// Short Markdown, for a pull request
    Comment,
}

/// The verdict of `--fail-over`.
pub fn gate(
    old: &Results,
    new: &Results,
    changes: &[Change<'_>],
    scope: Scope<'_>,
    percent: f64,
) -> Outcome {
    Outcome::new(
        diff::gate(old, new, changes, scope, percent),
        percent,
        "before",
    )
}

pub fn render(
    old: &Results,
    new: &Results,
    changes: &[Change<'_>],
    gate: Option<&Outcome>,
    format: Format,
) -> String {
    let title = Block::Heading(format!("ioduel: {} against {}", new.started, old.started));
    let terms = Block::Paragraph(format!("{UNPAIRED} {}", legend::RANGES));
    let mut lines = differences::all(old, new);
    if lines.is_empty() {
        lines.push("Nothing that the runs recorded.".to_owned());
    }
    let rest = [
        Block::Heading("What else differed".to_owned()),
        Block::List(lines),
    ];
    let (verdict, answer) = (
        gate.into_iter().flat_map(Outcome::blocks),
        Block::List(sentences(changes)),
    );
    match format {
        Format::Table => {
            let blocks = [title, terms]
                .into_iter()
                .chain(tables(changes))
                .chain(rest)
                .chain([Block::Heading("Answer".to_owned()), answer]);
            text::render(&blocks.collect::<Vec<_>>())
                + &gate
                    .map(|outcome| outcome.ending("", false))
                    .unwrap_or_default()
        }
        Format::Markdown => {
            let blocks = [title]
                .into_iter()
                .chain(verdict)
                .chain([answer, terms])
                .chain(tables(changes))
                .chain(rest);
            markdown::render(&blocks.collect::<Vec<_>>())
        }
        Format::Comment => {
            let top = verdict
                .chain([answer])
                .chain(overview(changes))
                .collect::<Vec<_>>();
            let rest = [title, terms]
                .into_iter()
                .chain(tables(changes))
                .chain(rest)
                .collect::<Vec<_>>();
            markdown::render(&top)
                + &markdown::folded("Tables, and what else differed", &markdown::render(&rest))
        }
    }
}

fn points<'a, 'b>(changes: &'a [Change<'b>]) -> impl Iterator<Item = &'a [Change<'b>]> {
    changes.chunk_by(|a, b| a.workload.point == b.workload.point)
}

fn field(comparison: &Comparison) -> String {
    Reading::of(comparison).field(&comparison.metric, comparison.ratio)
}

fn tables(changes: &[Change<'_>]) -> Vec<Block> {
    let blocks = |point: &[Change<'_>]| {
        let row = |change: &Change<'_>| {
            vec![
                change.direct.a.clone(),
                field(&change.direct),
                change.controlled.as_ref().map_or(MISSING.to_owned(), field),
            ]
        };
        let header = [
            &point[0].direct.metric.label(),
            "new against old",
            "relative to the control",
        ];
        [
            Block::Heading(heading(point[0].workload)),
            Block::Table(Table::new(header, point.iter().map(row))),
        ]
    };
    points(changes).flat_map(blocks).collect()
}

/// The deciding gap of each cell.
fn overview(changes: &[Change<'_>]) -> Option<Block> {
    let rows = points(changes).flat_map(|point| {
        let group = vec![format!(
            "{}: {}",
            heading(point[0].workload),
            point[0].direct.metric.label()
        )];
        [group].into_iter().chain(
            point
                .iter()
                .map(|change| vec![change.direct.a.clone(), field(change.preferred())]),
        )
    });
    let mut table = Table::new(["model", "new against old"], rows);
    table.shorten();
    (!changes.is_empty()).then_some(Block::Table(table))
}

/// A sentence for each change, the largest first.
fn sentences(changes: &[Change<'_>]) -> Vec<String> {
    const MOST: usize = 8;
    let (mut moved, mut withheld) = (Vec::new(), Vec::new());
    let several = points(changes).count() > 1;
    for point in points(changes) {
        let label = point[0].direct.metric.label();
        let place = if several {
            format!(", in \"{}\"", heading(point[0].workload))
        } else {
            String::new()
        };
        if let Some((way, ratio)) = diff::shared_shift(point) {
            let way = if way == Verdict::B {
                "slowed"
            } else {
                "sped up"
            };
            let sentence = format!(
                "Every server {way} alike, by about {} in {label}{place}: most likely the machine {way}, unless code that they all share did.",
                format::unsigned(Interval {
                    value: ratio,
                    low: None,
                    high: None
                })
                .0
            );
            moved.push((ratio.ln().abs(), sentence));
            continue;
        }
        for (change, pair) in point.iter().map(|change| (change, change.preferred())) {
            let (amount, range) = format::unsigned(pair.ratio);
            let relative = if change.controlled.is_some() {
                " relative to the control"
            } else {
                ""
            };
            let sentence = |way| {
                format!(
                    "{} got {amount} {way} on {label}{relative}{range}{place}.",
                    pair.a
                )
            };
            match Reading::of(pair) {
                Reading::Better => moved.push((pair.ratio.value.ln().abs(), sentence("better"))),
                Reading::Worse => moved.push((pair.ratio.value.ln().abs(), sentence("worse"))),
                _ => withheld.extend(pair.withheld.as_ref().map(|why| (why, &pair.a))),
            }
        }
    }
    moved.sort_by(|a, b| b.0.total_cmp(&a.0));
    let unsaid = moved.len().saturating_sub(MOST);
    let mut sentences: Vec<_> = moved
        .into_iter()
        .take(MOST)
        .map(|(_, sentence)| sentence)
        .collect();
    sentences.extend((unsaid > 0).then(|| format!("The tables have {unsaid} smaller changes.")));
    if sentences.is_empty() && (withheld.len() < changes.len() || changes.is_empty()) {
        let margins: Option<Vec<_>> = changes
            .iter()
            .map(|change| match Reading::of(change.preferred()) {
                Reading::Within(share) => Some(share),
                _ => None,
            })
            .collect();
        sentences.push(
            match margins.and_then(|margins| margins.into_iter().reduce(f64::max)) {
                Some(share) => format!(
                    "Every server is within {} of what it was.",
                    format::share(share)
                ),
                None if changes.is_empty() => {
                    "The runs have nothing in common to compare.".to_owned()
                }
                None => "No server is shown to have changed.".to_owned(),
            },
        );
    }
    sentences.extend(
        format::distinct(withheld.iter().map(|(why, _)| *why))
            .into_iter()
            .map(|why| {
                let labels = withheld
                    .iter()
                    .filter(|(own, _)| *own == why)
                    .map(|(_, label)| label);
                format!("No verdict on {}: {why}.", few(labels))
            }),
    );
    sentences
}
