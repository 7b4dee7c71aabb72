//! Every entry's gap to the baseline, at one point.

use std::fmt;

use super::scope::Scope;
use super::wording::{clause, close, is_or_are, noun, sequel};
use crate::format::{self, few};
use crate::reading::{Pair, Reading};

/// The gaps that the sentence gives figures for. The table has the rest.
const QUOTED: usize = 3;

pub struct Gaps<'a> {
    pub scope: Scope<'a>,
    /// The largest gap first.
    pub pairs: Vec<Pair<'a>>,
}

impl<'a> Gaps<'a> {
    /// At the scope's first point. `None` if no entry has a verdict or a range.
    pub fn of(scope: Scope<'a>) -> Option<Self> {
        let mut pairs = scope.pairs(scope.points.first()?);
        pairs.retain(|pair| pair.reading != Reading::Withheld && pair.ratio.bounds().is_some());
        pairs.sort_by(|a, b| b.size().total_cmp(&a.size()));
        (!pairs.is_empty()).then_some(Self { scope, pairs })
    }
}

impl fmt::Display for Gaps<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scope, pairs } = self;
        let decided = pairs
            .iter()
            .take_while(|pair| pair.reading.is_decided())
            .count();
        let (quoted, rest) = pairs.split_at(decided.min(QUOTED));
        let words = |(index, pair)| {
            if index == 0 {
                clause(pair)
            } else {
                sequel(pair)
            }
        };
        let quoted: Vec<_> = quoted.iter().enumerate().map(words).collect();
        let mut clauses = Vec::from_iter((!quoted.is_empty()).then(|| format::list(&quoted)));
        // The first clause names the baseline and the metric.
        let against = |word: &str, is_first: bool| match is_first {
            true => format!(" {word} {} in {}", pairs[0].b.model, noun(&scope.metric)),
            false => String::new(),
        };
        let labels = |reading| {
            let alike = rest.iter().filter(move |pair| pair.reading == reading);
            Some(alike.map(|pair| &pair.a.model).collect::<Vec<_>>())
                .filter(|labels| !labels.is_empty())
        };
        for (reading, word) in [(Reading::Better, "better"), (Reading::Worse, "worse")] {
            clauses.extend(
                labels(reading).map(|labels| {
                    format!("{} {} also {word}", few(&labels), is_or_are(labels.len()))
                }),
            );
        }
        if let Some((close, share)) = close(rest) {
            let (labels, verb) = (
                few(close.iter().map(|pair| &pair.a.model)),
                is_or_are(close.len()),
            );
            clauses.push(format!(
                "{labels} {verb} within {}{}",
                format::share(share),
                against("of", clauses.is_empty())
            ));
        }
        if let Some(labels) = labels(Reading::Unclear) {
            clauses.push(format!(
                "the gap{} is unclear for {}",
                against("to", clauses.is_empty()),
                few(labels)
            ));
        }
        let when = scope.when([pairs[0].workload]);
        formatter.write_str(&scope.sentence(&format!("{when}, {}", clauses.join("; "))))
    }
}
