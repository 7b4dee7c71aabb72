//! A run for a terminal or a log: its opening, each table as its part ends, and the answer.

use std::ops::Range;
use std::path::Path;

use ioduel_results::{Results, Workload};

use crate::block::Block;
use crate::format::{self, printable};
use crate::{describe, document, gate, sweep, tables, text};

/// Draws the pieces of a run's report as text. In order, [`Self::opening`], [`Self::tables`],
/// [`Self::answer`] and [`Self::ending`] make the whole.
#[derive(Clone, Copy, Default)]
pub struct Terminal {
    /// Whether it uses colour, and draws intervals as bars.
    pub styled: bool,
}

impl Terminal {
    /// Draws the blocks with an empty line after them. No blocks give no text.
    fn draw(self, blocks: &[Block]) -> String {
        match blocks.is_empty() {
            true => String::new(),
            false => text::draw(blocks, self.styled) + "\n",
        }
    }

    pub fn paragraph(self, text: &str) -> String {
        text::draw(&[Block::Paragraph(text.to_owned())], self.styled)
    }

    /// The run's name, its question and its machine.
    pub fn opening(self, results: &Results) -> String {
        let mut blocks = vec![Block::Heading(describe::title(results))];
        blocks.extend(results.scenario.question.clone().map(Block::Paragraph));
        blocks.push(Block::Paragraph(describe::machine(results)));
        self.draw(&blocks)
    }

    /// The table of each point or sweep that begins among these of the results' points, each after
    /// the meaning of any label that is new in it.
    pub fn tables(self, results: &Results, points: Range<usize>) -> String {
        let (mut blocks, mut known) = (Vec::new(), Vec::new());
        for series in sweep::all(results) {
            let mut entries = Vec::new();
            for cell in series
                .iter()
                .flat_map(|workload| results.measured(workload))
            {
                if !known.contains(&&cell.model) {
                    known.push(&cell.model);
                    entries.push(describe::labelled(results, cell));
                }
            }
            if results.points[points.clone()]
                .iter()
                .any(|workload| workload.point == series[0].point)
            {
                blocks.extend((!entries.is_empty()).then_some(Block::List(entries)));
                blocks.extend(document::brief_table(results, &series, ""));
            }
        }
        self.draw(&blocks)
    }

    /// The table that holds this point, after it has had more rounds.
    pub fn table_again(self, results: &Results, workload: &Workload) -> String {
        let series: Vec<_> = results
            .shown_points()
            .filter(|other| other.shares_series_with(workload))
            .collect();
        self.draw(&document::brief_table(
            results,
            &series,
            "with more rounds, ",
        ))
    }

    /// A point's table while it is being measured.
    pub fn estimates(self, results: &Results, workload: &Workload) -> String {
        let heading = Block::Heading(format!("so far, {}", describe::heading(workload)));
        self.draw(&[heading, Block::Table(tables::brief(results, workload))])
    }

    /// The tables' terms, the run's notes, and the answer.
    pub fn answer(self, results: &Results) -> String {
        text::draw(&document::closing(results), self.styled)
    }

    /// All but the ending: the short tables and the answer, or with `detail` every table.
    pub fn whole(self, results: &Results, detail: bool) -> String {
        match detail {
            true => text::draw(&document::detail(results), self.styled),
            false => {
                self.opening(results)
                    + &self.tables(results, 0..results.points.len())
                    + &self.answer(results)
            }
        }
    }

    /// Where the run's `page` is, and last the gate's verdict if the run has one.
    pub fn ending(self, results: &Results, page: Option<&Path>) -> String {
        let page = page.map(|page| {
            format!(
                "Charts and all tables: {}\n",
                printable(&page.display().to_string())
            )
        });
        match (gate::of(results), page) {
            (Some(outcome), page) => outcome.ending(&page.unwrap_or_default(), self.styled),
            (None, page) => page.map(|page| format!("\n{page}")).unwrap_or_default(),
        }
    }
}

/// A point's figures after its first round, for a log.
pub fn first_figures(results: &Results, workload: &Workload) -> String {
    let metric = workload.judged_metric();
    let figures = results.measured(workload).into_iter().map(|cell| {
        format!(
            "{} {}",
            cell.model,
            format::optional(metric.figure(workload, cell), metric.unit())
        )
    });
    let line = format!(
        "{} after one round: {}",
        metric.label(),
        figures.collect::<Vec<_>>().join(", ")
    );
    Terminal::default().paragraph(&line).trim_end().to_owned()
}
