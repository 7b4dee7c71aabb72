//! Which of two changes is worth more, at one point.

use std::fmt;

use ioduel_results::{Change, Interval};

use super::scope::Scope;
use super::wording::subject;
use crate::format;
use crate::reading::{Pair, Reading};

pub struct Contest<'a> {
    pub scope: Scope<'a>,
    pub changes: [Measured<'a>; 2],
}

/// A change, with those of its pairs that have an interval.
pub struct Measured<'a> {
    name: &'a str,
    pub pairs: Vec<Pair<'a>>,
}

impl<'a> Contest<'a> {
    /// At the scope's first point.
    pub fn of(scope: &Scope<'a>, changes: [&'a Change; 2]) -> Option<Self> {
        let workload = *scope.points.first()?;
        let measure = |change: &'a Change| {
            let between =
                |[a, b]: &[String; 2]| Pair::between(scope.results, workload, &scope.metric, a, b);
            let mut pairs: Vec<_> = change.pairs.iter().filter_map(between).collect();
            pairs.retain(|pair| pair.reading != Reading::Withheld && pair.ratio.bounds().is_some());
            (!pairs.is_empty()).then_some(Measured {
                name: &change.name,
                pairs,
            })
        };
        Some(Self {
            scope: scope.at([workload]),
            changes: [measure(changes[0])?, measure(changes[1])?],
        })
    }
}

impl Measured<'_> {
    /// Each pair's ratio, turned over where that makes it at least 1.
    fn factors(&self) -> impl Iterator<Item = Interval> {
        let ratios = self.pairs.iter().map(|pair| pair.ratio);
        ratios.map(|ratio| {
            if ratio.value < 1.0 {
                ratio.inverse()
            } else {
                ratio
            }
        })
    }

    /// The least and the most by which the change may move the figure, as factors.
    fn bounds(&self) -> (f64, f64) {
        let bounds = || self.factors().filter_map(Interval::bounds);
        let least = bounds().map(|(low, _)| low).fold(f64::MAX, f64::min);
        (
            least.max(1.0),
            bounds().map(|(_, high)| high).fold(1.0, f64::max),
        )
    }

    /// `4.1x to 7.9x`, or `at most 20%` where no gap was shown.
    fn amount(&self) -> String {
        let words = |factor: f64, largest: f64| match largest {
            2.0.. => format::times(factor),
            _ => format!("{:.0}%", (factor - 1.0) * 100.0),
        };
        if !self.pairs.iter().all(|pair| pair.reading.is_decided()) {
            let (_, most) = self.bounds();
            return format!("at most {}", words(most, most));
        }
        let mut factors: Vec<_> = self.factors().map(|factor| factor.value).collect();
        factors.sort_by(f64::total_cmp);
        let largest = factors[factors.len() - 1];
        format::distinct([factors[0], largest].map(|factor| words(factor, largest))).join(" to ")
    }

    /// What the change does to the figure.
    fn verb(&self) -> &'static str {
        let all = |reading| self.pairs.iter().all(|pair| pair.reading == reading);
        match (all(Reading::Better), all(Reading::Worse)) {
            (true, _) => "improves",
            (_, true) => "worsens",
            _ => "moves",
        }
    }
}

impl fmt::Display for Contest<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, second] = &self.changes;
        let (larger, smaller) = match second.bounds().0 > first.bounds().1 {
            true => (second, first),
            false => (first, second),
        };
        let when = self.scope.when(self.scope.points.iter().copied());
        let (name, other) = (larger.name, smaller.name);
        let verdict = match (larger.bounds().0 - 1.0) / (smaller.bounds().1 - 1.0) {
            3.0.. => format!("{name} matters several times more than {other}{when}"),
            1.0.. => format!("{name} matters more than {other}{when}"),
            _ => format!("neither {name} nor {other} is shown to matter more{when}"),
        };
        formatter.write_str(&self.scope.sentence(&format!(
            "{verdict}: the first {} {} by {}, and the second {} it by {}",
            larger.verb(),
            subject(&self.scope.metric),
            larger.amount(),
            smaller.verb(),
            smaller.amount()
        )))
    }
}
