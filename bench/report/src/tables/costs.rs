//! What each server spent.

use std::collections::BTreeMap;

use ioduel_results::{Cell, Costs, Unit};

use super::columns::Columns;
use crate::block::Table;
use crate::figures;

pub fn costs(cells: &[&Cell]) -> Table {
    let with_load = |cell: &Cell| {
        let load = cell.per_request(|round| {
            let tally = &round.measurement.tally;
            Some((tally.cpu_seconds - tally.spin_seconds) * 1e6)
        });
        Some(figures::cpu(cell)? + load?)
    };
    let count =
        |of: fn(&Costs) -> u64| move |cell: &Cell| Some(figures::most(cell, of)?.to_string());
    let busiest = |cell: &Cell| {
        let share = figures::costed(cell)?.total(|round| round.server.busiest_thread())
            / cell.total(|round| round.server.cpu_seconds);
        (share > 0.0).then(|| format!("{:.0}%", (share * 100.0).min(100.0)))
    };
    let mut columns = Columns::new("per request", cells);
    columns
        .figures("user", Unit::Micros, |cell| {
            Some(figures::cpu_split(cell)?.0)
        })
        .figures("kernel", Unit::Micros, |cell| {
            Some(figures::cpu_split(cell)?.1)
        })
        .figures("with load", Unit::Micros, with_load)
        .figures("switches", Unit::Number, figures::switches)
        .figures("queued", Unit::Micros, figures::run_queue)
        .figures("memory", Unit::Bytes, |cell| {
            figures::most(cell, |spent| spent.peak_memory_bytes)
        })
        .words("threads", count(|spent| spent.threads))
        .words("ring's", count(|spent| spent.io_uring_threads))
        .words("busiest", busiest);
    columns.finish()
}

pub fn syscalls(cells: &[&Cell]) -> Option<Table> {
    fn calls(cell: &Cell) -> Option<&BTreeMap<String, f64>> {
        figures::costed(cell)?.syscalls.as_ref()
    }
    cells.iter().find_map(|cell| calls(cell))?;
    let mut peaks = BTreeMap::<&str, f64>::new();
    for (name, &count) in cells.iter().filter_map(|cell| calls(cell)).flatten() {
        let peak = peaks.entry(name).or_default();
        *peak = peak.max(count);
    }
    let mut commonest: Vec<_> = peaks
        .into_iter()
        .filter(|(_, peak)| *peak >= 0.005)
        .collect();
    commonest.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut width = 0;
    let names = commonest
        .into_iter()
        .map(|(name, _)| name)
        .take_while(|name| {
            width += name.len().max(4) + 2;
            width < 70
        });
    let names: Vec<_> = names.collect();
    let mut columns = Columns::new("system calls", cells);
    columns.figures("all", Unit::Number, figures::syscalls);
    for &name in &names {
        columns.figures(name, Unit::Number, |cell| {
            Some(calls(cell)?.get(name).copied().unwrap_or(0.0))
        });
    }
    columns.figures("others", Unit::Number, |cell| {
        let unnamed = calls(cell)?
            .iter()
            .filter(|(name, _)| !names.contains(&name.as_str()));
        Some(unnamed.fold(0.0, |sum, (_, count)| sum + count))
    });
    Some(columns.finish())
}
