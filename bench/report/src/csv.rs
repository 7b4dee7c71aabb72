//! One row per cell, for a spreadsheet. What was not measured is empty.

use anyhow::Result;
use ioduel_results::{CellView, Interval, Percentile, Results, format};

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
    let keys = results
        .plan
        .points
        .iter()
        .flat_map(|workload| workload.key.keys());
    let mut keys = format::distinct(keys);
    keys.sort();
    // The column `rate` is the measured one.
    keys.retain(|key| *key != "rate");
    let mut writer = csv::Writer::from_writer(Vec::new());
    let entries = results
        .cells()
        .filter(|entry| entry.cell.unavailable.is_none());
    for (index, entry) in entries.enumerate() {
        let row = row(results, entry, &keys);
        if index == 0 {
            writer.write_record(row.0.iter().map(|(name, _)| text(name)))?;
        }
        writer.write_record(row.0.iter().map(|(_, field)| field))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Each column's name and field.
struct Row(Vec<(String, String)>);

impl Row {
    fn words(&mut self, name: &str, words: Option<impl ToString>) {
        let field = words.map_or_else(String::new, |words| text(&words.to_string()));
        self.0.push((name.to_owned(), field));
    }

    fn number(&mut self, name: &str, number: Option<f64>) {
        let field = number.map_or_else(String::new, |number| {
            ((number * 1e4).round() / 1e4).to_string()
        });
        self.0.push((name.to_owned(), field));
    }

    fn interval(&mut self, name: &str, interval: Option<Interval>) {
        self.number(name, interval.map(|interval| interval.value));
        self.number(
            &format!("{name}_low"),
            interval.and_then(|interval| interval.low),
        );
        self.number(
            &format!("{name}_high"),
            interval.and_then(|interval| interval.high),
        );
    }
}

/// New columns go last, since scripts rely on the places of the others.
fn row(results: &Results, entry: CellView<'_>, keys: &[&String]) -> Row {
    let CellView {
        point,
        cell,
        summary,
    } = entry;
    let (usage, mut row) = (&summary.usage, Row(Vec::new()));
    row.words("model", Some(&cell.label));
    row.words("family", Some(cell.family));
    for key in keys {
        row.words(
            key,
            point
                .workload
                .key
                .get(*key)
                .map(|value| format::setting("", value)),
        );
    }
    row.interval("rate", summary.rate);
    row.interval("cpu_us_per_request", summary.cpu_us_per_request);
    row.interval("slo_rate", summary.slo_rate);
    row.number(
        "offered_rate",
        point.record.offered_rate.map(|rate| rate as f64),
    );
    for at in Percentile::ALL {
        row.number(&format!("{at}_us"), summary.latency_us.at(at));
    }
    row.number("max_us", summary.latency_us.max);
    row.number("user_us_per_request", usage.user_us);
    row.number("kernel_us_per_request", usage.kernel_us);
    row.number("syscalls_per_request", usage.syscalls);
    row.number("context_switches_per_request", usage.context_switches);
    row.number("run_queue_us_per_request", usage.run_queue_us);
    row.words("peak_memory_bytes", usage.peak_memory_bytes);
    row.number("server_busy", summary.server_busy);
    row.number("load_busy", summary.load_busy);
    row.words("errors", entry.is_measured().then(|| summary.error_count()));
    row.words("rounds", Some(cell.rounds.len()));
    row.words("limited_by", summary.limited_by);
    row.words(
        "faults",
        cell.failure.clone().or(Some(summary.faults.join("; "))),
    );
    for at in Percentile::ALL {
        row.number(&format!("typical_{at}_us"), summary.typical_us.at(at));
    }
    row.number(
        "requests_per_cpu_second",
        summary.cpu_us_per_request.map(|cpu| 1e6 / cpu.value),
    );
    row.number(
        "server_stalled_share",
        summary.stalls.map(|stalls| stalls.server),
    );
    row.number(
        "load_stalled_share",
        summary.stalls.map(|stalls| stalls.load),
    );
    row.number("pause_us", cell.pauses.map(|pauses| pauses.micros));
    row.number(
        "pauses_per_second",
        cell.pauses.map(|pauses| pauses.per_second),
    );
    row.number(
        "syscall_ns",
        results
            .measurements
            .machine
            .map(|machine| machine.syscall_ns),
    );
    row.number("syscall_tax_ns", point.record.syscall_tax_ns);
    row.words("machine_tail", cell.machine_tail);
    row.words("contention", summary.contention);
    row.words("costs_unknown", cell.costs_unknown.as_ref());
    row.words(
        "gate",
        results.analysis.gate.as_ref().map(|gate| gate.outcome),
    );
    for at in Percentile::ALL {
        row.number(
            &format!("undisturbed_{at}_us"),
            summary.undisturbed_us.at(at),
        );
    }
    row.number("undisturbed_share", summary.undisturbed_share);
    for at in Percentile::ALL {
        let floor = point.analysis.floor_us.as_ref();
        row.number(
            &format!("floor_{at}_us"),
            floor.and_then(|floor| floor.at(at)),
        );
    }
    row
}
