//! Which entry is best, at a stretch of points that agree on it.

use std::fmt;

use ioduel_results::stats::verdict;
use ioduel_results::{Cell, Family, Workload};

use super::scope::Scope;
use super::wording::{adjectives, clause, close, difference, largest, noun, sequel};
use crate::reading::{Pair, Reading};
use crate::{format, sweep};

pub struct Best<'a> {
    pub scope: Scope<'a>,
    /// What the entries are called, such as `runtime`.
    kind: &'a str,
    /// The entries that are not shown to be beaten, where any beats the baseline; otherwise none.
    winners: Vec<&'a str>,
    /// Each entry that is ranked against the baseline, at each of the points.
    pub pairs: Vec<Pair<'a>>,
    /// An entry was unavailable, failed, or got no verdict.
    is_partial: bool,
}

impl<'a> Best<'a> {
    /// One for each stretch of points with the same outcome. Unless `with_controls`, the
    /// hand-written loops and the blocking models are not ranked.
    pub fn all(scope: &Scope<'a>, kind: &'a str, with_controls: bool) -> Vec<Self> {
        let mut stretches: Vec<Self> = Vec::new();
        for next in scope
            .points
            .iter()
            .filter_map(|workload| Self::at(scope, workload, kind, with_controls))
        {
            match stretches.last_mut().filter(|last| last.agrees_with(&next)) {
                Some(last) => {
                    last.scope.points.extend(next.scope.points);
                    last.pairs.extend(next.pairs);
                    last.winners =
                        format::distinct(last.winners.iter().copied().chain(next.winners));
                    // One that loses to the baseline anywhere is not the best of the whole stretch.
                    let is_behind = |label: &&str| {
                        (last.pairs.iter())
                            .any(|pair| pair.a.model == *label && pair.reading == Reading::Worse)
                    };
                    if !last.winners.iter().all(is_behind) {
                        last.winners.retain(|label| !is_behind(label));
                    }
                    last.is_partial |= next.is_partial;
                }
                None => stretches.push(next),
            }
        }
        stretches
    }

    fn at(
        scope: &Scope<'a>,
        workload: &'a Workload,
        kind: &'a str,
        with_controls: bool,
    ) -> Option<Self> {
        let (results, is_ranked) = (scope.results, |cell: &&Cell| {
            with_controls || !cell.is_control()
        });
        let mut pairs = scope.pairs(workload);
        pairs.retain(|pair| {
            is_ranked(&pair.a) && pair.reading != Reading::Withheld && pair.ratio.bounds().is_some()
        });
        let baseline = pairs.first()?.b;
        let ranked: Vec<_> = pairs
            .iter()
            .map(|pair| pair.a)
            .chain([baseline])
            .filter(is_ranked)
            .collect();
        let leaders = largest(&pairs, Reading::Better)
            .map(|_| verdict::leaders(workload, &scope.metric, &ranked));
        let winners = leaders
            .into_iter()
            .flatten()
            .filter(|cell| cell.model != baseline.model);
        let has_externals = ranked.iter().any(|cell| cell.family == Family::External);
        (ranked.len() > 1).then(|| Self {
            scope: scope.at([workload]),
            kind: if has_externals { "server" } else { kind },
            winners: winners.map(|cell| cell.model.as_str()).collect(),
            is_partial: results.cells_of(workload).filter(is_ranked).count() > ranked.len()
                || results
                    .unavailable
                    .iter()
                    .any(|missing| missing.is_at(workload)),
            pairs,
        })
    }

    fn is_level(&self) -> bool {
        self.pairs
            .iter()
            .all(|pair| matches!(pair.reading, Reading::Within(_)))
    }

    fn agrees_with(&self, other: &Self) -> bool {
        match self.winners.is_empty() && other.winners.is_empty() {
            true => self.is_level() == other.is_level(),
            false => self
                .winners
                .iter()
                .any(|label| other.winners.contains(label)),
        }
    }
}

impl fmt::Display for Best<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            scope,
            kind,
            winners,
            pairs,
            ..
        } = self;
        let ([better, best], baseline) = (adjectives(&scope.metric), &pairs[0].b.model);
        let when = scope.when(scope.points.iter().copied());
        let of = if self.is_partial {
            "of those that could be judged, "
        } else {
            ""
        };
        // A figure is of one point, which is named if the sentence is about several.
        let placed = |pair: Pair<'_>, words: fn(&Pair<'_>) -> String| match scope.points.len() {
            1 => words(&pair),
            _ => format!("{} {}", words(&pair), sweep::when(pair.workload)),
        };
        let both = |first: Pair<'_>, second: Pair<'_>| {
            let sequel = match second.workload.point == first.workload.point {
                true => sequel(&second),
                false => placed(second, sequel),
            };
            format!("{}, while {sequel}", placed(first, clause))
        };
        let (lead, lag) = (
            largest(pairs, Reading::Better),
            largest(pairs, Reading::Worse),
        );
        let is_any_unclear = pairs.iter().any(|pair| pair.reading == Reading::Unclear);
        let words = match (lead, lag, close(pairs)) {
            (Some(lead), lag, _) => format!(
                "{of}the {best} {kind}{when} is {}: {}",
                match winners.len() {
                    ..=3 => format::joined(winners, "or"),
                    _ => format!("one of {}", format::few(winners)),
                },
                lag.map_or_else(|| placed(lead, clause), |lag| both(lead, lag))
            ),
            (.., Some((_, share))) if self.is_level() => format!(
                "{of}the choice of {kind} makes {}{when}: each is within {} of {baseline} in {}",
                difference(share),
                format::share(share),
                noun(&scope.metric)
            ),
            (None, None, None) => format!("it is unclear which {kind} is {best}{when}"),
            (None, lag, close) => {
                let nearest = close.and_then(|(pairs, _)| {
                    let gain = |pair: &Pair<'_>| pair.gain().value;
                    pairs.into_iter().max_by(|a, b| gain(a).total_cmp(&gain(b)))
                });
                let is_shown = !is_any_unclear && nearest.is_none();
                let evidence = match (nearest, lag) {
                    (Some(nearest), Some(lag)) => format!(": {}", both(nearest, lag)),
                    (Some(pair), None) | (None, Some(pair)) => {
                        format!(": {}", placed(pair, clause))
                    }
                    (None, None) => String::new(),
                };
                format!(
                    "{of}no {kind} is {}{better} than {baseline}{}{evidence}",
                    if is_shown { "" } else { "shown to be " },
                    scope.when_any(scope.points.iter().copied())
                )
            }
        };
        formatter.write_str(&scope.sentence(&words))
    }
}
