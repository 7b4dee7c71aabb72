//! Which entries are compared, and what verdict each comparison earns.

use ioduel_results::{
    CellView, Comparison, Interval, Limit, Metric, Note, Percentile, PointView, Problem,
    ROUNDS_TO_SAMPLE_PLACEMENT, Side, Times, Unit, Verdict, Workload, format,
};

use crate::estimate::ALPHA;
use crate::{agreement, controlled, figure, undisturbed};

/// Every pair of [`pairs`] on every metric of [`metrics`].
pub fn all(point: PointView<'_>) -> Vec<Comparison> {
    let (pairs, mut comparisons) = (pairs(point), Vec::new());
    for metric in metrics(point.workload) {
        comparisons.extend(pairs.iter().filter_map(|&(a, b)| compare(&metric, a, b)));
    }
    comparisons
}

/// The metrics that get comparisons at a point, the judged ones first.
pub fn metrics(workload: &Workload) -> Vec<Metric> {
    let percentiles = || Percentile::ALL.into_iter().take(4);
    let deliveries = [
        Metric::CpuPerDelivery,
        Metric::Latency(Times::Delivery, Percentile::P50),
        Metric::Latency(Times::Delivery, Percentile::P99),
    ];
    let others = [Metric::Rate, Metric::SloRate, Metric::Cpu]
        .into_iter()
        .chain(percentiles().map(Metric::undisturbed))
        .chain(percentiles().map(Metric::pooled))
        .chain(percentiles().map(Metric::typical))
        .chain(deliveries.into_iter().filter(|_| workload.subscribers > 0))
        .chain(workload.reads_per_request.map(|_| Metric::CpuPerRead))
        .chain(workload.show.iter().cloned())
        .filter(|metric| workload.can_judge(metric) && *metric != Metric::MemoryGrowth)
        // A mirror's rate and latency follow from the work that was added to it.
        .filter(|_| workload.mirror.is_none());
    format::distinct(workload.judged_metrics().into_iter().chain(others))
}

/// The pairs, which depend on no figure: related entries, those that the scenario names, and each
/// entry with the baseline.
fn pairs(point: PointView<'_>) -> Vec<(CellView<'_>, CellView<'_>)> {
    let (cells, Some(baseline)) = (point.measured(), point.baseline()) else {
        return Vec::new();
    };
    let first_of = |model: &str| {
        let mut candidates = [baseline].into_iter().chain(cells.iter().copied());
        candidates.find(|other| other.cell.program.model_name() == Some(model))
    };
    // A variant is compared with the first entry of its model, and that entry with its twin.
    let related = cells.iter().filter_map(|&entry| {
        let first = first_of(entry.cell.program.model_name()?)?;
        if first.label() != entry.label() {
            return Some((entry, first));
        }
        Some((
            entry,
            first_of(entry.cell.traits.as_ref()?.twin.as_deref()?)?,
        ))
    });
    let named = (point.workload.pairs.iter()).filter_map(|[a, b]| point.cell(a).zip(point.cell(b)));
    let mut pairs: Vec<(CellView<'_>, CellView<'_>)> = Vec::new();
    for (mut a, mut b) in related
        .chain(named)
        .chain(cells.iter().map(|&cell| (cell, baseline)))
    {
        if a.label() == baseline.label() {
            (a, b) = (b, a);
        }
        let labels = [a.label(), b.label()];
        let is_listed = |(x, y): &(CellView<'_>, CellView<'_>)| {
            labels.contains(&x.label()) && labels.contains(&y.label())
        };
        // Mirrors do none of their service's work, so it is never ranked against them.
        let is_mirrored = (point.workload.mirror.as_ref())
            .is_some_and(|roles| labels.contains(&roles.of.as_str()));
        if a.label() != b.label() && !is_mirrored && !pairs.iter().any(is_listed) {
            pairs.push((a, b));
        }
    }
    pairs
}

/// The chance of error of each interval at a point. Each pair has its own 95%, but a gate makes one
/// claim about all its entries, so they share theirs.
pub fn alpha(point: PointView<'_>) -> f64 {
    let share = (point.record.error_share).filter(|share| (1e-12..1.0).contains(share));
    let entries = point.record.cells.len();
    let claims = if point.workload.gated {
        entries.max(2) - 1
    } else {
        1
    };
    ALPHA * share.unwrap_or(1.0) / claims as f64
}

/// `a` over `b`, from the rounds that both finished. `None` if either lacks the figure.
pub fn compare(metric: &Metric, a: CellView<'_>, b: CellView<'_>) -> Option<Comparison> {
    compare_among(1, metric, a, b)
}

/// As [`compare`], for a pair that was picked by its figures from so many `choices`.
pub fn compare_among(
    choices: usize,
    metric: &Metric,
    a: CellView<'_>,
    b: CellView<'_>,
) -> Option<Comparison> {
    let workload = a.point.workload;
    let measured = undisturbed::comparable(metric, a, b);
    let alpha = alpha(a.point) / choices as f64;
    let ratio = figure::ratio(&measured, workload, a.cell, b.cell, alpha)?;
    Some(Comparison {
        controlled: controlled::differ_in_one_thing(workload, a.cell, b.cell),
        ..judge(metric, a, b, ratio, workload.tie_margin(metric))
    })
}

pub fn judge(
    metric: &Metric,
    a: CellView<'_>,
    b: CellView<'_>,
    ratio: Interval,
    margin: f64,
) -> Comparison {
    let claim = by_interval(metric, ratio, margin);
    let withheld = objection(metric, a, b, claim);
    let verdict = withheld.as_ref().map_or(claim, |_| Verdict::Unclear);
    Comparison {
        a: a.label().to_owned(),
        b: b.label().to_owned(),
        metric: metric.clone(),
        ratio,
        verdict,
        controlled: false,
        bound: match verdict {
            Verdict::A => outside_limit(metric, a).is_some(),
            Verdict::B => outside_limit(metric, b).is_some(),
            Verdict::Tie | Verdict::Unclear => false,
        },
        withheld,
    }
}

/// The verdict that the interval alone gives.
pub fn by_interval(metric: &Metric, ratio: Interval, margin: f64) -> Verdict {
    match ratio.bounds() {
        Some((low, high)) if low >= 1.0 / (1.0 + margin) && high <= 1.0 + margin => Verdict::Tie,
        Some((low, high)) if low > 1.0 || high < 1.0 => {
            if (low > 1.0) == metric.higher_is_better() {
                Verdict::A
            } else {
                Verdict::B
            }
        }
        _ => Verdict::Unclear,
    }
}

/// How the load generator or the upstream limited this figure, if one of them did.
pub fn outside_limit(metric: &Metric, entry: CellView<'_>) -> Option<Limit> {
    let (summary, is_latency) = (entry.summary, metric.percentile().is_some());
    let limit = match summary.contention.map(|found| found.side_and_share().0) {
        Some(Side::Load) if is_latency || summary.server_busy >= Some(0.9) => Limit::Both,
        Some(Side::Load) => Limit::Load,
        _ => summary.bottleneck?,
    };
    let depends_on_load = metric.higher_is_better() || is_latency;
    (depends_on_load && limit.is_outside_the_server()).then_some(limit)
}

/// Why the two entries can earn no verdict at all.
pub fn unfairness(metric: &Metric, a: CellView<'_>, b: CellView<'_>) -> Option<Note> {
    let (point, workload) = (a.point, a.point.workload);
    let had = workload.server_cpus;
    if let Some(needed) = workload.needs_cores.filter(|&needed| had < needed) {
        return Some(Note::of_point(
            point.id,
            Problem::TooFewCores { needed, had },
        ));
    }
    for entry in [a, b] {
        if let Some(limit) = &entry.cell.limit_reached {
            return Some(Note::of_cell(entry, Problem::LimitReached(limit.clone())));
        }
        if let Some(problem) = figure::obstacle(metric, workload, entry.cell) {
            return Some(Note::of_point(point.id, problem));
        }
        let depends_on_placement =
            workload.has_hot_connections() && entry.cell.setting("workers") != Some("1");
        if depends_on_placement && entry.cell.rounds.len() < ROUNDS_TO_SAMPLE_PLACEMENT {
            return Some(Note::of_point(point.id, Problem::TooFewPlacements));
        }
    }
    agreement::difference(a, b).map(|difference| Note::of_cell(a, difference))
}

/// Why the two entries have not earned the verdict `claim`, whatever their interval says.
pub fn objection(
    metric: &Metric,
    a: CellView<'_>,
    b: CellView<'_>,
    claim: Verdict,
) -> Option<Note> {
    if let Some(note) = unfairness(metric, a, b) {
        return Some(note);
    }
    match claim {
        Verdict::A => objection_to_win(metric, a, b, claim),
        Verdict::B => objection_to_win(metric, b, a, claim),
        // A tie makes each entry both a winner and a loser.
        Verdict::Tie | Verdict::Unclear => {
            objection_to_win(metric, a, b, claim).or_else(|| objection_to_win(metric, b, a, claim))
        }
    }
}

fn objection_to_win(
    metric: &Metric,
    winner: CellView<'_>,
    loser: CellView<'_>,
    claim: Verdict,
) -> Option<Note> {
    /// Two entries that lost shares of their time this close together were disturbed alike.
    const ALIKE: f64 = 0.05;
    if let Some(problem) = crate::notes::fault(winner) {
        return Some(Note::of_cell(winner, problem));
    }
    if (loser.summary.errors.keys()).any(|kind| kind.starts_with("client-")) {
        return Some(Note::of_cell(loser, Problem::GeneratorErrors));
    }
    // A server that falls behind gets larger batches, which make each request cheaper.
    if winner.is_overloaded() && metric.is_cpu_time() {
        return Some(Note::of_cell(winner, Problem::Overloaded));
    }
    // A disturbance that both met alike can only hide a difference. It allows a win, but no tie.
    let lost = |entry: CellView<'_>| {
        entry
            .summary
            .stalls
            .map_or(0.0, |lost| lost.server + lost.load)
    };
    if let Some(contention) = loser.summary.contention
        && matches!(metric.unit(), Unit::PerSecond | Unit::Micros)
        && (claim == Verdict::Tie || lost(loser) > lost(winner) + ALIKE)
    {
        return Some(Note::of_cell(loser, Problem::Disturbed(contention)));
    }
    // Where both sides were saturated, a difference is still the servers', but a tie proves nothing.
    match outside_limit(metric, loser)? {
        Limit::Both if claim != Verdict::Tie => None,
        Limit::Upstream => Some(Note::of_cell(loser, Problem::RateLimited(Limit::Upstream))),
        _ => Some(Note::of_cell(loser, Problem::RateLimited(Limit::Load))),
    }
}
