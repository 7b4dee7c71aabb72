//! Splits an external's CPU time into its socket I/O and the rest, by what its mirrors use.

use std::collections::BTreeMap;

use ioduel_results::{CellView, Comparison, Interval, Metric, Mirror, PointView, Problem, format};

use crate::{agreement, comparison, estimate, figure};

/// Rarer system calls are not worth naming.
const NOTABLE_PER_REQUEST: f64 = 0.05;
const MOST_NAMED: usize = 8;
/// The calls with which a server may receive its requests, and those with which it may reply.
const TRANSFERS: [(&str, &[&str]); 2] = [
    ("further reads", &["read", "readv", "recvfrom", "recvmsg"]),
    ("further writes", &["write", "writev", "sendto", "sendmsg"]),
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
    let costs = |model: CellView<'_>| figure::values(&Metric::Cpu, point.workload, model.cell);
    let whole = service.summary.cpu_us_per_request.map(|cpu| cpu.value);
    let candidates = candidates(floor, service);
    // Any of the candidates could come out best, so each spends a part of the chance of error.
    let alpha = comparison::alpha(point) / (candidates.len() + 1) as f64;
    let estimate_move = |model: CellView<'_>| {
        let (rounds, whole) = (costs(model).into_iter().zip(costs(floor)), whole?);
        let ratios: Vec<_> = rounds
            .map(|(model, floor)| 1.0 + (model - floor) / whole)
            .collect();
        let ratio = estimate::hodges_lehmann(&ratios, alpha)?;
        let margin = point.workload.tie_margin(&Metric::Cpu);
        Some(comparison::judge(&Metric::Cpu, model, floor, ratio, margin))
    };
    mirror.io_share = figure::ratio(
        &Metric::Cpu,
        point.workload,
        floor.cell,
        service.cell,
        alpha,
    );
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

/// The system calls that the estimate leaves out, if `service` is a mirrored external.
pub fn other_syscalls(service: CellView<'_>) -> Option<Problem> {
    let roles =
        (service.point.workload.mirror.as_ref()).filter(|roles| roles.of == service.label())?;
    let has_estimate = service.point.analysis.mirror.as_ref()?.io_share.is_some();
    let floor = service.point.cell(&roles.floor).filter(|_| has_estimate)?;
    let (Some(own), Some(mirrored)) = (&service.cell.syscalls, &floor.cell.syscalls) else {
        return Some(Problem::SyscallsNotCounted);
    };
    let mut excess = BTreeMap::<&str, f64>::new();
    for (calls, sign) in [(own, 1.0), (mirrored, -1.0)] {
        // How often a server waits follows from how busy it is, and not from its I/O.
        let is_wait =
            |name: &str| name.contains("poll") && name != "epoll_ctl" || name.contains("select");
        for (name, count) in calls.iter().filter(|(name, _)| !is_wait(name)) {
            let transfer = TRANSFERS
                .iter()
                .find(|(_, names)| names.contains(&name.as_str()));
            *excess
                .entry(transfer.map_or(name, |(kind, _)| kind))
                .or_default() += sign * count;
        }
    }
    let mut excess: Vec<_> = excess
        .into_iter()
        .filter(|(_, count)| *count >= NOTABLE_PER_REQUEST)
        .collect();
    excess.sort_by(|a, b| b.1.total_cmp(&a.1));
    let named = excess
        .iter()
        .map(|(name, count)| format!("{} {name}", format::number(*count)));
    (!excess.is_empty())
        .then(|| Problem::OtherSyscalls(format::list(&named.take(MOST_NAMED).collect::<Vec<_>>())))
}
