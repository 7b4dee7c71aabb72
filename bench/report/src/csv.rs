//! One row per cell, for a spreadsheet. What was not measured is empty.

use anyhow::Result;
use ioduel_results::{Cell, Interval, Percentile, Results, Workload};

use crate::{describe, figures, format, gate};

/// Quotes a field that starts like a formula, which a spreadsheet would otherwise run.
fn text(field: &str) -> String {
    if field
        .trim_start_matches(' ')
        .starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
    {
        format!("'{field}")
    } else {
        field.to_owned()
    }
}

pub fn render(results: &Results) -> Result<String> {
    let mut keys: Vec<&String> = results
        .points
        .iter()
        .flat_map(|workload| workload.point.keys())
        .collect();
    keys.sort();
    keys.dedup();
    // `rate` is the measured one.
    keys.retain(|key| *key != "rate");
    let gate = gate::of(results).map_or_else(String::new, |outcome| outcome.gate.to_string());
    let mut writer = csv::Writer::from_writer(Vec::new());
    for (index, (workload, cell)) in results.shown_cells().enumerate() {
        let setting = |key: &&String| {
            (
                key.to_string(),
                workload
                    .point
                    .get(*key)
                    .map_or_else(String::new, |value| format::setting("", value)),
            )
        };
        let names = [("model", &cell.model), ("family", &cell.family.to_string())]
            .map(|(name, value)| (name.to_owned(), value.clone()));
        let labels = names
            .into_iter()
            .chain(keys.iter().map(setting))
            .map(|(name, value)| (text(&name), text(&value)));
        let fields = labels
            .chain(main_figures(workload, cell))
            .chain(circumstances(results, workload, cell))
            .chain([("gate".to_owned(), gate.clone())]);
        let (header, row): (Vec<_>, Vec<_>) = fields.unzip();
        if index == 0 {
            writer.write_record(header)?;
        }
        writer.write_record(row)?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn main_figures(workload: &Workload, cell: &Cell) -> Vec<(String, String)> {
    let (summary, latency) = (&cell.summary, &cell.summary.latency_us);
    let bounded = |name: &str, interval: Option<Interval>| {
        [
            ("", interval.map(|i| i.value)),
            ("_low", interval.and_then(|i| i.low)),
            ("_high", interval.and_then(|i| i.high)),
        ]
        .map(|(suffix, value)| (format!("{name}{suffix}"), value))
    };
    let (user, kernel) = figures::cpu_split(cell).unzip();
    let plain = [
        (
            "offered_rate",
            workload.offered_rate.map(|rate| rate as f64),
        ),
        ("p50_us", latency.p50),
        ("p90_us", latency.p90),
        ("p99_us", latency.p99),
        ("p99.9_us", latency.p99_9),
        ("p99.99_us", latency.p99_99),
        ("max_us", latency.max),
        ("user_us_per_request", user),
        ("kernel_us_per_request", kernel),
        ("syscalls_per_request", figures::syscalls(cell)),
        ("context_switches_per_request", figures::switches(cell)),
        ("run_queue_us_per_request", figures::run_queue(cell)),
        (
            "peak_memory_bytes",
            figures::most(cell, |spent| spent.peak_memory_bytes),
        ),
        ("server_busy", figures::server_busy(cell)),
        ("load_busy", summary.load_busy),
        (
            "errors",
            Some(figures::errors(cell)).filter(|_| !cell.rounds.is_empty()),
        ),
        ("rounds", Some(cell.rounds.len() as f64)),
    ];
    let intervals = [
        ("rate", summary.rate),
        ("cpu_us_per_request", summary.cpu_us_per_request),
        ("slo_rate", summary.slo_rate),
    ];
    let numbers = intervals
        .into_iter()
        .flat_map(|(name, interval)| bounded(name, interval))
        .chain(plain.map(|(name, value)| (name.to_owned(), value)));
    let numbers = numbers.map(|(name, value)| (name, number(value)));
    let words = [
        ("limited_by", figures::limit(cell).unwrap_or_default()),
        (
            "faults",
            cell.failure
                .clone()
                .unwrap_or_else(|| summary.faults.join("; ")),
        ),
    ];
    numbers
        .chain(words.map(|(name, value)| (name.to_owned(), text(&value))))
        .collect()
}

/// The columns that follow the main figures. New ones go last, as scripts count on the columns'
/// places.
fn circumstances(results: &Results, workload: &Workload, cell: &Cell) -> Vec<(String, String)> {
    let (summary, machine) = (&cell.summary, results.machine);
    let typical = Percentile::ALL.map(|at| {
        (
            format!("typical_{at}_us"),
            number(summary.typical_us.at(at)),
        )
    });
    let numbers = [
        (
            "requests_per_cpu_second",
            figures::cpu(cell).map(|micros| 1e6 / micros),
        ),
        (
            "server_stalled_share",
            summary.stalls.map(|stalls| stalls.server),
        ),
        (
            "load_stalled_share",
            summary.stalls.map(|stalls| stalls.load),
        ),
        ("pause_us", summary.pauses.map(|pauses| pauses.micros)),
        (
            "pauses_per_second",
            summary.pauses.map(|pauses| pauses.per_second),
        ),
        ("syscall_ns", machine.map(|machine| machine.syscall_ns)),
        ("syscall_tax_ns", workload.syscall_tax_ns),
    ];
    let words = [
        (
            "machine_tail",
            summary.machine_tail.map(|at| at.to_string()),
        ),
        ("contention", summary.contention.map(describe::contention)),
        ("costs_unknown", cell.costs_unknown.clone()),
    ];
    typical
        .into_iter()
        .chain(numbers.map(|(name, value)| (name.to_owned(), number(value))))
        .chain(words.map(|(name, value)| (name.to_owned(), text(&value.unwrap_or_default()))))
        .collect()
}

fn number(value: Option<f64>) -> String {
    value.map_or_else(String::new, |value| {
        ((value * 1e4).round() / 1e4).to_string()
    })
}
