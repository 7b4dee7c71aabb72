//! Profiles side by side, in time per request. As shares, a slower server would seem to spend less.

use ioduel_results::{CellView, PARTS, PointView, Unit, format};

use crate::block::{Block, Grid};

/// The entries beside each other in one table, and the symbols taken from each.
const COLUMNS: usize = 4;
const SYMBOLS: usize = 5;
const LONGEST_NAME: usize = 46;

pub fn tables(point: PointView<'_>) -> Vec<Block> {
    let profiled: Vec<_> = point
        .cells()
        .filter(|entry| entry.cell.profile.is_some())
        .collect();
    let caption = || Block::Caption("Where the CPU time of a request goes".to_owned());
    let tables = profiled.chunks(COLUMNS).map(table);
    tables
        .flat_map(|grid| [caption(), Block::Table(grid)])
        .collect()
}

/// The microseconds per request that `percent` of an entry's samples stand for.
pub fn micros(entry: CellView<'_>, percent: f64) -> Option<f64> {
    let sampled = if entry.cell.profile.as_ref()?.sees_kernel() {
        entry.summary.cpu_us_per_request?.value
    } else {
        entry.summary.usage.user_us?
    };
    Some(sampled * percent / 100.0)
}

fn table(entries: &[CellView<'_>]) -> Grid {
    let profiles: Vec<_> = entries
        .iter()
        .filter_map(|entry| entry.cell.profile.as_ref())
        .collect();
    let row = |name: &str, percent: &dyn Fn(usize) -> Option<f64>| {
        let excess = name.chars().count().saturating_sub(LONGEST_NAME);
        let dots = if excess > 0 { ".." } else { "" };
        let mut row = vec![dots.chars().chain(name.chars().skip(excess)).collect()];
        for (column, &entry) in entries.iter().enumerate() {
            let time = percent(column).and_then(|percent| micros(entry, percent));
            row.push(format::optional(time, Unit::Micros));
        }
        row
    };
    let mut rows = vec![vec!["parts".to_owned()]];
    rows.extend(PARTS.map(|part| row(part, &|column| profiles[column].share(part))));
    for (heading, in_kernel) in [("kernel symbols", true), ("user symbols", false)] {
        let tops: Vec<_> = profiles
            .iter()
            .map(|profile| profile.top(in_kernel))
            .collect();
        let mut hottest: Vec<_> = tops
            .iter()
            .flat_map(|top| top.iter().take(SYMBOLS))
            .collect();
        hottest.sort_by(|a, b| b.1.total_cmp(&a.1));
        rows.push(vec![heading.to_owned()]);
        for symbol in format::distinct(hottest.into_iter().map(|(symbol, _)| symbol)) {
            rows.push(row(symbol, &|column| {
                let found = tops[column].iter().find(|(name, _)| name == symbol);
                Some(found.map_or(0.0, |(_, percent)| *percent))
            }));
        }
    }
    Grid::new(
        [""].into_iter()
            .chain(entries.iter().map(|entry| entry.label())),
        rows,
    )
}
