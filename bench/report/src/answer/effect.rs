//! What one change is worth: one pair of entries, followed over several points.

use std::fmt;

use ioduel_results::Workload;

use super::scope::Scope;
use super::wording::{clause, close, difference, largest, sequel};
use crate::reading::{Pair, Reading};
use crate::{format, sweep};

/// Below this ratio, a gain that is shown is still a small one.
const SMALL: f64 = 1.05;

pub struct Effect<'a> {
    pub scope: Scope<'a>,
    /// The change as the subject of a sentence; `None` for two entries that are merely compared.
    name: Option<&'a str>,
    /// The entry with the change against the one without it, at each point that has both.
    pub pairs: Vec<Pair<'a>>,
}

impl<'a> Effect<'a> {
    pub fn of(scope: &Scope<'a>, name: Option<&'a str>, [a, b]: [&str; 2]) -> Option<Self> {
        let between = |workload| Pair::between(scope.results, workload, &scope.metric, a, b);
        let pairs: Vec<_> = scope.points.iter().copied().filter_map(between).collect();
        (!pairs.is_empty()).then(|| Self {
            scope: scope.at(pairs.iter().map(|pair| pair.workload)),
            name,
            pairs,
        })
    }

    /// The pair that the first sentence quotes: the largest gain, or else the largest loss, or else
    /// the loosest tie.
    pub fn lead(&self) -> Pair<'a> {
        let loosest = close(&self.pairs).map(|(pairs, share)| Pair {
            reading: Reading::Within(share),
            ..pairs[0]
        });
        let decided =
            largest(&self.pairs, Reading::Better).or(largest(&self.pairs, Reading::Worse));
        decided.or(loosest).unwrap_or(self.pairs[0])
    }

    /// The points at which the pair reads so.
    fn points(&self, holds: impl Fn(Reading) -> bool) -> impl Iterator<Item = &'a Workload> {
        let pairs = self.pairs.iter().filter(move |pair| holds(pair.reading));
        pairs.map(|pair| pair.workload)
    }

    /// Those points as a phrase.
    fn when(&self, holds: impl Fn(Reading) -> bool) -> String {
        self.scope.when(self.points(holds))
    }

    /// One pair's point as a phrase, once the sentence has said what all of them have in common.
    fn place(&self, pair: &Pair<'_>) -> String {
        let is_one_sweep = self
            .pairs
            .iter()
            .all(|other| other.workload.shares_series_with(pair.workload));
        match is_one_sweep && !pair.workload.axes.is_empty() {
            true => sweep::along_series(pair.workload),
            false => sweep::when(pair.workload),
        }
    }

    fn count(&self, holds: impl Fn(Reading) -> bool) -> usize {
        self.points(holds).count()
    }

    fn first_sentence(&self) -> String {
        let lead = self.lead();
        let is_like_lead = |reading: Reading| match lead.reading {
            Reading::Within(_) => matches!(reading, Reading::Within(_)),
            own => reading == own,
        };
        let (when, is_of_several) = (self.when(is_like_lead), self.count(is_like_lead) > 1);
        let Some(name) = self.name else {
            let when = if lead.reading.is_decided() && is_of_several {
                format!(" {}", sweep::when(lead.workload))
            } else {
                when
            };
            return format!("{when}, {}", clause(&lead));
        };
        let either = self.scope.when_any(self.points(is_like_lead));
        let verdict = match lead.reading {
            Reading::Better => {
                // "Only" needs every other point to rule out a gain of this size.
                let may_pay = |reading| match reading {
                    Reading::Within(share) => share.ln_1p() > lead.size().max(SMALL.ln()) + 1e-9,
                    reading => reading.is_open(),
                };
                let is_limited =
                    self.count(is_like_lead) < self.pairs.len() && self.count(may_pay) == 0;
                let how = match (lead.size() < SMALL.ln(), is_limited) {
                    (true, true) => " a little, and only",
                    (true, false) => " a little",
                    (false, true) => " only",
                    (false, false) => "",
                };
                format!("{name} pays{how}{when}")
            }
            Reading::Worse => format!("{name} does not pay{either}"),
            Reading::Within(share) => format!("{name} makes {}{when}", difference(share)),
            Reading::Unclear | Reading::Withheld => {
                format!("this run cannot tell whether {name} pays{either}")
            }
        };
        let place = match lead.reading.is_decided() && is_of_several {
            true => format!(" {}", self.place(&lead)),
            false => String::new(),
        };
        format!("{verdict}: {}{place}", clause(&lead))
    }

    /// A clause for each way in which the other points differ from the lead.
    fn elsewhere(&self) -> Vec<String> {
        let lead = self.lead();
        let others = self
            .pairs
            .iter()
            .filter(|pair| pair.workload.point != lead.workload.point);
        let alike = others.filter(|pair| pair.reading == lead.reading && lead.reading.is_decided());
        let smallest = alike.copied().min_by(|a, b| a.size().total_cmp(&b.size()));
        let opposite =
            largest(&self.pairs, Reading::Worse).filter(|_| lead.reading == Reading::Better);
        let quoted = smallest.into_iter().chain(opposite);
        let mut clauses: Vec<_> = quoted
            .map(|pair| format!("{}, {}", self.place(&pair), sequel(&pair)))
            .collect();
        if let Some((_, share)) = close(&self.pairs).filter(|_| lead.reading.is_decided()) {
            let when = self.when(|reading| matches!(reading, Reading::Within(_)));
            clauses.push(format!(
                "{}, they are within {}",
                when.trim(),
                format::share(share)
            ));
        }
        if self.count(Reading::is_open) > 0 && !lead.reading.is_open() {
            clauses.push(format!(
                "{}, the run cannot tell",
                self.when(Reading::is_open).trim()
            ));
        }
        clauses
    }
}

impl fmt::Display for Effect<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.scope.sentence(&self.first_sentence()))?;
        let elsewhere = self.elsewhere();
        if !elsewhere.is_empty() {
            write!(
                formatter,
                " {}.",
                format::capitalised(&elsewhere.join("; "))
            )?;
        }
        let decided: Vec<_> = self
            .pairs
            .iter()
            .filter(|pair| pair.reading.is_decided())
            .collect();
        let flip = decided.array_windows().find(|[before, after]| {
            before.reading != after.reading && before.workload.shares_series_with(after.workload)
        });
        if let Some([before, after]) = flip {
            let [before, after] = [before, after].map(|pair| sweep::place(pair.workload));
            write!(
                formatter,
                " The ranking flips between {before} and {after}."
            )?;
        }
        let is_controlled = self.pairs.iter().all(|pair| pair.controlled);
        if self.name.is_some() && is_controlled && !self.lead().reading.is_open() {
            formatter.write_str(" The two differ in nothing else.")?;
        }
        Ok(())
    }
}
