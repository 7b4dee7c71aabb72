//! What may be said of a comparison. Sentences, tables and charts all take their verdicts from
//! here, and nothing here decides one: that is the statistics' part.

use ioduel_results::stats::verdict;
use ioduel_results::{Cell, Comparison, Interval, Metric, Results, Verdict, Workload};

use crate::format;

/// Whether a pair's first entry did better than its second, worse, or the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Better,
    Worse,
    /// Neither exceeds the other by more than this share.
    Within(f64),
    /// The interval is too wide to tell.
    Unclear,
    /// Something other than the interval stands in the way of a verdict.
    Withheld,
}

impl Reading {
    pub fn of(comparison: &Comparison) -> Self {
        match comparison.verdict {
            Verdict::A => Self::Better,
            Verdict::B => Self::Worse,
            Verdict::Tie => farthest(comparison.ratio).map_or(Self::Unclear, Self::Within),
            Verdict::Unclear if comparison.withheld.is_some() => Self::Withheld,
            Verdict::Unclear => Self::Unclear,
        }
    }

    /// Whether a gap was shown, in either direction.
    pub fn is_decided(self) -> bool {
        matches!(self, Self::Better | Self::Worse)
    }

    /// Whether it says nothing of how the two compare.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Unclear | Self::Withheld)
    }

    /// The words for a table, where `ratio` is the first entry's `metric` over the second's.
    pub fn field(self, metric: &Metric, ratio: Interval) -> String {
        let ((amount, range), gain) = (format::unsigned(ratio), gain(metric, ratio));
        match self {
            Self::Better => format!("{amount} better{range}"),
            Self::Worse => format!("{amount} worse{range}"),
            Self::Within(share) => format!("within {}", format::share(share)),
            Self::Unclear if ratio.bounds().is_some() => {
                format!("unclear{}", format::signed_range(gain))
            }
            Self::Unclear | Self::Withheld => format!("{}, no verdict", format::gain(gain.value)),
        }
    }
}

/// A ratio of `metric` as signed shares, where above 0 is better whatever the metric.
pub fn gain(metric: &Metric, ratio: Interval) -> Interval {
    let sign = if metric.higher_is_better() { 1.0 } else { -1.0 };
    let share = |ratio: f64| sign * (ratio - 1.0);
    let (low, high) = (ratio.low.map(share), ratio.high.map(share));
    let (low, high) = if sign > 0.0 { (low, high) } else { (high, low) };
    Interval {
        value: share(ratio.value),
        low,
        high,
    }
}

/// The most by which either may exceed the other, rounded up to a whole percent.
fn farthest(ratio: Interval) -> Option<f64> {
    let (low, high) = ratio.bounds()?;
    Some(((high.max(low.recip()) - 1.0) * 100.0).ceil().max(1.0) / 100.0)
}

/// Two entries at one point, compared on one metric.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub workload: &'a Workload,
    pub a: &'a Cell,
    pub b: &'a Cell,
    pub metric: &'a Metric,
    /// `a` over `b`.
    pub ratio: Interval,
    pub reading: Reading,
    /// The two differ in one thing only.
    pub controlled: bool,
    /// The load held the better one back, so its lead is at least this.
    pub bound: bool,
    /// Why the interval alone does not decide.
    pub withheld: Option<&'a str>,
}

impl<'a> Pair<'a> {
    /// The point's pairs, in the order that they were fixed in.
    pub fn all(results: &'a Results, workload: &'a Workload, metric: &Metric) -> Vec<Self> {
        let cells = results.measured(workload);
        let cell = |label: &String| cells.iter().copied().find(|cell| cell.model == *label);
        let pair = |comparison: &'a Comparison| {
            let (a, b) = (cell(&comparison.a)?, cell(&comparison.b)?);
            // A little wider than a tie still says something, if a tie would have been earned.
            let narrow = || {
                farthest(comparison.ratio).filter(|&share| {
                    share <= 2.0 * metric.margin(workload)
                        && verdict::objection(workload, metric, (a, b), Verdict::Tie).is_none()
                })
            };
            let reading = match Reading::of(comparison) {
                Reading::Unclear if a.summary.contention.or(b.summary.contention).is_some() => {
                    Reading::Withheld
                }
                Reading::Unclear => narrow().map_or(Reading::Unclear, Reading::Within),
                reading => reading,
            };
            Some(Self {
                workload,
                a,
                b,
                metric: &comparison.metric,
                ratio: comparison.ratio,
                reading,
                controlled: comparison.controlled,
                bound: comparison.bound,
                withheld: comparison.withheld.as_deref(),
            })
        };
        results
            .comparisons_of(workload, metric)
            .filter_map(pair)
            .collect()
    }

    /// The point's pairs that hold an entry against the baseline.
    pub fn with_baseline(
        results: &'a Results,
        workload: &'a Workload,
        metric: &Metric,
    ) -> Vec<Self> {
        let baseline = verdict::baseline(workload, &results.measured(workload));
        let mut pairs = Self::all(results, workload, metric);
        pairs.retain(|pair| baseline.is_some_and(|baseline| baseline.model == pair.b.model));
        pairs
    }

    /// The entry labelled `a` against the one labelled `b`, if the two were compared.
    pub fn between(
        results: &'a Results,
        workload: &'a Workload,
        metric: &Metric,
        a: &str,
        b: &str,
    ) -> Option<Self> {
        let pairs = Self::all(results, workload, metric).into_iter();
        let mut both_ways = pairs.flat_map(|pair| [pair, pair.reversed()]);
        both_ways.find(|pair| pair.a.model == a && pair.b.model == b)
    }

    pub fn reversed(self) -> Self {
        let reading = match self.reading {
            Reading::Better => Reading::Worse,
            Reading::Worse => Reading::Better,
            same => same,
        };
        Self {
            a: self.b,
            b: self.a,
            ratio: self.ratio.inverse(),
            reading,
            ..self
        }
    }

    pub fn has_entries_of(&self, other: &Pair<'_>) -> bool {
        self.a.model == other.a.model && self.b.model == other.b.model
    }

    /// How large the gap is, in either direction, as a logarithm. It is 0 unless one was shown.
    pub fn size(&self) -> f64 {
        if self.reading.is_decided() {
            self.ratio.value.ln().abs()
        } else {
            0.0
        }
    }

    /// How much better `a` did than `b`, as signed shares.
    pub fn gain(&self) -> Interval {
        gain(self.metric, self.ratio)
    }

    pub fn field(&self) -> String {
        self.reading.field(self.metric, self.ratio)
    }
}
