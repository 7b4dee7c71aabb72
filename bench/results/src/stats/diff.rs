//! Two stored runs. They share no rounds, so whatever else differed between the days is in the ratio.

use super::gate::Gate;
use super::verdict;
use crate::{Cell, Comparison, Interval, Metric, Results, Verdict, Workload};

pub struct Change<'a> {
    pub workload: &'a Workload,
    /// New over old.
    pub direct: Comparison,
    /// The same after dividing each round by the control's, which takes out the day's speed.
    pub controlled: Option<Comparison>,
    pair: (&'a Cell, &'a Cell),
}

impl Change<'_> {
    pub fn preferred(&self) -> &Comparison {
        self.controlled.as_ref().unwrap_or(&self.direct)
    }

    pub fn gate(&self, percent: f64) -> Gate {
        if self.preferred().withheld.is_some() {
            return Gate::CannotTell;
        }
        Gate::of(
            self.workload,
            &self.direct.metric,
            self.pair,
            self.preferred().ratio,
            percent,
        )
    }
}

/// The cells that both runs hold, on `metric` or else on each point's own.
pub fn changes<'a>(
    old: &'a Results,
    new: &'a Results,
    metric: Option<&Metric>,
    control: Option<&str>,
    margin: Option<f64>,
) -> Vec<Change<'a>> {
    let mut shared = Vec::new();
    for after in new
        .points
        .iter()
        .filter(|workload| metric.is_none_or(|metric| metric.applies(workload)))
    {
        let Some(before) = old.points.iter().find(|before| before.point == after.point) else {
            continue;
        };
        shared.extend(
            new.measured(after)
                .into_iter()
                .filter_map(|cell| Some((before, after, old.cell(before, &cell.model)?, cell))),
        );
    }
    let count = shared.len();
    let change = |(before, after, was, now): (&Workload, &'a Workload, &'a Cell, &'a Cell)| {
        let metric = metric.unwrap_or(&after.metric);
        let alpha = verdict::alpha(after, count);
        let margin = margin.map_or(metric.margin(after), |percent| percent / 100.0);
        let judge = |ratio| verdict::judge(after, metric, (now, was), ratio, margin);
        let direct = Interval::unpaired(
            &metric.values(after, now),
            &metric.values(before, was),
            alpha,
        )?;
        let control = control.unwrap_or(&after.baseline);
        let controlled = new
            .cell(after, control)
            .zip(old.cell(before, control))
            .filter(|_| now.model != control)
            .and_then(|(ours, theirs)| {
                Interval::unpaired(
                    &verdict::ratios(after, metric, now, ours),
                    &verdict::ratios(before, metric, was, theirs),
                    alpha,
                )
            });
        // A share of each day's peak is not one rate. Only the control can make up for that.
        let rates = before
            .offered_rate
            .zip(after.offered_rate)
            .map_or(1.0, |(old, new)| new as f64 / old as f64);
        let unlike = ((rates - 1.0).abs() > 0.03)
            .then(|| "the runs offered different rates; give both the same --rate".to_owned());
        let direct = if unlike.is_some() {
            Comparison {
                verdict: Verdict::Unclear,
                withheld: unlike,
                ..judge(direct)
            }
        } else {
            judge(direct)
        };
        Some(Change {
            workload: after,
            direct,
            controlled: controlled.map(judge),
            pair: (now, was),
        })
    };
    shared.into_iter().filter_map(change).collect()
}
