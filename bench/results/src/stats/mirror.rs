//! Splits an external's CPU time into its I/O and the rest, by what its mirrors cost.

use super::{agreement, verdict};
use crate::{Cell, Interval, Metric, Mirror, Results, Workload};

/// The point's [`Mirror`], from its rounds so far.
pub fn split(results: &Results, workload: &Workload) -> Option<Mirror> {
    let Mirror { of, floor, .. } = workload.mirror.clone()?;
    let figures = || {
        let (service, floor) = (
            results.cell(workload, &of)?,
            results.cell(workload, &floor)?,
        );
        if !is_sound(service) || !stands_for(workload, floor, service) {
            return None;
        }
        let shares = |model: &Cell| verdict::ratios(workload, &Metric::Cpu, model, service);
        let candidates = candidates(results, workload, floor, service);
        let mean = |model: &Cell| Metric::Cpu.mean(workload, model).unwrap_or(f64::MAX);
        let best = candidates
            .iter()
            .copied()
            .min_by(|a, b| mean(a).total_cmp(&mean(b)))
            .unwrap_or(floor);
        // Any of the candidates could have come out cheapest, so each spends a part of the error.
        let alpha = verdict::alpha(workload, candidates.len() + 1);
        let savings = Vec::from_iter(
            shares(floor)
                .into_iter()
                .zip(shares(best))
                .map(|(floor, best)| floor - best),
        );
        Some((
            best.model.clone(),
            Interval::of(&shares(floor), alpha),
            Interval::of_differences(&savings, alpha),
        ))
    };
    let (best, io_share, saving) = figures().unwrap_or_else(|| (floor.clone(), None, None));
    Some(Mirror {
        of,
        floor,
        best,
        io_share,
        saving,
    })
}

fn is_sound(cell: &Cell) -> bool {
    !cell.rounds.is_empty() && !cell.is_faulty() && cell.limit_reached.is_none()
}

fn stands_for(workload: &Workload, model: &Cell, service: &Cell) -> bool {
    is_sound(model) && agreement::difference(workload, model, service).is_none()
}

/// The models that the service could move to: the runtimes on io_uring, or else any other runtime,
/// or else any other model.
fn candidates<'a>(
    results: &'a Results,
    workload: &'a Workload,
    floor: &Cell,
    service: &Cell,
) -> Vec<&'a Cell> {
    let mut models = results.measured(workload);
    models.retain(|cell| {
        cell.program.model_name().is_some()
            && cell.model != floor.model
            && stands_for(workload, cell, service)
    });
    let rank = |cell: &&Cell| (cell.is_control(), !cell.uses_ring());
    let first = models.iter().map(rank).min();
    models.retain(|cell| Some(rank(cell)) == first);
    models
}
