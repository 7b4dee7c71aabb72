//! A gate's verdict in words.

use ioduel_results::stats::gate::{self, Doubt, Gate, Ruling};
use ioduel_results::{Metric, Results};

use crate::block::Block;
use crate::format::{self, few, printable};
use crate::{describe, text};

pub struct Outcome {
    pub gate: Gate,
    /// It starts with `PASS`, `REGRESSION` or `CANNOT TELL`.
    pub line: String,
    /// What the verdict rests on.
    pub grounds: Vec<String>,
    /// The line, then the grounds.
    pub sentence: String,
}

/// `None` if the run had no `--fail-over`.
pub fn of(results: &Results) -> Option<Outcome> {
    let (metric, percent) = gate::asked(results)?;
    Some(Outcome::new(
        gate::gate(results, &metric, percent),
        &metric,
        percent,
        "the baseline",
    ))
}

impl Outcome {
    pub(crate) fn new(
        (gate, rulings): (Gate, Vec<Ruling<'_>>),
        metric: &Metric,
        percent: f64,
        reference: &str,
    ) -> Self {
        let labels = format::distinct(rulings.iter().filter_map(|ruling| ruling.entry));
        let worse = format!(
            "more than {percent}% worse than {reference} on {}",
            metric.label()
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
            grounds(&rulings)
        };
        Self {
            gate,
            sentence: [std::slice::from_ref(&line), &grounds].concat().join(" "),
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

    /// For the end of a terminal's output, where scripts read the last line.
    pub fn ending(&self) -> String {
        let heading = if self.grounds.is_empty() {
            ""
        } else {
            "== Gate\n"
        };
        let grounds = self
            .grounds
            .iter()
            .map(|ground| text::bullet(ground) + "\n");
        format!(
            "\n{heading}{}{}\n",
            grounds.collect::<String>(),
            printable(&self.line)
        )
    }
}

/// One sentence for each reason, with the entries and points that it concerns.
fn grounds(rulings: &[Ruling<'_>]) -> Vec<String> {
    const MOST: usize = 4;
    let reason = |ruling: &Ruling<'_>| match (&ruling.doubt, ruling.ratio) {
        (Some(Doubt::Stated(why)), _) => why.clone(),
        (Some(Doubt::Contended(contention)), _) => {
            format!("contended, as {}", describe::contention(*contention))
        }
        (Some(Doubt::TooWide), Some(ratio)) if ratio.bounds().is_some() => {
            format!(
                "{}, a range that lies on both sides of the limit",
                format::change(ratio)
            )
        }
        (Some(Doubt::TooWide), _) => "one round gives no range".to_owned(),
        (None, ratio) => ratio.map(format::change).unwrap_or_default(),
    };
    let reasons: Vec<_> = rulings.iter().map(reason).collect();
    let sentence = |why: &String| {
        let own = || {
            rulings
                .iter()
                .zip(&reasons)
                .filter(|(_, own)| *own == why)
                .map(|(ruling, _)| ruling)
        };
        let labels = few(own().filter_map(|ruling| ruling.entry));
        let points =
            format::distinct(own().filter_map(|ruling| ruling.workload.map(describe::heading)));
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
