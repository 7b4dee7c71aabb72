//! How each entry's figure changed from a sweep's first point to its last.

use std::fmt;

use ioduel_results::stats::verdict;
use ioduel_results::{Cell, Interval};

use super::scope::Scope;
use super::wording::subject;
use crate::format::{self, few};

pub struct Growth<'a> {
    pub scope: Scope<'a>,
    /// Each entry's last figure over its first, the largest change first. The points are measured
    /// one after another, so these ratios are unpaired.
    ratios: Vec<(&'a str, Interval)>,
}

impl<'a> Growth<'a> {
    /// Along the scope's first sweep.
    pub fn of(scope: &Scope<'a>) -> Option<Self> {
        let series = scope
            .points
            .chunk_by(|a, b| a.shares_series_with(b))
            .next()?;
        let &[first, .., last] = series else {
            return None;
        };
        let (cells, metric) = (scope.results.measured(first), &scope.metric);
        let is_sound = |cell: &&Cell| {
            !cell.is_faulty() && cell.summary.contention.is_none() && cell.limit_reached.is_none()
        };
        let ratios = cells.iter().copied().filter(is_sound).filter_map(|before| {
            let after = scope.results.cell(last, &before.model).filter(is_sound)?;
            let alpha = verdict::alpha(last, cells.len()).min(verdict::alpha(first, cells.len()));
            let ratio = Interval::unpaired(
                &metric.values(last, after),
                &metric.values(first, before),
                alpha,
            )?;
            ratio.bounds().map(|_| (before.model.as_str(), ratio))
        });
        let mut ratios: Vec<_> = ratios.collect();
        ratios.sort_by(|a, b| b.1.value.ln().abs().total_cmp(&a.1.value.ln().abs()));
        (!ratios.is_empty()).then(|| Self {
            scope: scope.at(series.iter().copied()),
            ratios,
        })
    }
}

impl fmt::Display for Growth<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let those = |holds: fn(&Interval) -> bool| {
            self.ratios.iter().filter(move |(_, ratio)| holds(ratio))
        };
        let moved = |verb: &str, holds| {
            let movers: Vec<_> = those(holds).collect();
            let words = |(label, ratio): &&(&str, Interval)| {
                format!("{} for {label}", format::unsigned(*ratio).0)
            };
            let mut parts: Vec<_> = movers.iter().take(2).map(words).collect();
            parts.extend((movers.len() > 2).then(|| {
                format!(
                    "less for {}",
                    few(movers[2..].iter().map(|(label, _)| label))
                )
            }));
            (!parts.is_empty()).then(|| format!("{verb} {}", format::list(&parts)))
        };
        let steady = few(
            those(|ratio| ratio.low <= Some(1.0) && ratio.high >= Some(1.0))
                .map(|(label, _)| label),
        );
        let clauses = [
            moved("rises", |ratio| ratio.low > Some(1.0)),
            moved("falls", |ratio| ratio.high < Some(1.0)),
            (!steady.is_empty()).then(|| format!("shows no clear change for {steady}")),
        ];
        let clauses: Vec<_> = clauses.into_iter().flatten().collect();
        let (scope, when) = (
            &self.scope,
            self.scope.when(self.scope.points.iter().copied()),
        );
        formatter.write_str(&scope.sentence(&format!(
            "{when}, {} {}",
            subject(&scope.metric),
            clauses.join("; it ")
        )))
    }
}
