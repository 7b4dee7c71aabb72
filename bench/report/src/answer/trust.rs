//! How far the answer can be trusted, and the one thing that would most improve it.

use ioduel_results::{Contention, Results};

use crate::describe::{self, fact};
use crate::figures;
use crate::format::{self, counted};
use crate::reading::{Pair, Reading};

/// How each gap to the baseline reads, on the metric that its point is judged by. An entry without
/// figures counts as a gap with no verdict.
fn gaps(results: &Results) -> Vec<Reading> {
    let mut readings = Vec::new();
    for workload in results.shown_points() {
        let pairs = Pair::with_baseline(results, workload, workload.judged_metric());
        let missing = results
            .cells_of(workload)
            .count()
            .saturating_sub(1 + pairs.len());
        readings.extend(
            pairs
                .iter()
                .map(|pair| pair.reading)
                .chain(vec![Reading::Withheld; missing]),
        );
    }
    readings
}

/// The fewest and the most rounds that a point got.
fn rounds(results: &Results) -> Option<(usize, usize)> {
    let of_point = |workload| {
        results
            .measured(workload)
            .iter()
            .map(|cell| cell.rounds.len())
            .max()
    };
    let counts = || results.shown_points().filter_map(of_point);
    counts().min().zip(counts().max())
}

fn worst_contention(results: &Results) -> Option<Contention> {
    let each = results
        .shown_cells()
        .filter_map(|(_, cell)| cell.summary.contention);
    each.max_by(|a, b| a.side_and_share().1.total_cmp(&b.side_and_share().1))
}

pub fn line(results: &Results) -> String {
    let Some((fewest, most)) = rounds(results) else {
        return "Trust: none, as no round was finished.".to_owned();
    };
    let (facts, gaps) = (&results.environment.facts, gaps(results));
    let decided = gaps.iter().filter(|reading| !reading.is_open()).count();
    let doubts = [
        worst_contention(results)
            .map(|worst| format!("The run was contended: {}.", describe::contention(worst))),
        (most == 1).then(|| "One round gives no range, and so no verdict.".to_owned()),
        (fact(facts, "build") == Some("debug")).then(|| "It is a debug build.".to_owned()),
        (results.points.iter().any(|workload| {
            workload.shared_cores && figures::light_load(results, workload).is_none()
        }))
        .then(|| "Server and load shared a core.".to_owned()),
    ];
    let mut doubts: Vec<_> = doubts.into_iter().flatten().collect();
    let has_faults = results.shown_cells().any(|(_, cell)| cell.is_faulty());
    let level = match (decided, gaps.len()) {
        _ if !doubts.is_empty() => "low",
        (decided, all) if 2 * decided < all || all == 0 && has_faults => "low",
        (decided, all) if 5 * decided < 4 * all || has_faults || !results.finished => "fair",
        _ => "good",
    };
    doubts.extend((!results.finished).then(|| "The run did not finish.".to_owned()));
    let found = match (decided, gaps.len()) {
        (_, 0) => "measured".to_owned(),
        (1, 1) => "the gap is decided,".to_owned(),
        (0, _) => "no gap is decided,".to_owned(),
        (decided, all) => format!("{decided} of {all} gaps are decided,"),
    };
    let count = match fewest == most {
        true => counted(most as u64, "round"),
        false => format!("{fewest} to {most} rounds"),
    };
    let path = if fact(facts, "network") == Some("loopback") {
        "loopback"
    } else {
        "a network"
    };
    doubts.insert(
        0,
        format!(
            "Trust: {level}. {} in {count} over {path}.",
            format::capitalised(&found)
        ),
    );
    doubts.join(" ")
}

pub fn advice(results: &Results) -> Option<String> {
    let gaps = gaps(results);
    let unclear = gaps
        .iter()
        .filter(|&&reading| reading == Reading::Unclear)
        .count();
    let has_fixed_rounds = results.scenario.settings.contains_key("rounds");
    let advice = match worst_contention(results) {
        Some(Contention::OtherWork { .. }) => {
            "Stop that work, or avoid its cores with --server-cpus and --load-cpus."
        }
        Some(Contention::Hypervisor { .. }) => "Run it again later, or on dedicated cores.",
        Some(Contention::Quota { .. }) => "Lift the quota, and run it again.",
        None if !results.finished || 5 * unclear <= gaps.len() => return None,
        None if has_fixed_rounds => "Without --rounds, a run goes on until its gaps are decided.",
        None => "With four times the --budget, the ranges would be half as wide.",
    };
    Some(advice.to_owned())
}
