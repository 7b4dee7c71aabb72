//! A run for a terminal or a log.

use std::path::Path;

use anstyle::AnsiColor;
use ioduel_results::format::{self, printable};
use ioduel_results::{Gate, GateOutcome, PointId, Results};

use crate::block::Block;
use crate::{answer, describe, document, text};

/// The lines available on a terminal of 50, after those of [`Terminal::ending`] and the prompt.
const LINES: usize = 47;
/// A screen that is too long keeps at least this many notes.
const FEWEST_NOTES: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct Terminal {
    /// Whether to use colour.
    pub styled: bool,
}

impl Terminal {
    pub fn draw(self, blocks: &[Block]) -> String {
        text::draw(blocks, self.styled)
    }

    /// The whole answer. To fit one screen it leaves out, in this order, the descriptions of the
    /// workloads, those of the entries, the latency table, and the least important notes. The
    /// entries' descriptions come back if dropping the latency table makes room for them.
    pub fn screen(self, results: &Results) -> String {
        let answer = &results.analysis.answer;
        let notes = answer::notes(answer);
        let entries = describe::entries(results, describe::needs_description);
        let all = [entries.clone(), describe::workloads(results)].concat();
        let draw = |descriptions: &[String], has_latency: bool, note_count: usize| {
            let mut blocks = Vec::new();
            blocks.extend(results.plan.scenario.question.clone().map(Block::Lead));
            blocks.push(Block::Paragraph(describe::machine(results)));
            blocks.push(Block::List(descriptions.to_vec()));
            blocks.extend(answer::tables(&answer.tables));
            let mut latency = document::latency(results);
            latency.retain(|_| has_latency);
            let legend = document::legend(results, &latency);
            blocks.extend(latency.into_iter().chain([legend]));
            let mut shown = notes[..note_count].to_vec();
            if note_count < notes.len() {
                let more = format::counted((notes.len() - note_count) as u64, "more note");
                shown.push(format!("`ioduel report --detail` has {more}."));
            }
            blocks.push(Block::List(shown));
            blocks.extend(answer::summary(answer));
            self.draw(&blocks)
        };
        let fewest = notes.len().min(FEWEST_NOTES);
        let with_every_note = [
            (&all[..], true),
            (&entries, true),
            (&[], true),
            (&entries, false),
        ]
        .map(|(descriptions, has_latency)| (descriptions, has_latency, notes.len()));
        let counts = (fewest..=notes.len().min(LINES)).rev();
        (with_every_note
            .into_iter()
            .chain(counts.map(|count| (&[][..], false, count))))
        .map(|(descriptions, has_latency, count)| draw(descriptions, has_latency, count))
        .find(|text| text.lines().count() <= LINES)
        .unwrap_or_else(|| draw(&[], false, fewest))
    }

    /// Every table, and then the answer.
    pub fn detail(self, results: &Results) -> String {
        let mut blocks = vec![Block::Heading(describe::title(results))];
        blocks.extend(results.plan.scenario.question.clone().map(Block::Paragraph));
        blocks.extend(document::circumstances(results));
        blocks.extend(document::evidence(results));
        blocks.push(Block::Heading("Answer".to_owned()));
        blocks.extend(document::tables_and_notes(results));
        blocks.extend(answer::summary(&results.analysis.answer));
        self.draw(&blocks)
    }

    /// The first of the answer's tables that holds this point, while the point is being measured.
    pub fn estimates(self, results: &Results, point: PointId) -> String {
        let tables = &results.analysis.answer.tables;
        let index =
            (tables.iter()).position(|table| table.columns.iter().any(|column| column.id == point));
        index.map_or_else(String::new, |index| {
            self.draw(&answer::tables(&tables[index..=index]))
        })
    }

    /// All of the answer's tables, while the run goes on.
    pub fn all_estimates(self, results: &Results) -> String {
        self.draw(&answer::tables(&results.analysis.answer.tables))
    }

    /// Where the run's `page` is, and then the gate's verdict, since scripts read the last line.
    pub fn ending(self, results: &Results, page: Option<&Path>) -> String {
        let page = page.map(|page| {
            format!(
                "Charts and all tables: {}\n",
                printable(&page.display().to_string())
            )
        });
        let gate = results.analysis.gate.as_ref().map(|gate| self.gate(gate));
        match page.unwrap_or_default() + &gate.unwrap_or_default() {
            lines if lines.is_empty() => lines,
            lines => format!("\n{lines}"),
        }
    }

    pub(crate) fn gate(self, gate: &Gate) -> String {
        let colour = match gate.outcome {
            GateOutcome::Pass => text::BETTER,
            GateOutcome::CannotTell => AnsiColor::Yellow.on_default(),
            GateOutcome::Regression => text::WORSE,
        };
        text::paint(&printable(&gate.line), colour.bold(), self.styled) + "\n"
    }
}
