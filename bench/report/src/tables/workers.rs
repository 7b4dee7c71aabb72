//! How evenly a server's workers shared its work.

use ioduel_results::{Cell, Workload};

use super::columns::Columns;
use crate::block::Table;
use crate::{figures, format};

/// The most shares that are listed one by one.
const LISTED: usize = 8;

/// `68/32%`, the busiest first.
fn listed(shares: &[f64]) -> String {
    let each = Vec::from_iter(shares.iter().map(|share| format!("{:.0}", share * 100.0)));
    match &each[..] {
        [most, .., least] if each.len() > LISTED => format!("{most}% to {least}%"),
        _ => each.join("/") + "%",
    }
}

/// The shares of the busiest worker, of the next and so on, in the mean round.
pub(super) fn mean_shares(cell: &Cell) -> Option<String> {
    let rounds = figures::rounds_by_balance(cell);
    let mean = |rank: usize| {
        rounds.iter().map(|(_, shares)| shares[rank]).sum::<f64>() / rounds.len() as f64
    };
    Some(listed(&Vec::from_iter(
        (0..rounds.first()?.1.len()).map(mean),
    )))
}

/// Each worker's share in the mean round, and in the most and the least even one with that round's
/// figure. `None` if no entry has several workers.
pub fn workers(workload: &Workload, cells: &[&Cell]) -> Option<Table> {
    cells.iter().find_map(|cell| mean_shares(cell))?;
    let (metric, mut columns) = (
        workload.judged_metric(),
        Columns::new("workers' shares", cells),
    );
    columns.words("mean", mean_shares);
    for (name, is_last) in [("most even round", false), ("least even round", true)] {
        columns.words(name, |cell| {
            let rounds = figures::rounds_by_balance(cell);
            let (round, shares) = if is_last {
                rounds.last()
            } else {
                rounds.first()
            }?;
            let figure = format::optional(metric.value(workload, cell, round), metric.unit());
            Some(format!("{}, {figure}", listed(shares)))
        });
    }
    Some(columns.finish())
}
