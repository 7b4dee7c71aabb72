//! Which entries are compared, and when a difference may be called one.

use super::{agreement, controlled};
use crate::{
    ALPHA, Cell, Comparison, Interval, Limit, Metric, ROUNDS_TO_SAMPLE_PLACEMENT, Side, Unit,
    Verdict, Workload,
};

/// The pairs, fixed before any figure is seen: related entries, those that the scenario asks about,
/// then each entry against the baseline. The flag says which are controlled.
pub fn pairs<'a>(workload: &Workload, cells: &[&'a Cell]) -> Vec<(&'a Cell, &'a Cell, bool)> {
    let baseline = baseline(workload, cells);
    let first_of = |model| {
        baseline
            .iter()
            .chain(cells)
            .find(|cell| cell.program.model_name() == Some(model))
            .copied()
    };
    let mut pairs: Vec<(&Cell, &Cell, bool)> = Vec::new();
    let mut add = |a: &'a Cell, b: &'a Cell, controlled| {
        let (a, b) = if baseline.is_some_and(|baseline| baseline.model == a.model) {
            (b, a)
        } else {
            (a, b)
        };
        let is_known = |(x, y, _): &(&Cell, &Cell, bool)| {
            [[&a.model, &b.model], [&b.model, &a.model]].contains(&[&x.model, &y.model])
        };
        if a.model != b.model && !pairs.iter().any(is_known) {
            pairs.push((a, b, controlled));
        }
    };
    for &cell in cells {
        let Some(model) = cell.program.model_name() else {
            continue;
        };
        // A variant is held against the first entry of its model, and that one against its twin.
        let sibling = first_of(model).filter(|first| first.model != cell.model);
        if let Some(other) = sibling.or_else(|| first_of(cell.traits.as_ref()?.twin.as_deref()?)) {
            add(
                cell,
                other,
                controlled::differ_in_one_thing(workload, cell, other),
            );
        }
    }
    for labels in &workload.pairs {
        let find = |label: &String| cells.iter().copied().find(|cell| cell.model == *label);
        if let [Some(a), Some(b)] = labels.each_ref().map(find) {
            add(
                a,
                b,
                are_related(a, b) && controlled::differ_in_one_thing(workload, a, b),
            );
        }
    }
    if let Some(baseline) = baseline {
        cells.iter().for_each(|cell| add(cell, baseline, false));
    }
    pairs
}

/// Whether they are entries of one model, or of a model and its twin.
fn are_related(a: &Cell, b: &Cell) -> bool {
    let leads_to = |from: &Cell, to: &Cell| {
        let twin = from
            .traits
            .as_ref()
            .and_then(|traits| traits.twin.as_deref());
        [from.program.model_name(), twin].contains(&to.program.model_name())
    };
    leads_to(a, b) || leads_to(b, a)
}

/// The baseline, or the first entry if that has no figures.
pub fn baseline<'a>(workload: &Workload, cells: &[&'a Cell]) -> Option<&'a Cell> {
    cells
        .iter()
        .find(|cell| cell.model == workload.baseline)
        .or(cells.first())
        .copied()
}

/// The chance of error that each of a point's `count` comparisons may spend.
pub fn alpha(workload: &Workload, count: usize) -> f64 {
    let share = workload
        .error_share
        .filter(|share| (1e-12..1.0).contains(share));
    ALPHA * share.unwrap_or(1.0) / count.max(1) as f64
}

/// `a` over `b` in each round that both finished.
pub fn ratios(workload: &Workload, metric: &Metric, a: &Cell, b: &Cell) -> Vec<f64> {
    if [a, b]
        .iter()
        .any(|cell| metric.is_incomplete(workload, cell))
    {
        return Vec::new();
    }
    let ratio = |ours: &crate::Round| {
        let theirs = b.rounds.iter().find(|round| round.round == ours.round)?;
        Some(metric.value(workload, a, ours)? / metric.value(workload, b, theirs)?)
    };
    a.rounds.iter().filter_map(ratio).collect()
}

pub fn compare(
    workload: &Workload,
    metric: &Metric,
    a: &Cell,
    b: &Cell,
    alpha: f64,
) -> Option<Comparison> {
    let ratio = Interval::of(&ratios(workload, metric, a, b), alpha)?;
    Some(judge(
        workload,
        metric,
        (a, b),
        ratio,
        metric.margin(workload),
    ))
}

pub fn judge(
    workload: &Workload,
    metric: &Metric,
    (a, b): (&Cell, &Cell),
    ratio: Interval,
    margin: f64,
) -> Comparison {
    let plain = by_interval(ratio, margin, metric.higher_is_better());
    let withheld = objection(workload, metric, (a, b), plain);
    let verdict = if withheld.is_some() {
        Verdict::Unclear
    } else {
        plain
    };
    let winner = [(Verdict::A, a), (Verdict::B, b)]
        .into_iter()
        .find(|(wins, _)| *wins == verdict);
    Comparison {
        a: a.model.clone(),
        b: b.model.clone(),
        point: workload.point.clone(),
        metric: metric.clone(),
        ratio,
        verdict,
        controlled: false,
        bound: winner.is_some_and(|(_, cell)| held_back(metric, cell).is_some()),
        withheld,
    }
}

pub fn by_interval(ratio: Interval, margin: f64, higher_is_better: bool) -> Verdict {
    match ratio.bounds() {
        Some((low, high)) if low >= 1.0 / (1.0 + margin) && high <= 1.0 + margin => Verdict::Tie,
        Some((low, high)) if low > 1.0 || high < 1.0 => {
            if (low > 1.0) == higher_is_better {
                Verdict::A
            } else {
                Verdict::B
            }
        }
        _ => Verdict::Unclear,
    }
}

/// How the load or the upstream limited this figure, if it did.
fn held_back(metric: &Metric, cell: &Cell) -> Option<Limit> {
    let (summary, is_latency) = (&cell.summary, metric.percentile().is_some());
    let limit = match summary
        .contention
        .map(|contention| contention.side_and_share())
    {
        Some((Side::Load, _)) if is_latency || summary.server_busy >= Some(0.9) => Limit::Both,
        Some((Side::Load, _)) => Limit::Load,
        _ => summary.bottleneck?,
    };
    let depends_on_load = metric.higher_is_better() || is_latency;
    (depends_on_load && limit.is_outside_the_server()).then_some(limit)
}

/// Contention that both met alike can only hide a gap. It allows a win, but no tie.
fn is_contended(metric: &Metric, (winner, loser): (&Cell, &Cell), verdict: Verdict) -> bool {
    const ALIKE: f64 = 0.05;
    let lost = |cell: &Cell| {
        cell.summary
            .stalls
            .map_or(0.0, |stalls| stalls.server + stalls.load)
    };
    let is_timed = matches!(metric.unit(), Unit::PerSecond | Unit::Micros);
    is_timed
        && loser.summary.contention.is_some()
        && (verdict == Verdict::Tie || lost(loser) > lost(winner) + ALIKE)
}

/// Why a verdict that the interval would give has not been earned.
pub fn objection(
    workload: &Workload,
    metric: &Metric,
    (a, b): (&Cell, &Cell),
    verdict: Verdict,
) -> Option<String> {
    if let Some(needed) = workload
        .needs_cores
        .filter(|&needed| workload.server_cpus < needed)
    {
        let had = workload.server_cpus;
        return Some(format!(
            "the question needs {needed} server cores, and the run had {had}"
        ));
    }
    if let Some(limit) = a.limit_reached.as_ref().or(b.limit_reached.as_ref()) {
        return Some(format!("a limit of ioduel's own was reached: {limit}"));
    }
    if let Some(objection) = metric
        .objection(workload, a)
        .or_else(|| metric.objection(workload, b))
    {
        return Some(objection);
    }
    let depends_on_placement =
        |cell: &Cell| workload.has_hot_connections() && cell.setting("workers") != Some("1");
    if [a, b]
        .into_iter()
        .any(|cell| depends_on_placement(cell) && cell.rounds.len() < ROUNDS_TO_SAMPLE_PLACEMENT)
    {
        return Some(format!(
            "which hot connections share a worker is luck, and it takes {ROUNDS_TO_SAMPLE_PLACEMENT} rounds to sample that"
        ));
    }
    if let Some(difference) = agreement::difference(workload, a, b) {
        return Some(difference.to_string());
    }
    // A tie makes each of them both a winner and a loser.
    let roles: &[(&Cell, &Cell)] = match verdict {
        Verdict::A => &[(a, b)],
        Verdict::B => &[(b, a)],
        Verdict::Tie | Verdict::Unclear => &[(a, b), (b, a)],
    };
    roles.iter().find_map(|(winner, loser)| {
        if let Some(fault) = winner.summary.faults.first() {
            return Some(format!("{} had {fault}", winner.model));
        }
        if loser
            .summary
            .errors
            .keys()
            .any(|kind| kind.starts_with("client-"))
        {
            return Some(format!(
                "the load generator failed some requests to {}",
                loser.model
            ));
        }
        // A server that falls behind gets larger batches, which make each request cheaper.
        let fell_behind = workload.offered_rate.is_some()
            && matches!(
                winner.summary.bottleneck,
                Some(Limit::Server | Limit::Both | Limit::Disk | Limit::Neither)
            );
        if fell_behind && metric.is_cpu_time() {
            return Some(format!(
                "{} could not keep up with the offered rate",
                winner.model
            ));
        }
        if is_contended(metric, (winner, loser), verdict) {
            return Some(format!(
                "other work or a CPU quota held {} back",
                loser.model
            ));
        }
        // Where both sides were at their limit, a gap is still the servers', but no gap is no proof.
        match held_back(metric, loser)? {
            Limit::Both if verdict != Verdict::Tie => None,
            Limit::Upstream => Some(format!("the upstream limited {}", loser.model)),
            _ => Some(format!("the load generator limited {}", loser.model)),
        }
    })
}

/// The best entry, then those that it is not shown to beat, allowing for every pair being tried.
/// Entries with faults take no part.
pub fn leaders<'a>(workload: &Workload, metric: &Metric, cells: &[&'a Cell]) -> Vec<&'a Cell> {
    let alpha = alpha(workload, cells.len() * cells.len().saturating_sub(1) / 2);
    let sound = cells.iter().filter(|cell| !cell.is_faulty());
    let mut ranked: Vec<_> = sound
        .filter_map(|&cell| Some((metric.mean(workload, cell)?, cell)))
        .collect();
    ranked.sort_by(|(a, _), (b, _)| {
        if metric.higher_is_better() {
            b.total_cmp(a)
        } else {
            a.total_cmp(b)
        }
    });
    let beaten = |cell: &Cell| {
        compare(workload, metric, ranked[0].1, cell, alpha)
            .is_some_and(|pair| pair.verdict == Verdict::A)
    };
    ranked
        .iter()
        .map(|(_, cell)| *cell)
        .filter(|cell| !beaten(cell))
        .collect()
}
