//! A gate's verdict in words.

use ioduel_results::Results;
use ioduel_results::stats::gate::{self, Gate, GateDecision, InconclusiveReason};

use crate::block::Block;
use crate::format::{self, few, printable};
use crate::{describe, reading, text};

/// The outcome of `--fail-over`, with the sentences that report it.
pub struct Outcome {
    pub gate: Gate,
    /// It starts with `PASS`, `REGRESSION` or `CANNOT TELL`.
    pub line: String,
    /// What the verdict rests on.
    pub grounds: Vec<String>,
}

/// The outcome of a run's gate; `None` if the run had no `--fail-over`.
pub fn of(results: &Results) -> Option<Outcome> {
    let percent = gate::percent(results)?;
    Some(Outcome::new(
        gate::gate(results, percent),
        percent,
        "the baseline",
    ))
}

impl Outcome {
    pub(crate) fn new(
        (gate, decisions): (Gate, Vec<GateDecision<'_>>),
        percent: f64,
        reference: &str,
    ) -> Self {
        let labels = format::distinct(decisions.iter().filter_map(|decision| decision.entry));
        let metrics = decisions
            .iter()
            .filter_map(|decision| Some(decision.ratio.as_ref()?.0.label()));
        let on = Some(few(metrics))
            .filter(|metrics| !metrics.is_empty())
            .map(|metrics| format!(" on {metrics}"));
        let worse = format!(
            "over {percent}% worse than {reference}{}",
            on.unwrap_or_default()
        );
        let line = |subject: &str, verb: &str| match gate {
            Gate::Pass => format!("{gate}: nothing is {worse}."),
            Gate::Regression => format!("{gate}: {subject} {verb} {worse}."),
            Gate::CannotTell => format!("{gate} whether {subject} {verb} {worse}."),
        };
        let line = match labels.len() {
            0 => line("anything", "is"),
            1 => line(labels[0], "is"),
            count => Some(line(&format::list(&labels), "are"))
                .filter(|line| line.chars().count() <= text::WIDTH)
                .unwrap_or_else(|| line(&format!("{count} servers"), "are")),
        };
        let grounds = if gate == Gate::Pass {
            Vec::new()
        } else {
            grounds(&decisions)
        };
        Self {
            gate,
            line,
            grounds,
        }
    }

    /// For the top of a document.
    pub(crate) fn blocks(&self) -> [Block; 2] {
        [
            Block::Paragraph(self.line.clone()),
            Block::List(self.grounds.clone()),
        ]
    }

    /// For the end of a terminal's output, where scripts read the last line. `before` stands just
    /// above that line.
    pub fn ending(&self, before: &str, styled: bool) -> String {
        let grounds = match self.grounds.is_empty() {
            true => String::new(),
            false => {
                text::draw(
                    &[
                        Block::Heading("Gate".to_owned()),
                        Block::List(self.grounds.clone()),
                    ],
                    styled,
                ) + "\n"
            }
        };
        let colour = match self.gate {
            Gate::Pass => text::BETTER,
            Gate::CannotTell => text::OPEN,
            Gate::Regression => text::WORSE,
        };
        format!(
            "\n{grounds}{before}{}\n",
            text::paint(&printable(&self.line), colour.bold(), styled)
        )
    }
}

/// One sentence for each reason, with the entries and points that it concerns.
fn grounds(decisions: &[GateDecision<'_>]) -> Vec<String> {
    const MOST: usize = 4;
    let reason = |decision: &GateDecision<'_>| {
        let gain = (decision.ratio.as_ref()).map(|(metric, ratio)| reading::gain(metric, *ratio));
        let gap = gain.map(|gain| format::gain(gain.value) + &format::signed_range(gain));
        match (
            &decision.reason,
            gap.filter(|_| gain.is_some_and(|gain| gain.bounds().is_some())),
        ) {
            (Some(InconclusiveReason::Stated(why)), _) => why.clone(),
            (Some(InconclusiveReason::Contended(contention)), _) => {
                format!("contended, as {}", describe::contention(*contention))
            }
            (Some(InconclusiveReason::TooWide), Some(gap)) => {
                format!("{gap}, a range that lies on both sides of the limit")
            }
            (Some(InconclusiveReason::TooWide), None) => "one round gives no range".to_owned(),
            (None, gap) => gap.unwrap_or_default(),
        }
    };
    let reasons: Vec<_> = decisions.iter().map(reason).collect();
    let sentence = |why: &String| {
        let own = || {
            decisions
                .iter()
                .zip(&reasons)
                .filter(|(_, own)| *own == why)
                .map(|(decision, _)| decision)
        };
        let labels = few(own().filter_map(|decision| decision.entry));
        let points =
            format::distinct(own().filter_map(|decision| decision.workload.map(describe::heading)));
        let more = Some(points.len().saturating_sub(MOST))
            .filter(|&more| more > 0)
            .map(|more| format!("{more} more"));
        let points: Vec<_> = points.into_iter().take(MOST).chain(more).collect();
        match (labels.is_empty(), points.is_empty()) {
            (true, _) => format!("{}.", format::capitalised(why)),
            (_, true) => format!("{labels}: {why}."),
            _ => format!("{labels} ({}): {why}.", points.join("; ")),
        }
    };
    let mut grounds: Vec<_> = format::distinct(&reasons)
        .into_iter()
        .map(sentence)
        .collect();
    if grounds.len() > MOST {
        let rest = grounds.split_off(MOST - 1);
        grounds.push(format!("And {} more.", rest.len()));
    }
    grounds
}
