//! What may be said of a comparison. Sentences and tables both take their verdicts from here, and
//! nothing here decides one: that is the statistics' part.

use ioduel_results::stats::verdict;
use ioduel_results::{Cell, Comparison, Interval, Results, Verdict, Workload};

use crate::format;
use crate::measure::Measure;

/// Of the first entry of a pair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Better,
    Worse,
    /// Neither exceeds the other by more than this share.
    Within(f64),
    /// The interval is too wide.
    Unclear,
    /// Something other than the interval stands in the way.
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

    pub fn is_decided(self) -> bool {
        matches!(self, Self::Better | Self::Worse)
    }

    /// For a table.
    pub fn field(self, ratio: Interval) -> String {
        let (amount, range) = format::unsigned(ratio);
        match self {
            Self::Better => format!("{amount} better{range}"),
            Self::Worse => format!("{amount} worse{range}"),
            Self::Within(share) => format!("within {}", format::share(share)),
            Self::Unclear if ratio.bounds().is_some() => {
                format!("unclear{}", format::signed_range(ratio))
            }
            Self::Unclear | Self::Withheld => {
                format!("{}, no verdict", format::percent(ratio.value))
            }
        }
    }
}

/// The most by which either may exceed the other, rounded up to what is printed.
fn farthest(ratio: Interval) -> Option<f64> {
    let (low, high) = ratio.bounds()?;
    let share = high.max(low.recip()) - 1.0;
    let steps = if share < 0.009 { 1000.0 } else { 100.0 };
    Some((share * steps).ceil().max(1.0) / steps)
}

#[derive(Clone)]
pub struct Pair<'a> {
    pub workload: &'a Workload,
    pub a: &'a Cell,
    pub b: &'a Cell,
    pub comparison: &'a Comparison,
    pub measure: Measure,
    /// `a` over `b`, in the measure's terms.
    pub ratio: Interval,
    pub reading: Reading,
}

impl<'a> Pair<'a> {
    /// The point's pairs, in the order that they were fixed in.
    pub fn all(results: &'a Results, workload: &'a Workload, measure: &Measure) -> Vec<Self> {
        let cells = results.measured(workload);
        let cell = |label: &String| cells.iter().copied().find(|cell| cell.model == *label);
        let here = results.comparisons.iter().filter(|comparison| {
            comparison.metric == *measure.metric() && comparison.point == workload.point
        });
        let pair = |comparison: &'a Comparison| {
            let (a, b) = (cell(&comparison.a)?, cell(&comparison.b)?);
            // A little wider than a tie still says something, if a tie would have been earned.
            let narrow = farthest(comparison.ratio).filter(|&share| {
                share <= 2.0 * comparison.metric.margin(workload)
                    && verdict::objection(workload, &comparison.metric, (a, b), Verdict::Tie)
                        .is_none()
            });
            let reading = match (Reading::of(comparison), narrow) {
                (Reading::Unclear, _)
                    if a.summary.contention.or(b.summary.contention).is_some() =>
                {
                    Reading::Withheld
                }
                (Reading::Unclear, Some(share)) => Reading::Within(share),
                (reading, _) => reading,
            };
            Some(Self {
                workload,
                a,
                b,
                comparison,
                measure: measure.clone(),
                ratio: measure.ratio(comparison.ratio),
                reading,
            })
        };
        here.filter_map(pair).collect()
    }

    /// Those that hold an entry against the baseline.
    pub fn with_baseline(
        results: &'a Results,
        workload: &'a Workload,
        measure: &Measure,
    ) -> Vec<Self> {
        let baseline = verdict::baseline(workload, &results.measured(workload));
        let mut pairs = Self::all(results, workload, measure);
        pairs.retain(|pair| baseline.is_some_and(|baseline| baseline.model == pair.b.model));
        pairs
    }

    /// The same two entries at the same point, by another measure.
    pub fn by(&self, results: &'a Results, measure: &Measure) -> Option<Self> {
        Self::all(results, self.workload, measure)
            .into_iter()
            .find(|other| other.has_entries_of(self))
    }

    pub fn has_entries_of(&self, other: &Pair<'_>) -> bool {
        self.a.model == other.a.model && self.b.model == other.b.model
    }

    /// How large the effect is, in either direction. It is 0 unless one was shown.
    pub fn size(&self) -> f64 {
        if self.reading.is_decided() {
            self.ratio.value.ln().abs()
        } else {
            0.0
        }
    }

    pub fn field(&self) -> String {
        self.reading.field(self.ratio)
    }
}
