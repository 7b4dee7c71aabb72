//! Latency without the machine's stalls: which turns count, and the floor that is left in them.

use ioduel_results::{
    Cell, CellView, Metric, Percentile, Percentiles, PointAnalysis, PointView, Round, Slo, Times,
};

use crate::{comparison, figure};

/// The undisturbed turns stand for an entry only if they hold at least this share of its requests.
const FEWEST: f64 = 0.25;

fn has_enough<'a>(rounds: impl Iterator<Item = &'a Round>) -> bool {
    let (mut kept, mut all) = (0.0, 0.0);
    for histograms in rounds.map(|round| &round.measurement.tally.histograms) {
        kept += histograms.undisturbed.len() as f64;
        all += histograms.latency.len() as f64;
    }
    kept > 0.0 && kept >= FEWEST * all
}

/// The share of these cells' open-loop turns that were undisturbed. Older files do not say.
pub fn share<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> Option<f64> {
    let rounds = cells.into_iter().flat_map(|cell| &cell.rounds);
    let turns = rounds.flat_map(|round| &round.turns);
    let marks: Vec<_> = turns.filter_map(|turn| turn.undisturbed).collect();
    let kept = marks.iter().filter(|&&is_kept| is_kept).count();
    (!marks.is_empty()).then(|| kept as f64 / marks.len() as f64)
}

/// As [`share`], for a whole point; `None` if some entry has too few such turns. An overloaded
/// entry is left out, as each of its turns lasts long enough to meet a stall.
pub fn share_at(point: PointView<'_>) -> Option<f64> {
    let mut entries = point.measured();
    entries.retain(|entry| !entry.is_overloaded() && entry.cell.is_running());
    let is_enough = (entries.iter()).all(|entry| has_enough(entry.cell.rounds.iter()));
    share(entries.iter().map(|entry| entry.cell)).filter(|_| is_enough)
}

/// Whether all of an entry's turns must take the place of its undisturbed ones.
pub fn is_pooled(entry: CellView<'_>) -> bool {
    entry.point.analysis.undisturbed_share.is_none() || entry.is_overloaded()
}

/// The metric by which two entries can be compared, where `metric` was asked for.
pub fn comparable(metric: &Metric, a: CellView<'_>, b: CellView<'_>) -> Metric {
    match metric {
        Metric::Latency(Times::Undisturbed, at) if is_pooled(a) || is_pooled(b) => {
            Metric::pooled(*at)
        }
        _ => metric.clone(),
    }
}

fn floor_times(analysis: &PointAnalysis) -> Times {
    match analysis.undisturbed_share {
        Some(_) => Times::Undisturbed,
        None => Times::All,
    }
}

pub fn floor(point: PointView<'_>) -> Option<Percentiles> {
    let (cell, times) = (point.record.floor.as_ref()?, floor_times(point.analysis));
    let pooled = figure::pooled(cell, |all| figure::histogram(&times, all));
    (cell.is_running() && !pooled.is_empty()).then(|| pooled.percentiles())
}

/// The percentiles at which an entry is not significantly slower than the bare responder. That needs
/// both the paired rounds and the pooled requests, which the table shows, to be slower.
pub fn at_floor(entry: CellView<'_>) -> Vec<Percentile> {
    let point = entry.point;
    let Some(floor) = point.record.floor.as_ref().filter(|cell| cell.is_running()) else {
        return Vec::new();
    };
    let times = floor_times(point.analysis);
    let [own, bare] = [entry.cell, floor]
        .map(|cell| figure::pooled(cell, |all| figure::histogram(&times, all)).percentiles());
    let is_at_floor = |&at: &Percentile| {
        let metric = Metric::Latency(times.clone(), at);
        let alpha = comparison::alpha(point);
        let ratio = figure::ratio(&metric, point.workload, entry.cell, floor, alpha);
        ratio.is_some_and(|ratio| ratio.low.unwrap_or(ratio.value) <= 1.0)
            || own.at(at).is_some_and(|own| Some(own) <= bare.at(at))
    };
    Percentile::ALL.into_iter().filter(is_at_floor).collect()
}

/// Whether a round held a latency target in its undisturbed turns, or in all if those are too few.
pub fn holds_target(round: &Round, slo: &Slo) -> bool {
    let tally = &round.measurement.tally;
    let times = if has_enough([round].into_iter()) {
        &tally.histograms.undisturbed
    } else {
        &tally.histograms.latency
    };
    let limit = slo.limit.0.as_secs_f64() * 1e6;
    let micros = times.micros_at(slo.percentile.quantile());
    tally.error_count() == 0 && micros.is_some_and(|micros| micros <= limit)
}
