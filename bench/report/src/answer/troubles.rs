//! What went wrong, or makes the figures mean something other than they seem to. Each kind gets one
//! sentence, however many entries and points it touched.

use ioduel_results::{Cell, Limit, Metric, Results, Unit, Workload};

use super::finding::{Finding, Priority, whereabouts};
use super::waits::{bare_sync, timers, waiting};
use super::wording::was;
use crate::format::{self, few, list};
use crate::measure::Measure;
use crate::reading::Pair;
use crate::{caveats, figures, sweep};

type Placed<'a> = (&'a Workload, &'a Cell);

pub fn findings<'a>(results: &Results) -> Vec<Finding<'a>> {
    let first = [
        failures(results),
        faults(results),
        overload(results),
        unavailable(results),
        timers(results),
        waiting(results),
    ];
    let last = [
        unknown_costs(results),
        generator(results),
        crowded_upstream(results),
        bare_sync(results),
        stand_in(results),
    ]
    .into_iter()
    .flatten()
    .chain(withheld(results));
    let first = first.into_iter().flatten().map(Finding::trouble);
    first
        .chain(last.map(|sentence| Finding::remark(Priority::Always, sentence)))
        .collect()
}

fn cells(results: &Results, holds: impl Fn(&Workload, &Cell) -> bool) -> Vec<Placed<'_>> {
    let points = results.points.iter();
    let cells =
        points.flat_map(|workload| results.cells_of(workload).map(move |cell| (workload, cell)));
    cells
        .filter(|(workload, cell)| holds(workload, cell))
        .collect()
}

fn labels(cells: &[Placed<'_>]) -> String {
    few(cells.iter().map(|(_, cell)| &cell.model))
}

/// The labels after the first cell's.
fn others(cells: &[Placed<'_>]) -> Option<String> {
    let labels = format::distinct(cells.iter().map(|(_, cell)| &cell.model));
    (labels.len() > 1).then(|| few(&labels[1..]))
}

fn failures(results: &Results) -> Option<String> {
    let failed = cells(results, |_, cell| cell.failure.is_some());
    let (_, first) = failed.first()?;
    let own = failed.iter().filter(|(_, cell)| cell.model == first.model);
    let places = whereabouts(results, own.map(|(workload, _)| *workload));

    let also = others(&failed).map_or_else(String::new, |others| format!(" {others} failed too."));
    Some(format!(
        "{} failed{places}: {}.{also}",
        first.model,
        format::shortened(first.failure.as_ref()?)
    ))
}

fn faults(results: &Results) -> Option<String> {
    let faulty = cells(results, |_, cell| {
        cell.failure.is_none() && !cell.summary.faults.is_empty()
    });
    let &(workload, first) = faulty.first()?;
    let places = whereabouts(results, [workload]);
    let there = if places.is_empty() { "" } else { " there" };
    let also = others(&faulty).map_or_else(String::new, |others| {
        format!(" The same goes for {others}.")
    });
    Some(format!(
        "{} had {}{places}, so it wins nothing{there}.{also}",
        first.model,
        few(&first.summary.faults)
    ))
}

fn unavailable(results: &Results) -> Option<String> {
    let first = results.unavailable.first()?;
    let models = few(results.unavailable.iter().map(|missing| &missing.model));
    let alike = results
        .unavailable
        .iter()
        .all(|missing| missing.reason == first.reason);
    let whose = if alike {
        ":".to_owned()
    } else {
        format!(". For {}:", first.model)
    };
    let verb =
        was(format::distinct(results.unavailable.iter().map(|missing| &missing.model)).len());
    let missed = |workload: &&Workload| {
        results
            .unavailable
            .iter()
            .any(|missing| missing.is_at(workload))
    };
    let place = match whereabouts(results, results.points.iter().filter(missed)) {
        places if places.is_empty() => " here".to_owned(),
        places => places,
    };
    Some(format!(
        "{models} {verb} unavailable{place}{whose} {}.",
        first.reason.trim_end_matches('.')
    ))
}

/// Entries that fell behind an offered rate, or nearly did.
fn overload(results: &Results) -> Option<String> {
    let offered = |workload: &Workload| {
        format::optional(
            workload.offered_rate.map(|rate| rate as f64),
            Unit::PerSecond,
        )
    };
    let limited = |limits: &[Limit]| {
        cells(results, |workload, cell| {
            workload.offered_rate.is_some()
                && cell
                    .summary
                    .limited_by
                    .is_some_and(|limit| limits.contains(&limit))
        })
    };
    // A server that spins is always busy, so the strain must show in its latency too.
    let strained = cells(results, |workload, cell| {
        let best = results
            .measured(workload)
            .iter()
            .filter_map(|cell| cell.summary.latency_us.mean)
            .reduce(f64::min);
        let slower = |factor: f64| {
            cell.summary
                .latency_us
                .mean
                .zip(best)
                .is_some_and(|(own, best)| own >= factor * best)
        };
        let nearly = cell.summary.limited_by == Some(Limit::Rate)
            && figures::server_busy(cell).is_some_and(|busy| busy >= 0.9);
        workload.offered_rate.is_some()
            && (caveats::is_saturated(cell) && slower(1.5) || nearly && slower(4.0))
    });
    let behind = limited(&[Limit::Server, Limit::Both, Limit::Neither]);
    let clause = |cells: &[Placed<'_>], words: &dyn Fn(String, String) -> String| {
        let rates = format::distinct(cells.iter().map(|(workload, _)| offered(workload)));
        let at = |rate: &String| {
            let here: Vec<_> = cells
                .iter()
                .copied()
                .filter(|(workload, _)| offered(workload) == *rate)
                .collect();
            labels(&here)
        };
        // Whoever fails at one rate fails at the higher ones too.
        let mut steps: Vec<_> = rates.iter().map(|rate| (at(rate), rate.clone())).collect();
        steps.dedup_by(|later, earlier| later.0 == earlier.0);
        steps
            .into_iter()
            .take(2)
            .map(|(labels, rate)| words(labels, rate))
            .collect::<Vec<_>>()
    };
    let clauses = [
        clause(&behind, &|labels, rate| {
            format!("{labels} could not keep up with {rate}")
        }),
        clause(&strained, &|labels, rate| {
            format!("{labels} could barely keep up with {rate}")
        }),
        clause(&limited(&[Limit::Load]), &|labels, rate| {
            format!("the load generator could not offer {rate} to {labels}")
        }),
        clause(&limited(&[Limit::Upstream]), &|labels, rate| {
            format!("the upstream could not answer {rate} through {labels}")
        }),
    ]
    .concat();
    let places = whereabouts(
        results,
        behind
            .iter()
            .chain(&strained)
            .chain(&limited(&[Limit::Load, Limit::Upstream]))
            .map(|(workload, _)| *workload),
    );
    let places = if results
        .points
        .iter()
        .any(|workload| !workload.axes.is_empty())
    {
        ""
    } else {
        &places
    };
    (!clauses.is_empty()).then(|| format!("{}{places}, so requests queued.", clauses.join("; ")))
}

fn unknown_costs(results: &Results) -> Option<String> {
    let unseen = cells(results, |_, cell| cell.costs_unknown.is_some());
    let why = unseen.first()?.1.costs_unknown.as_ref()?;
    Some(format!(
        "The CPU time and memory of {} are unknown: {}.",
        labels(&unseen),
        why.trim_end_matches('.')
    ))
}

fn generator(results: &Results) -> Option<String> {
    let by_rate = sweep::all(results).into_iter().filter(|series| {
        series[0].metric == Metric::Rate
            && !series
                .iter()
                .any(|workload| workload.upstream_shares_load_cores())
    });
    let (limited, free): (Vec<_>, Vec<_>) =
        by_rate.partition(|series| Measure::of(results, series) == Measure::PerCpuSecond);
    let places = if free.is_empty() {
        String::new()
    } else {
        whereabouts(results, limited.concat())
    };
    let by_upstream = |workload: &&Workload| {
        let mut cells = results.cells_of(workload);
        cells.any(|cell| cell.summary.limited_by == Some(Limit::Upstream))
    };
    let side = match limited.iter().flatten().any(by_upstream) {
        true => "upstream",
        false => "load generator",
    };
    (!limited.is_empty()).then(|| format!("The {side} limited the rate{places}, so requests are counted per second of the server's CPU."))
}

fn crowded_upstream(results: &Results) -> Option<String> {
    let points = results.points.iter();
    let crowded: Vec<_> = points
        .filter(|workload| workload.upstream_shares_load_cores())
        .collect();
    let latencies = match crowded.iter().any(|workload| workload.open_loop) {
        true => " Latencies include waits for that core.",
        false => "",
    };
    (!crowded.is_empty()).then(|| format!(
        "The upstream shared the load generator's core{}, so the answer rests on the server's CPU per request, not on its rate.{latencies}",
        whereabouts(results, crowded)
    ))
}

/// Says so where another percentile is judged than the one that was asked for.
fn stand_in(results: &Results) -> Option<String> {
    sweep::all(results).into_iter().find_map(|series| {
        let (workload, measure) = (series[0], Measure::of(results, &series));
        let why = workload
            .metric
            .objection(workload, results.measured(workload).first()?)?;
        (*measure.metric() != workload.metric).then(|| {
            format!(
                "The {} is what could be judged{}: {why}.",
                measure.label(),
                whereabouts(results, series)
            )
        })
    })
}

/// The reasons for missing verdicts that no other sentence gives.
fn withheld(results: &Results) -> Vec<String> {
    let mut reasons = Vec::new();
    for series in sweep::all(results) {
        let measure = Measure::of(results, &series);
        for workload in series
            .into_iter()
            .filter(|workload| workload.is_answerable())
        {
            let told =
                |cell: &Cell| !cell.summary.faults.is_empty() || cell.summary.contention.is_some();
            let pairs = Pair::with_baseline(results, workload, &measure);
            let untold = pairs.iter().filter(|pair| !told(pair.a) && !told(pair.b));
            reasons.extend(untold.filter_map(|pair| {
                Some((
                    pair.comparison.withheld.as_ref()?,
                    workload,
                    &pair.a.model,
                    &pair.b.model,
                ))
            }));
        }
    }
    let sentence = |why: &String| {
        let pairs = || reasons.iter().filter(|(own, ..)| *own == why);
        let (labels, references) = (
            few(pairs().map(|pair| pair.2)),
            format::distinct(pairs().map(|pair| pair.3)),
        );
        format!(
            "No verdict on {labels} against {}{}: {}.",
            list(&references),
            whereabouts(results, pairs().map(|pair| pair.1)),
            why.trim_end_matches('.')
        )
    };
    format::distinct(reasons.iter().map(|(why, ..)| *why))
        .into_iter()
        .take(2)
        .map(sentence)
        .collect()
}
