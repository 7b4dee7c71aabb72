//! Splits an external's CPU time into its socket I/O and the rest, by what its mirrors use.

use std::collections::BTreeMap;

use ioduel_results::{CellView, Comparison, Interval, Metric, Mirror, PointView, Problem};

use crate::{agreement, comparison, estimate, figure};

/// With this many more system calls per request than its mirror, or this many more that send, a
/// service has I/O that the mirror does not stand for.
const MORE_CALLS: f64 = 1.5;
const MORE_SENDS: f64 = 0.25;
const SENDS: [&str; 7] = [
    "sendto", "sendmsg", "write", "writev", "pwrite64", "sendfile", "connect",
];

pub fn split(point: PointView<'_>) -> Option<Mirror> {
    let roles = point.workload.mirror.clone()?;
    let mut mirror = Mirror {
        of: roles.of,
        best: roles.floor.clone(),
        floor: roles.floor,
        io_share: None,
        saving: None,
        moves: Vec::new(),
    };
    let cells = point.cell(&mirror.of).zip(point.cell(&mirror.floor));
    let Some((service, floor)) = cells.filter(|&(service, floor)| stands_for(floor, service))
    else {
        return Some(mirror);
    };
    let shares = |model: CellView<'_>| {
        figure::ratios(&Metric::Cpu, point.workload, model.cell, service.cell)
    };
    let candidates = candidates(floor, service);
    // Any of the candidates could come out best, so each spends a part of the chance of error.
    let alpha = comparison::alpha(point) / (candidates.len() + 1) as f64;
    let estimate_move = |model: CellView<'_>| {
        let rounds = shares(model).into_iter().zip(shares(floor));
        let ratios: Vec<_> = rounds.map(|(model, floor)| 1.0 + model - floor).collect();
        let ratio = estimate::hodges_lehmann(&ratios, alpha)?;
        let margin = point.workload.tie_margin(&Metric::Cpu);
        Some(comparison::judge(&Metric::Cpu, model, floor, ratio, margin))
    };
    mirror.io_share = estimate::paired_ratio(&shares(floor), alpha);
    mirror.moves = candidates.into_iter().filter_map(estimate_move).collect();
    let lowest = |a: &&Comparison, b: &&Comparison| a.ratio.value.total_cmp(&b.ratio.value);
    if let Some(best) = mirror.moves.iter().min_by(lowest) {
        let bounds = best
            .ratio
            .bounds()
            .map(|(low, high)| (1.0 - high, 1.0 - low));
        mirror.saving = Some(Interval::new(1.0 - best.ratio.value, bounds));
        mirror.best = best.a.clone();
    }
    Some(mirror)
}

/// Whether both entries ran without trouble, and sent the same replies.
fn stands_for(model: CellView<'_>, service: CellView<'_>) -> bool {
    let is_sound = |entry: CellView<'_>| {
        entry.is_measured() && !entry.is_faulty() && entry.cell.limit_reached.is_none()
    };
    is_sound(model) && is_sound(service) && agreement::difference(model, service).is_none()
}

/// The models that the service could move to: the runtimes on io_uring, or else any other runtime,
/// or else any other model.
fn candidates<'a>(floor: CellView<'a>, service: CellView<'a>) -> Vec<CellView<'a>> {
    let mut models = floor.point.measured();
    models.retain(|&model| {
        !model.cell.is_external() && model.label() != floor.label() && stands_for(model, service)
    });
    let rank = |model: &CellView<'_>| (model.cell.is_control(), !model.cell.uses_ring());
    let first = models.iter().map(rank).min();
    models.retain(|model| Some(rank(model)) == first);
    models
}

/// What the estimate leaves out, if `service` is a mirrored external.
pub fn uncovered_io(service: CellView<'_>) -> Option<Problem> {
    let mirror = (service.point.analysis.mirror.as_ref())
        .filter(|mirror| mirror.of == service.label() && mirror.io_share.is_some())?;
    let floor = service.point.cell(&mirror.floor)?;
    let (Some(own), Some(mirrored)) = (&service.cell.syscalls, &floor.cell.syscalls) else {
        return Some(Problem::SyscallsNotCounted);
    };
    let excess = |is_counted: fn(&str) -> bool| {
        let sum = |calls: &BTreeMap<String, f64>| -> f64 {
            let counted = calls.iter().filter(|(name, _)| is_counted(name));
            counted.map(|(_, count)| count).sum()
        };
        sum(own) - sum(mirrored)
    };
    // How often a server waits follows from how busy it is, and not from its I/O.
    let calls = excess(|name| {
        !name.contains("poll") && !name.contains("select") && name != "io_uring_enter"
    });
    let sends = excess(|name| SENDS.contains(&name));
    (calls >= MORE_CALLS || sends >= MORE_SENDS).then(|| Problem::OtherSyscalls(calls.max(sends)))
}
