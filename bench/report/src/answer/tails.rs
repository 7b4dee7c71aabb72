//! Whose doing the slowest requests are.

use ioduel_results::{Cell, Results, Unit, Workload};

use super::finding::{Finding, Priority, whereabouts};
use crate::format::{self, few};

pub fn findings<'a>(results: &Results) -> Vec<Finding<'a>> {
    let stalls = machine_tail(results).map(|sentence| Finding::remark(Priority::Always, sentence));
    pauses(results)
        .map(Finding::trouble)
        .into_iter()
        .chain(stalls)
        .collect()
}

fn pauses(results: &Results) -> Option<String> {
    let points = results.points.iter();
    let cells =
        points.flat_map(|workload| results.cells_of(workload).map(move |cell| (workload, cell)));
    let mut pausing: Vec<_> = cells
        .filter_map(|(workload, cell)| Some((workload, &cell.model, cell.summary.pauses?)))
        .collect();
    pausing.sort_by(|(.., a), (.., b)| {
        (b.micros * b.per_second).total_cmp(&(a.micros * a.per_second))
    });
    let &(_, worst, pauses) = pausing.first()?;
    let places = whereabouts(
        results,
        pausing
            .iter()
            .filter(|(_, model, _)| *model == worst)
            .map(|(workload, ..)| *workload),
    );
    let others: Vec<_> = pausing
        .iter()
        .map(|(_, model, _)| *model)
        .filter(|&model| model != worst)
        .collect();
    let others = if others.is_empty() {
        String::new()
    } else {
        format!(" The same goes for {}.", few(others))
    };
    Some(format!(
        "{worst} has pauses of its own{places}, which are not the machine's: about {}.{others}",
        format::pauses(pauses)
    ))
}

fn machine_tail(results: &Results) -> Option<String> {
    let open = results.points.iter().filter(|workload| workload.open_loop);
    let cells: Vec<_> = open
        .flat_map(|workload| results.measured(workload))
        .collect();
    let mut starts: Vec<_> = cells
        .iter()
        .filter_map(|cell| cell.summary.machine_tail)
        .collect();
    starts.sort();
    let from = *starts.get(starts.len() / 2)?;
    let (stalled, rest): (Vec<&Cell>, Vec<_>) = cells
        .iter()
        .partition(|cell| cell.summary.machine_tail.is_some_and(|start| start <= from));
    let labels = |cells: &[&Cell]| few(cells.iter().map(|cell| &cell.model));
    let whose = match rest.as_slice() {
        [] => String::new(),
        _ if rest.len() < stalled.len() => format!(" of all but {}", labels(&rest)),
        _ => format!(" of {}", labels(&stalled)),
    };
    let shares = stalled
        .iter()
        .filter_map(|cell| cell.summary.stalls)
        .map(|stalls| stalls.server.max(stalls.load));
    let share = Some(shares.clone().sum::<f64>() / shares.count() as f64)
        .filter(|&mean| mean > 0.0)
        .map_or_else(String::new, |mean| {
            format!(" ({} of the time)", format::share(mean))
        });
    Some(format!(
        "From {from} up, the overall times{whose} show the machine's stalls{share}, not the server."
    ))
}

/// A target holds for a mix as a whole, so a rare kind of request may miss it at the rate held.
pub fn missed_target(workload: &Workload, cells: &[&Cell]) -> Option<String> {
    let slo = workload.slo.as_ref()?;
    let holding: Vec<_> = cells
        .iter()
        .filter(|cell| cell.summary.slo_rate.is_some())
        .collect();
    let rounds = holding.iter().flat_map(|cell| &cell.rounds);
    let groups = rounds
        .take(1)
        .flat_map(|round| round.measurement.tally.histograms.groups.keys());
    let miss = |group: &String| {
        let limit = slo.limit.0.as_secs_f64() * 1e6;
        let late = holding.iter().filter_map(|cell| {
            let times = cell.pooled(|all| all.groups.get(group));
            let (own, whole) = (
                times.micros_at(slo.percentile.quantile())?,
                cell.summary.latency_us.at(slo.percentile)?,
            );
            // The search forgives the machine's stalls, which make every kind of request late alike.
            let stands_out = whole <= limit || own > 2.0 * whole || times.micros_at(0.5)? > limit;
            (own > limit && stands_out).then_some((&cell.model, own))
        });
        let late: Vec<_> = late.collect();
        let worst = late.iter().map(|(_, micros)| *micros).reduce(f64::max)?;
        let on = if late.len() == holding.len() {
            String::new()
        } else {
            format!(" on {}", few(late.iter().map(|(model, _)| model)))
        };
        Some((
            worst,
            format!(
                "\"{group}\"{on} ({} of up to {})",
                slo.percentile,
                format::value(worst, Unit::Micros)
            ),
        ))
    };
    let mut misses: Vec<_> = groups.filter_map(miss).collect();
    misses.sort_by(|a, b| b.0.total_cmp(&a.0));
    let misses: Vec<_> = misses.into_iter().map(|(_, words)| words).collect();
    (!misses.is_empty()).then(|| {
        format!(
            "the mix as a whole holds the target, but these of its requests miss it: {}.",
            few(misses)
        )
    })
}
