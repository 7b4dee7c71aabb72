//! The findings that a run's questions lead to.

use std::fmt;

use ioduel_results::{Ask, Cell, Family, Metric, Percentile, Results, Times, Unit, Workload};

use super::best::Best;
use super::contest::Contest;
use super::effect::Effect;
use super::gaps::Gaps;
use super::growth::Growth;
use super::range::Range;
use super::scope::Scope;
use super::split::Split;
use super::wording::largest;
use crate::peers::Standing;
use crate::reading::{Pair, Reading};
use crate::sweep;

/// One point of the answer, as data.
pub enum Finding<'a> {
    Best(Best<'a>),
    Effect(Effect<'a>),
    Contest(Contest<'a>),
    Gaps(Gaps<'a>),
    Range(Range<'a>),
    Growth(Growth<'a>),
    Peers(Scope<'a>, Standing),
    Split(Split<'a>),
}

impl<'a> Finding<'a> {
    fn parts(&self) -> (&Scope<'a>, &dyn fmt::Display) {
        match self {
            Self::Best(best) => (&best.scope, best),
            Self::Effect(effect) => (&effect.scope, effect),
            Self::Contest(contest) => (&contest.scope, contest),
            Self::Gaps(gaps) => (&gaps.scope, gaps),
            Self::Range(range) => (&range.scope, range),
            Self::Growth(growth) => (&growth.scope, growth),
            Self::Peers(scope, standing) => (scope, standing),
            Self::Split(split) => (&split.scope, split),
        }
    }

    pub fn scope(&self) -> &Scope<'a> {
        self.parts().0
    }

    /// The pairs that it singles out; none if it is about every entry.
    pub fn pairs(&self) -> Vec<Pair<'a>> {
        match self {
            Self::Effect(effect) => vec![effect.lead()],
            Self::Contest(contest) => contest
                .changes
                .iter()
                .flat_map(|change| change.pairs.clone())
                .collect(),
            _ => Vec::new(),
        }
    }

    /// The pair whose gap a reader will want the reason for.
    pub fn lead(&self) -> Option<Pair<'a>> {
        match self {
            Self::Effect(effect) => Some(effect.lead()),
            Self::Best(Best { pairs, .. }) | Self::Gaps(Gaps { pairs, .. }) => {
                largest(pairs, Reading::Better).or(largest(pairs, Reading::Worse))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Finding<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts().1.fmt(formatter)
    }
}

/// For each question, its findings, the main one first. The questions are the scenario's own. A
/// run that has none, or whose flags have replaced the entries that they name, or that is a gate,
/// is asked about each of its parts. A run with `--mirror` has that flag's question.
pub fn all(results: &Results) -> Vec<Vec<Finding<'_>>> {
    let splits = Split::all(results).into_iter();
    let splits = Vec::from_iter(splits.map(|split| vec![Finding::Split(split)]));
    if !splits.is_empty() {
        return splits;
    }
    let asks = results
        .scenario
        .asks
        .iter()
        .filter(|_| results.points.iter().all(|workload| !workload.gated));
    let asked = asks.filter_map(|ask| Some(asked(&Scope::of(results, ask)?, ask)));
    let asked: Vec<_> = asked.filter(|findings| !findings.is_empty()).collect();
    if !asked.is_empty() {
        return asked;
    }
    sweep::all(results)
        .into_iter()
        .map(|series| usual(results, series))
        .collect()
}

fn asked<'a>(scope: &Scope<'a>, ask: &'a Ask) -> Vec<Finding<'a>> {
    match (&ask.best, &ask.change, &ask.versus) {
        (Some(kind), ..) => Best::all(scope, kind, ask.controls == Some(true))
            .into_iter()
            .map(Finding::Best)
            .collect(),
        (_, Some(change), Some(other)) => {
            Vec::from_iter(Contest::of(scope, [change, other]).map(Finding::Contest))
        }
        (_, Some(change), None) => {
            let effect = |[a, b]: &[String; 2]| Effect::of(scope, Some(&change.name), [a, b]);
            change
                .pairs
                .iter()
                .filter_map(effect)
                .map(Finding::Effect)
                .collect()
        }
        _ if ask.figures == Some(true) => scope
            .each()
            .filter_map(Range::of)
            .map(Finding::Range)
            .collect(),
        _ if ask.growth == Some(true) => Vec::from_iter(Growth::of(scope).map(Finding::Growth)),
        _ if ask.peers == Some(true) => Vec::from_iter(
            Standing::of(scope.results).map(|standing| Finding::Peers(scope.clone(), standing)),
        ),
        _ => scope
            .each()
            .filter_map(Gaps::of)
            .map(Finding::Gaps)
            .collect(),
    }
}

/// What is worth saying of a point or a sweep that no scenario asks about.
fn usual<'a>(results: &'a Results, series: Vec<&'a Workload>) -> Vec<Finding<'a>> {
    let first = series[0];
    let scope = Scope {
        results,
        metric: first.judged_metric().clone(),
        points: series,
        context: None,
    };
    let mut findings = compared(&scope);
    // These metrics ask how much, and not only who is ahead.
    let asks_how_much = matches!(
        scope.metric,
        Metric::SloRate | Metric::Latency(Times::Late, _)
    ) || scope.metric.unit() == Unit::Bytes;
    if asks_how_much || findings.is_empty() {
        findings.splice(..0, scope.each().filter_map(Range::of).map(Finding::Range));
    }
    // At one offered rate no entry gains from larger batches, so cost and latency both compare fairly.
    let others = match first.subscribers {
        _ if first.offered_rate.is_none() => Vec::new(),
        0 => vec![
            Metric::Cpu,
            Metric::typical(Percentile::P99),
            Metric::typical(Percentile::P50),
        ],
        _ => vec![
            Metric::CpuPerDelivery,
            Metric::Latency(Times::Delivery, Percentile::P50),
        ],
    };
    for metric in others.into_iter().filter(|metric| *metric != scope.metric) {
        let news = compared(&Scope {
            metric,
            ..scope.clone()
        })
        .into_iter()
        .take(1);
        findings.extend(
            news.filter(|finding| finding.lead().is_some_and(|pair| pair.reading.is_decided())),
        );
    }
    findings.extend(Growth::of(&scope).map(Finding::Growth));
    findings
}

/// How the entries compare: as one pair if there are two, and otherwise as a ranking, followed by
/// the pairs of twins.
fn compared<'a>(scope: &Scope<'a>) -> Vec<Finding<'a>> {
    let pairs = scope
        .points
        .iter()
        .map(|workload| Pair::all(scope.results, workload, &scope.metric));
    let mut pairs = pairs.max_by_key(Vec::len).unwrap_or_default();
    let effect = |name, pair: &Pair<'a>| {
        Effect::of(scope, name, [&pair.a.model, &pair.b.model]).map(Finding::Effect)
    };
    if let [pair] = &pairs[..] {
        let has_verdict = |finding: &Finding<'_>| {
            finding.lead().is_some_and(|lead| {
                lead.reading != Reading::Withheld && lead.ratio.bounds().is_some()
            })
        };
        return Vec::from_iter(effect(None, pair).filter(has_verdict));
    }
    let cells = || pairs.iter().flat_map(|pair| [pair.a, pair.b]);
    let (kind, with_controls) = match cells().all(Cell::is_control) {
        true => ("server", true),
        false => ("runtime", false),
    };
    let mut findings: Vec<_> = Best::all(scope, kind, with_controls)
        .into_iter()
        .map(Finding::Best)
        .collect();
    if findings.is_empty() {
        findings.extend(scope.each().filter_map(Gaps::of).map(Finding::Gaps));
    }
    pairs.retain(|pair| pair.controlled && !pair.reading.is_open());
    let is_on_ring = |cell: &Cell| cell.family == Family::Completion;
    findings.extend(
        pairs
            .iter()
            .filter_map(|pair| match [pair.a, pair.b].map(is_on_ring) {
                [true, false] => effect(Some("io_uring itself"), pair),
                [false, true] => effect(Some("io_uring itself"), &pair.reversed()),
                _ => effect(None, pair),
            }),
    );
    findings
}
