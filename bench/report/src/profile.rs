//! Profiles side by side, in time per request. As shares, a slower server would seem to spend less.

use ioduel_results::{Cell, PARTS, Profile, Unit};

use crate::block::Table;
use crate::figures;
use crate::format::optional;

/// Entries beside each other in one table, and symbols taken from each.
const COLUMNS: usize = 4;
const SYMBOLS: usize = 5;

pub fn tables(cells: &[&Cell]) -> Vec<Table> {
    let profiled: Vec<_> = cells
        .iter()
        .filter_map(|cell| Some((*cell, cell.profile.as_ref()?)))
        .collect();
    profiled.chunks(COLUMNS).map(table).collect()
}

/// The microseconds per request that `percent` of a cell's samples stand for.
pub fn micros(cell: &Cell, percent: f64) -> Option<f64> {
    let sampled = if cell.profile.as_ref()?.sees_kernel() {
        figures::cpu(cell)?
    } else {
        figures::cpu_split(cell)?.0
    };
    Some(sampled * percent / 100.0)
}

fn table(profiled: &[(&Cell, &Profile)]) -> Table {
    let row = |name: &str, share: &dyn Fn(usize) -> Option<f64>| {
        let short = if name.chars().count() > 48 {
            format!(
                "..{}",
                name.chars()
                    .skip(name.chars().count() - 46)
                    .collect::<String>()
            )
        } else {
            name.to_owned()
        };
        [short]
            .into_iter()
            .chain(profiled.iter().enumerate().map(|(column, (cell, _))| {
                optional(
                    share(column).and_then(|share| micros(cell, share)),
                    Unit::Micros,
                )
            }))
            .collect::<Vec<_>>()
    };
    let mut rows = vec![vec!["parts".to_owned()]];
    rows.extend(
        PARTS
            .iter()
            .map(|part| row(part, &|column| profiled[column].1.share(part))),
    );
    for (heading, kernel) in [("kernel symbols", true), ("user symbols", false)] {
        let tops: Vec<_> = profiled
            .iter()
            .map(|(_, profile)| profile.top(kernel))
            .collect();
        let mut hottest: Vec<_> = tops
            .iter()
            .flat_map(|top| top.iter().take(SYMBOLS))
            .collect();
        hottest.sort_by(|a, b| b.1.total_cmp(&a.1));
        rows.push(vec![heading.to_owned()]);
        for (index, (symbol, _)) in hottest.iter().enumerate() {
            if hottest[..index]
                .iter()
                .all(|(earlier, _)| earlier != symbol)
            {
                rows.push(row(symbol, &|column| {
                    Some(
                        tops[column]
                            .iter()
                            .find(|(name, _)| name == symbol)
                            .map_or(0.0, |(_, share)| *share),
                    )
                }));
            }
        }
    }
    Table::new(
        ["CPU per request"]
            .into_iter()
            .chain(profiled.iter().map(|(cell, _)| cell.model.as_str())),
        rows,
    )
}
