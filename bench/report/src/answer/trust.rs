//! How far the run can be trusted, and the one thing that would most improve it.

use ioduel_results::{Contention, Results, stats};

use crate::describe::{self, fact};
use crate::format::{self, counted, few};
use crate::measure::Measure;
use crate::reading::{Pair, Reading};
use crate::sweep;

/// Every entry against the baseline, by what the answer judges.
fn headline_pairs(results: &Results) -> Vec<Pair<'_>> {
    let mut pairs = Vec::new();
    for series in sweep::all(results) {
        let measure = Measure::of(results, &series);
        pairs.extend(
            series
                .into_iter()
                .flat_map(|workload| Pair::with_baseline(results, workload, &measure)),
        );
    }
    pairs
}

/// The fewest and the most rounds that a point got.
fn rounds(results: &Results) -> Option<(usize, usize)> {
    let counts = || {
        results.points.iter().filter_map(|workload| {
            results
                .measured(workload)
                .iter()
                .map(|cell| cell.rounds.len())
                .max()
        })
    };
    counts().min().zip(counts().max())
}

fn worst_contention(results: &Results) -> Option<Contention> {
    let share = |contention: &Contention| match *contention {
        Contention::OtherWork { share, .. } | Contention::Quota { share, .. } => share,
    };
    let each = results
        .cells
        .iter()
        .filter_map(|cell| cell.summary.contention);
    each.max_by(|a, b| share(a).total_cmp(&share(b)))
}

/// Whether more rounds are all that a good part of the verdicts lack.
fn is_vague(pairs: &[Pair<'_>]) -> bool {
    3 * pairs
        .iter()
        .filter(|pair| pair.reading == Reading::Unclear)
        .count()
        >= pairs.len().max(1)
}

pub fn line(results: &Results) -> String {
    let Some((fewest, most)) = rounds(results) else {
        return "Trust: none, as no round was finished.".to_owned();
    };
    let (facts, pairs) = (&results.environment.facts, headline_pairs(results));
    let loopback = fact(facts, "network") == Some("loopback");
    let shared = loopback
        && results
            .environment
            .load_hosts
            .iter()
            .any(|load| fact(load, "used_cpus") == fact(facts, "used_cpus"));
    let contended = results
        .cells
        .iter()
        .filter(|cell| cell.summary.contention.is_some());
    let grave = [
        worst_contention(results).map(|worst| {
            format!(
                "The run was contended: {}, which held back {}.",
                describe::contention(worst),
                few(contended.map(|cell| &cell.model))
            )
        }),
        (most == 1).then(|| "One round gives no interval, and so no verdict.".to_owned()),
        (fact(facts, "build") == Some("debug")).then(|| "It is a debug build.".to_owned()),
        shared.then(|| "Server and load shared a core.".to_owned()),
    ];
    let drift = results
        .points
        .iter()
        .filter_map(|workload| stats::drift(results, workload))
        .reduce(f64::max);
    let doubts = [
        (!results.finished).then(|| "The run did not finish.".to_owned()),
        (most > 1 && is_vague(&pairs)).then(|| "Noise left many gaps unclear.".to_owned()),
        drift.map(|drift| {
            format!(
                "The machine's speed drifted by {}, which moves the figures more than the gaps.",
                format::share(drift)
            )
        }),
    ];
    let level = match (
        grave.iter().any(Option::is_some),
        doubts.iter().any(Option::is_some),
    ) {
        (true, _) => "low",
        (_, true) => "fair",
        _ => "good",
    };
    let count = if fewest == most {
        counted(most as u64, "round")
    } else {
        format!("{fewest} to {most} rounds")
    };
    let redone = match results.redone_rounds {
        0 => String::new(),
        count => format!(" ({count} redone after a suspension)"),
    };
    let scope = if loopback {
        "on this machine, with no real network"
    } else {
        "on these machines"
    };
    let first = format!("Trust: {level}, from {count}{redone} {scope}.");
    [first]
        .into_iter()
        .chain(grave.into_iter().chain(doubts).flatten())
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn advice(results: &Results) -> Option<String> {
    let (facts, (_, rounds)) = (&results.environment.facts, rounds(results)?);
    let cpus: usize = fact(facts, "cpus")
        .and_then(|count| count.parse().ok())
        .unwrap_or(0);
    let generator_could_have_more = sweep::all(results).iter().any(|series| {
        Measure::of(results, series) == Measure::PerCpuSecond
            && cpus > 2 * (series[0].server_cpus + series[0].load_threads)
    });
    // With --precision the run's own note says what is lacking.
    let adaptive = results
        .points
        .iter()
        .any(|workload| workload.looks.is_some());
    Some(match worst_contention(results) {
        Some(Contention::OtherWork { .. }) => {
            "Stop that work, or avoid its cores with --server-cpus and --load-cpus.".to_owned()
        }
        Some(Contention::Quota { .. }) => "Lift the quota, and run it again.".to_owned(),
        None if results.finished && !adaptive && is_vague(&headline_pairs(results)) => match rounds
        {
            1 => "Give --rounds 8 for verdicts.".to_owned(),
            _ => format!(
                "With --rounds {} the ranges would be half as wide, or less.",
                4 * rounds
            ),
        },
        None if generator_could_have_more => {
            "More --load-cpus would let the rates themselves be compared.".to_owned()
        }
        None => return None,
    })
}
