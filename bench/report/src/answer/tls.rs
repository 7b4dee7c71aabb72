//! What TLS leaves of a gap that was measured in plain text too.

use ioduel_results::{Metric, Results, Unit, Workload};

use super::finding::{Finding, Priority};
use super::wording::gap;
use crate::measure::Measure;
use crate::reading::{Pair, Reading};
use crate::{figures, format};

pub fn findings(results: &Results) -> Vec<Finding<'_>> {
    let points = results.points.iter();
    points
        .filter_map(|workload| finding(results, workload))
        .collect()
}

fn finding<'a>(results: &'a Results, secure: &'a Workload) -> Option<Finding<'a>> {
    let mut points = results.points.iter();
    let plain = points.find(|workload| Some(&workload.point) == secure.plain.as_ref())?;
    let cpu = Measure::Metric(Metric::Cpu);
    let [before, after] = [plain, secure].map(|at| Pair::with_baseline(results, at, &cpu));
    let both = before.iter().filter_map(|before| {
        Some((
            before,
            after.iter().find(|after| after.has_entries_of(before))?,
        ))
    });
    // The largest lead, or failing that the largest lag.
    let rank = |pair: &Pair<'_>| (pair.reading == Reading::Better, pair.size());
    let (before, after) = both.max_by(|a, b| rank(a.0).partial_cmp(&rank(b.0)).expect("finite"))?;
    let (a, b) = (&before.a.model, &before.b.model);
    let [from, to] =
        [before.b, after.b].map(|cell| format::optional(figures::cpu(cell), Unit::Micros));
    let left = match after.reading {
        _ if !before.reading.is_decided() => {
            "There was no clear gap in plain text for it to narrow.".to_owned()
        }
        reading => {
            let was = format!("{a} used {} than {b} in plain text", gap(before).0);
            let share = (after.ratio.value - 1.0) / (before.ratio.value - 1.0);
            match (reading, gap(after)) {
                (Reading::Within(margin), _) => {
                    format!(
                        "{was}; with TLS at most {} of a gap is left.",
                        format::share(margin)
                    )
                }
                (Reading::Better | Reading::Worse, (amount, range)) if share > 0.0 => format!(
                    "{was} and {amount}{range} with TLS, so about {:.0}% of that gap is left.",
                    (share * 10.0).round() * 10.0
                ),
                (Reading::Better | Reading::Worse, (amount, range)) => {
                    format!("{was} but {amount}{range} with TLS, so the gap reverses.")
                }
                (Reading::Withheld, _) => format!("{was}; with TLS there is no verdict."),
                _ => format!(
                    "{was}; what TLS leaves of that is unclear{}.",
                    format::signed_range(after.ratio)
                ),
            }
        }
    };
    let sentence = format!("TLS took {b}'s CPU per request from {from} to {to}. {left}");
    Some(Finding::at(
        secure,
        Priority::Always,
        before.size(),
        &sentence,
    ))
}
