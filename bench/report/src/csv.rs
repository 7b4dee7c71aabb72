//! One row per cell, for a spreadsheet. What was not measured is empty.

use anyhow::Result;
use ioduel_results::{Cell, Interval, Results, Workload};

use super::{format, tables};

/// A spreadsheet would run a field that starts like a formula.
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
    let mut writer = csv::Writer::from_writer(Vec::new());
    let cells = results
        .points
        .iter()
        .flat_map(|workload| results.cells_of(workload).map(move |cell| (workload, cell)));
    for (index, (workload, cell)) in cells.enumerate() {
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
        let (header, row): (Vec<_>, Vec<_>) = labels.chain(figures(workload, cell)).unzip();
        if index == 0 {
            writer.write_record(header)?;
        }
        writer.write_record(row)?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn figures(workload: &Workload, cell: &Cell) -> Vec<(String, String)> {
    let (summary, latency) = (&cell.summary, &cell.summary.latency_us);
    let bounded = |name: &str, interval: Option<Interval>| {
        [
            ("", interval.map(|i| i.value)),
            ("_low", interval.and_then(|i| i.low)),
            ("_high", interval.and_then(|i| i.high)),
        ]
        .map(|(suffix, value)| (format!("{name}{suffix}"), value))
    };
    let (user, kernel) = tables::cpu_split(cell).unzip();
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
        ("syscalls_per_request", cell.syscalls_per_request()),
        ("context_switches_per_request", tables::switches(cell)),
        ("run_queue_us_per_request", tables::run_queue(cell)),
        (
            "peak_memory_bytes",
            tables::most(cell, |spent| spent.peak_memory_bytes),
        ),
        ("server_busy", summary.server_busy),
        ("load_busy", summary.load_busy),
        (
            "errors",
            Some(tables::errors(cell)).filter(|_| !cell.rounds.is_empty()),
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
    let numbers = numbers.map(|(name, value)| {
        (
            name,
            value.map_or_else(String::new, |value| {
                ((value * 1e4).round() / 1e4).to_string()
            }),
        )
    });
    let words = [
        ("limited_by", tables::limit(cell).unwrap_or_default()),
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
