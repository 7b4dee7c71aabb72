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
    let each = results
        .cells
        .iter()
        .filter_map(|cell| cell.summary.contention);
    each.max_by(|a, b| a.side_and_share().1.total_cmp(&b.side_and_share().1))
}

/// Whether a good part of the pairs read so.
fn many(pairs: &[Pair<'_>], reading: Reading) -> bool {
    3 * pairs.iter().filter(|pair| pair.reading == reading).count() >= pairs.len().max(1)
}

pub fn line(results: &Results) -> String {
    let Some((fewest, most)) = rounds(results) else {
        return "Trust: none, as no round was finished.".to_owned();
    };
    let (facts, pairs) = (&results.environment.facts, headline_pairs(results));
    let loopback = fact(facts, "network") == Some("loopback");
    let shared = results.points.iter().any(|workload| workload.shared_cores);
    let contended = results
        .cells
        .iter()
        .filter(|cell| cell.summary.contention.is_some());
    let grave = [
        worst_contention(results).map(|worst| {
            let labels = few(contended.map(|cell| &cell.model));
            format!(
                "The run was contended: {}, and held back {labels}.",
                describe::contention(worst)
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
    let slight = [
        many(&pairs, Reading::Unclear).then(|| "Noise left many gaps unclear.".to_owned()),
        many(&pairs, Reading::Withheld).then(|| "Many gaps have no verdict.".to_owned()),
        drift.map(|drift| {
            format!(
                "The machine's speed drifted by {}; the servers took turns, and the ranges allow for it.",
                format::share(drift)
            )
        }),
    ];
    let [grave, slight] = [&grave[..], &slight].map(|doubts| {
        doubts
            .iter()
            .flatten()
            .map(String::as_str)
            .collect::<Vec<_>>()
    });
    let (level, mut doubts) = match (grave.is_empty(), slight.is_empty() && results.finished) {
        (false, _) => ("low", grave),
        (_, false) => ("fair", slight),
        _ => ("good", Vec::new()),
    };
    doubts.extend((!results.finished).then_some("The run did not finish."));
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
    doubts.insert(0, &first);
    doubts.join(" ")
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
        Some(Contention::Hypervisor { .. }) => {
            "Run it again later, or on dedicated cores.".to_owned()
        }
        Some(Contention::Quota { .. }) => "Lift the quota, and run it again.".to_owned(),
        None if results.finished
            && !adaptive
            && many(&headline_pairs(results), Reading::Unclear) =>
        {
            match rounds {
                1 => "Give --rounds 8 for verdicts.".to_owned(),
                _ => format!(
                    "With --rounds {} the ranges would be half as wide, or less.",
                    4 * rounds
                ),
            }
        }
        None if generator_could_have_more => {
            "More --load-cpus would let the rates themselves be compared.".to_owned()
        }
        None => return None,
    })
}
