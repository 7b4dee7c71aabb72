//! Where a request's time went.

use ioduel_results::{Cell, Histogram, Histograms, Percentile, Unit, Workload};

use super::columns::Columns;
use crate::block::Table;
use crate::format;

/// The stages of a request, and how evenly the replies came.
pub fn stages(workload: &Workload, cells: &[&Cell]) -> Option<Table> {
    let times = |of: fn(&Histograms) -> &Histogram| {
        move |cell: &Cell| {
            let pooled = cell.pooled(|all| Some(of(all)));
            let at = |quantile| Some(format::value(pooled.micros_at(quantile)?, Unit::Micros));
            Some(format!("{}/{}", at(0.5)?, at(0.99)?))
        }
    };
    let per_second = |cell: &Cell| {
        let counts = || {
            cell.rounds
                .iter()
                .flat_map(|round| &round.measurement.tally.replies_per_second)
        };
        counts().nth(1)?;
        Some(format!("{} to {}", counts().min()?, counts().max()?))
    };
    let connect = times(|all| &all.connect);
    if !workload.open_loop
        && cells
            .iter()
            .all(|cell| connect(cell).or(per_second(cell)).is_none())
    {
        return None;
    }
    let mut columns = Columns::new("p50/p99", cells);
    columns
        .words_if_any("connect", connect)
        .words_if_any("handshake", times(|all| &all.handshake))
        .words_if_any("first byte", times(|all| &all.first_byte))
        .words_if_any("total", times(|all| &all.latency))
        .words_if_any("delivery", times(|all| &all.delivery))
        .words_if_any("load's own delay", times(|all| &all.lateness))
        .words_if_any("replies each second", per_second);
    Some(columns.finish())
}

/// What made the slowest requests slow: the machine's stalls, or the server's own pauses.
pub fn tails(cells: &[&Cell]) -> Option<Table> {
    cells
        .iter()
        .find(|cell| cell.summary.stalls.is_some() || cell.summary.pauses.is_some())?;
    let mut columns = Columns::new("tails", cells);
    columns
        .words("server stalled", |cell| {
            Some(format::share(cell.summary.stalls?.server))
        })
        .words("load stalled", |cell| {
            Some(format::share(cell.summary.stalls?.load))
        })
        .words_if_any("the machine's", |cell| {
            Some(format!("from {} up", cell.summary.machine_tail?))
        })
        .words_if_any("own pauses", |cell| {
            Some(format::pauses(cell.summary.pauses?))
        });
    Some(columns.finish())
}

pub fn by_request(cells: &[&Cell]) -> Vec<Table> {
    let rounds = cells.iter().flat_map(|cell| &cell.rounds);
    let groups = rounds
        .take(1)
        .flat_map(|round| round.measurement.tally.histograms.groups.keys());
    let table = |group: &String| {
        let row = |cell: &&Cell| {
            let pooled = cell.pooled(|all| all.groups.get(group));
            let quantiles = Percentile::ALL[..4]
                .iter()
                .map(|at| at.quantile())
                .chain([1.0]);
            let times = quantiles
                .map(|quantile| format::optional(pooled.micros_at(quantile), Unit::Micros));
            [cell.model.clone(), pooled.len().to_string()]
                .into_iter()
                .chain(times)
                .collect()
        };
        Table::new(
            [group, "requests", "p50", "p90", "p99", "p99.9", "max"],
            cells.iter().map(row),
        )
    };
    groups.map(table).collect()
}
