//! What a request costs, as a bar for each entry.

use ioduel_results::{Cell, PARTS, Unit, Workload};
use maud::Markup;

use super::axis::{Axis, Scale};
use super::chart::{Chart, Kind, Mark, Series};
use super::entries::Entries;
use crate::{figures, format};

const USER: &str = "user";
const KERNEL: &str = "kernel";
const UNSPLIT: &str = "user and kernel";
/// Cool for the kernel's parts and warm for the user's, in the order of [`PARTS`].
const PART_COLOURS: [&str; PARTS.len()] = [
    "#1f77c9", "#56b4e9", "#7b6ee6", "#009e73", "#62c46f", "#8a94a0", "#d55e00", "#e6a800",
    "#cc79a7",
];

fn piece(topic: &str, amount: f64, unit: Unit) -> Mark {
    Mark {
        x: amount,
        topic: topic.to_owned(),
        text: format::value(amount, unit),
        ..Mark::default()
    }
}

/// A bar for each cell whose CPU time is known and that `split` divides.
fn cpu_chart(
    entries: &Entries<'_>,
    cells: &[&Cell],
    parts: Vec<(&'static str, &'static str)>,
    split: impl Fn(&Cell, f64) -> Option<Vec<(&'static str, f64)>>,
) -> Chart {
    let bar = |cell: &&Cell| {
        let total = figures::cpu(cell)?;
        let pieces = split(cell, total)?.into_iter();
        let pieces = pieces.map(|(part, micros)| piece(part, micros, Unit::Micros));
        Some(Series {
            figure: format::value(total, Unit::Micros),
            ..entries.series(&cell.model, pieces)
        })
    };
    Chart {
        kind: Kind::Bars { parts },
        x: Axis::new("µs of server CPU per request", Scale::of(Unit::Number)),
        series: cells.iter().filter_map(bar).collect(),
        ..Chart::default()
    }
}

pub fn cpu(entries: &Entries<'_>, workload: &Workload, cells: &[&Cell]) -> Markup {
    let parts = vec![(USER, "#e6a800"), (KERNEL, "#1f77c9"), (UNSPLIT, "#8a94a0")];
    let split = |cell: &Cell, total| {
        Some(match figures::cpu_split(cell) {
            Some((user, kernel)) => vec![(USER, user), (KERNEL, kernel)],
            None => vec![(UNSPLIT, total)],
        })
    };
    let chart = Chart {
        title: "Server CPU per request: less is better".to_owned(),
        note: "Only the ratios say whether a difference is real. A short run has too few clock \
               ticks to tell user from kernel time."
            .to_owned(),
        ..cpu_chart(entries, cells, parts, split)
    };
    chart.of_point(workload)
}

pub fn profile(entries: &Entries<'_>, workload: &Workload, cells: &[&Cell]) -> Markup {
    let parts = PARTS.into_iter().zip(PART_COLOURS).collect();
    let split = |cell: &Cell, total: f64| {
        let profile = cell.profile.as_ref()?;
        let micros = |part| Some((part, profile.share(part)? / 100.0 * total));
        PARTS.into_iter().map(micros).collect()
    };
    let chart = Chart {
        title: "Where the server's CPU time goes".to_owned(),
        note: "Each entry's CPU time per request, divided as the samples of its profile fell."
            .to_owned(),
        ..cpu_chart(entries, cells, parts, split)
    };
    chart.of_point(workload)
}

pub fn syscalls(entries: &Entries<'_>, workload: &Workload, cells: &[&Cell]) -> Markup {
    const QUANTITY: &str = "system calls per request";
    let bar = |cell: &&Cell| {
        let total = figures::syscalls(cell)?;
        let mut calls = Vec::from_iter(cell.syscalls.as_ref()?);
        calls.sort_by(|a, b| b.1.total_cmp(a.1));
        let commonest = calls.iter().take(6);
        let commonest =
            commonest.map(|(name, count)| format!("{} {name}", format::number(**count)));
        Some(Series {
            figure: format::number(total),
            remark: format!(
                "{}: {}",
                cell.model,
                format::list(&Vec::from_iter(commonest))
            ),
            ..entries.series(&cell.model, [piece(QUANTITY, total, Unit::Number)])
        })
    };
    let chart = Chart {
        title: "System calls per request".to_owned(),
        note: "Counted in a turn that was not scored. Fewer need not be cheaper: one call into a \
               ring can do the work of many."
            .to_owned(),
        kind: Kind::Bars { parts: Vec::new() },
        x: Axis::new(QUANTITY, Scale::of(Unit::Number)),
        series: cells.iter().filter_map(bar).collect(),
        ..Chart::default()
    };
    chart.of_point(workload)
}
