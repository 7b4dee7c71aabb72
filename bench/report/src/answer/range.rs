//! The figures themselves at one point, from the best to the worst.

use std::fmt;

use ioduel_results::{Cell, Interval, Metric, Unit};

use super::scope::Scope;
use super::wording::subject;
use crate::format::{self, rough};

pub struct Range<'a> {
    pub scope: Scope<'a>,
    /// The entries without faults, the best first.
    figures: Vec<(&'a Cell, Interval)>,
}

impl<'a> Range<'a> {
    /// At the scope's first point.
    pub fn of(scope: Scope<'a>) -> Option<Self> {
        let workload = scope.points.first()?;
        let sound = scope
            .results
            .measured(workload)
            .into_iter()
            .filter(|cell| !cell.is_faulty() && cell.limit_reached.is_none());
        let mut figures: Vec<_> = sound
            .filter_map(|cell| Some((cell, scope.metric.interval(workload, cell)?)))
            .collect();
        figures.sort_by(|(_, a), (_, b)| a.value.total_cmp(&b.value));
        if scope.metric.higher_is_better() {
            figures.reverse();
        }
        (!figures.is_empty()).then_some(Self { scope, figures })
    }
}

impl fmt::Display for Range<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scope, figures } = self;
        let ((best, first), (worst, last)) = (figures[0], figures[figures.len() - 1]);
        let (best, worst, unit) = (&best.model, &worst.model, scope.metric.unit());
        let (when, subject) = (scope.when([scope.points[0]]), subject(&scope.metric));
        let [from, to] = [first, last].map(|figure| rough(figure.value, unit));
        let words = match (&scope.metric, figures.len()) {
            (Metric::SloRate, 1) => format!("{best} holds {}", format::bounded(first, unit)),
            (Metric::SloRate, _) => format!("{best} holds {from} and {worst} {to}"),
            (_, 1) => format!("{subject} of {best} is {}", format::bounded(first, unit)),
            _ => format!("{subject} runs from {from} for {best} to {to} for {worst}"),
        };
        let lows: Option<Vec<_>> = figures.iter().map(|(_, figure)| figure.low).collect();
        let is_everyone = figures.len() == scope.results.cells_of(scope.points[0]).count();
        let inference = match (&scope.metric, lows) {
            (Metric::BytesPerConnection, _) => {
                let millions = [first, last].map(|figure| rough(figure.value * 1e6, Unit::Bytes));
                format!(
                    ", so a million would take {}",
                    format::distinct(millions).join(" to ")
                )
            }
            (Metric::SloRate, Some(lows)) if lows.len() > 1 && is_everyone => {
                format!(
                    "; up to {}, any of them will do",
                    rough(lows.into_iter().fold(f64::MAX, f64::min), unit)
                )
            }
            _ => String::new(),
        };
        formatter.write_str(&scope.sentence(&format!("{when}, {words}{inference}")))
    }
}
