//! The tables of one point's absolute figures, with a row for each entry.

use std::collections::BTreeMap;

use ioduel_results::format::{self, MISSING};
use ioduel_results::{
    CellView, Metric, Percentile, Percentiles, PointView, Summary, Times, Unit, Verdict, naming,
};

use crate::block::{Block, Grid};
use crate::profile;

pub const FLOOR: &str = "machine's floor";

/// A column's heading, and how its field follows from an entry's summary.
type Column = (&'static str, fn(&Summary) -> Option<String>);

const LOAD: [Column; 10] = [
    ("req/s", |own| value(own.rate?.value, Unit::PerSecond)),
    ("CPU", |own| micros(own.cpu_us_per_request?.value)),
    ("server busy", |own| share(own.server_busy?)),
    ("generator busy", |own| share(own.load_busy?)),
    ("upstream busy", |own| share(own.upstream_busy?)),
    ("server stalled", |own| share(own.stalls?.server)),
    ("generator stalled", |own| share(own.stalls?.load)),
    ("undisturbed turns", |own| share(own.undisturbed_share?)),
    ("errors", |own| {
        Some(own.error_count().saturating_add(own.refusals).to_string())
    }),
    ("limit", |own| Some(own.limited_by?.to_string())),
];

const PER_REQUEST: [Column; 7] = [
    ("user", |own| micros(own.usage.user_us?)),
    ("kernel", |own| micros(own.usage.kernel_us?)),
    ("CPU with the generator's", |own| {
        micros(own.usage.with_load_us?)
    }),
    ("system calls", |own| {
        value(own.usage.syscalls?, Unit::Number)
    }),
    ("context switches", |own| {
        value(own.usage.context_switches?, Unit::Number)
    }),
    ("wait for a CPU", |own| micros(own.usage.run_queue_us?)),
    ("p99 delay in sending", |own| micros(own.send_delay_us.p99?)),
];

const PROCESS: [Column; 5] = [
    ("peak memory", |own| {
        value(own.usage.peak_memory_bytes? as f64, Unit::Bytes)
    }),
    ("threads", |own| Some(own.usage.threads?.to_string())),
    ("io_uring's threads", |own| {
        Some(own.usage.io_uring_threads?.to_string())
    }),
    ("busiest thread", |own| share(own.usage.busiest_thread?)),
    ("workers' shares", |own| match own.usage.worker_shares[..] {
        [] => None,
        [most, _, _, _, .., least] => Some(format!(
            "{} to {}",
            format::share(most),
            format::share(least)
        )),
        ref few => Some(
            few.iter()
                .copied()
                .map(format::share)
                .collect::<Vec<_>>()
                .join(" "),
        ),
    }),
];

fn value(figure: f64, unit: Unit) -> Option<String> {
    Some(format::value(figure, unit))
}

fn micros(time: f64) -> Option<String> {
    value(time, Unit::Micros)
}

fn share(share: f64) -> Option<String> {
    Some(format::share(share))
}

/// A table under construction. A column in which no entry has a figure is left out.
struct Builder<'a> {
    entries: Vec<CellView<'a>>,
    grid: Grid,
}

impl<'a> Builder<'a> {
    fn new(point: PointView<'a>) -> Self {
        let entries = point.measured();
        let grid = Grid::new(
            [""],
            entries.iter().map(|entry| vec![entry.label().to_owned()]),
        );
        Self { entries, grid }
    }

    fn column(
        mut self,
        heading: impl ToString,
        field: impl Fn(CellView<'a>) -> Option<String>,
    ) -> Self {
        let fields: Vec<_> = self.entries.iter().copied().map(field).collect();
        if fields.iter().any(Option::is_some) {
            let fields = fields
                .into_iter()
                .map(|field| (field.unwrap_or_else(|| MISSING.to_owned()), None));
            self.grid.push_column(heading, fields);
        }
        self
    }

    fn columns(self, columns: &[Column]) -> Self {
        columns.iter().fold(self, |table, (heading, field)| {
            table.column(heading, |entry| field(entry.summary))
        })
    }

    fn percentiles(mut self, times: &Times) -> Self {
        for at in Percentile::ALL.into_iter().take(4) {
            self = self.column(at, |entry| {
                micros(entry.summary.distribution(times)?.at(at)?)
            });
        }
        self.column("max", |entry| {
            micros(entry.summary.distribution(times)?.max?)
        })
    }

    fn under(self, caption: impl ToString) -> Vec<Block> {
        if self.grid.header.len() == 1 {
            return Vec::new();
        }
        vec![Block::Caption(caption.to_string()), Block::Table(self.grid)]
    }
}

/// What a kind of time is called in a title.
pub fn name_of(times: &Times, point: PointView<'_>) -> String {
    match times {
        Times::All | Times::Undisturbed if point.workload.subscribers > 0 => {
            "Latency of the publisher's requests"
        }
        Times::Undisturbed => "Latency",
        Times::All => "Latency of all requests",
        Times::Typical => "Latency in a typical short run of requests",
        Times::Connect => "Time to connect",
        Times::Handshake => "Time of a TLS handshake",
        Times::Delivery => "Time until a subscriber has an event",
        Times::FirstByte => "Time to the first byte",
        Times::Late => "Latency, less the wait that was asked for",
        Times::Request(name) => return format!("Latency of \"{name}\" requests"),
    }
    .to_owned()
}

/// The time that a point is about.
pub fn main_times(point: PointView<'_>) -> Times {
    if point.workload.subscribers > 0 {
        Times::Delivery
    } else {
        Times::Undisturbed
    }
}

/// The point of a load curve at which its percentiles are shown. It depends on no figure.
pub fn middle_load<'a>(curve: &[PointView<'a>]) -> Option<PointView<'a>> {
    let mut points = curve.to_vec();
    points.retain(|point| point.record.offered_rate.is_some());
    points.sort_by_key(|point| point.record.offered_rate);
    points.get(points.len() / 2).copied()
}

/// Which turns these times are from, if the run tried to leave any out.
pub fn basis(times: &Times, point: PointView<'_>) -> Option<String> {
    let has_tried = (point.cells()).any(|entry| entry.summary.undisturbed_share.is_some());
    (*times == Times::Undisturbed && has_tried).then(|| match point.analysis.undisturbed_share {
        Some(share) => format!(
            "in the {} of turns that the machine did not disturb",
            format::share(share)
        ),
        None => "in all turns, as the machine disturbed too many to leave them out".to_owned(),
    })
}

/// The table of the percentiles that a point is about.
pub fn latency(point: PointView<'_>) -> Vec<Block> {
    percentiles(point, &main_times(point))
}

/// Each entry's percentiles above the machine's floor. Those that cannot be told from it are dim.
fn percentiles(point: PointView<'_>, times: &Times) -> Vec<Block> {
    let floor = (point.analysis.floor_us.as_ref()).filter(|_| *times == Times::Undisturbed);
    let entries = point.measured();
    let labels = (entries.iter().map(|entry| entry.label())).chain(floor.map(|_| FLOOR));
    let mut grid = Grid::new([""], labels.map(|label| vec![label.to_owned()]));
    for at in Percentile::ALL.into_iter().take(4) {
        let text = |times: Option<&Percentiles>| {
            format::optional(times.and_then(|times| times.at(at)), Unit::Micros)
        };
        let fields = entries.iter().map(|entry| {
            let own = text(entry.summary.distribution(times));
            if entry.is_overloaded() {
                ("overloaded".to_owned(), None)
            } else if floor.is_some() && entry.summary.readings.at_floor.contains(&at) {
                (format!("≈ {own}"), Some(Verdict::Tie))
            } else {
                (own, None)
            }
        });
        grid.push_column(
            at,
            fields.chain(floor.map(|floor| (text(Some(floor)), None))),
        );
    }
    let rate = (point.record.offered_rate)
        .filter(|_| point.workload.key.contains_key("of-peak") && !point.workload.part.is_empty())
        .map(|rate| format!(" ({})", naming::requests_per_second(rate)));
    let caption = format!(
        "{} {}{}{}",
        name_of(times, point),
        naming::points(&[point]),
        rate.unwrap_or_default(),
        basis(times, point).map_or_else(String::new, |basis| format!(", {basis}")),
    );
    let blocks = [Block::Caption(caption), Block::Table(grid)];
    blocks.into_iter().filter(|_| !entries.is_empty()).collect()
}

/// A table of each entry's absolute figures on these metrics.
pub fn figures(point: PointView<'_>, metrics: &[&Metric]) -> Vec<Block> {
    let mut table = Builder::new(point);
    for metric in metrics {
        table = table.column(metric.label(), |entry| {
            value(entry.summary.figure(metric)?.value, metric.unit())
        });
    }
    table.under(format!("Further figures {}", naming::points(&[point])))
}

/// Every table of one point.
pub fn of_point(point: PointView<'_>) -> Vec<Block> {
    let (workload, table) = (point.workload, || Builder::new(point));
    let mut blocks = table()
        .columns(&LOAD)
        .under("Throughput, and what limited it");
    let mut shown = table();
    for metric in format::distinct([&workload.metric].into_iter().chain(&workload.show)) {
        shown = shown.column(metric.label(), |entry| {
            Some(format::bounded(
                entry.summary.figure(metric)?,
                metric.unit(),
            ))
        });
    }
    blocks.extend(shown.under("The judged and the requested metrics, with their 95% intervals"));
    blocks.extend(comparisons(point));
    let distributions = point
        .cells()
        .flat_map(|entry| &entry.summary.readings.distributions);
    for times in format::distinct(distributions.map(|(times, _)| times)) {
        if *times != Times::Undisturbed {
            blocks.extend(table().percentiles(times).under(name_of(times, point)));
        } else if point.analysis.undisturbed_share.is_some() {
            blocks.extend(percentiles(point, times));
        }
    }
    blocks.extend(table().columns(&PER_REQUEST).under("Per request"));
    blocks.extend(table().columns(&PROCESS).under("The server's process"));
    blocks.extend(syscalls(point));
    blocks.extend(profile::tables(point));
    blocks
}

/// Every pair, on each metric that can be judged. The results file has p90 and `typical` as well.
fn comparisons(point: PointView<'_>) -> Vec<Block> {
    let all = &point.analysis.comparisons;
    let pairs = format::distinct(all.iter().map(|pair| (&pair.a, &pair.b, pair.controlled)));
    let label = |(a, b, controlled): &(&String, &String, bool)| {
        vec![format!("{a} vs {b}{}", if *controlled { " *" } else { "" })]
    };
    let mut grid = Grid::new([""], pairs.iter().map(label));
    let mut metrics = format::distinct(all.iter().map(|pair| &pair.metric));
    metrics.retain(|&metric| {
        let is_minor = metric.percentile() == Some(Percentile::P90)
            || matches!(metric, Metric::Latency(Times::Typical, _));
        !is_minor || *metric == point.workload.metric || point.workload.show.contains(metric)
    });
    for metric in metrics {
        let fields = pairs
            .iter()
            .map(|(a, b, _)| match point.comparison(a, b, metric) {
                Some(pair) => (pair.text(), Some(pair.verdict)),
                None => (MISSING.to_owned(), None),
            });
        grid.push_column(metric.label(), fields);
    }
    let caption = "Every pair (* marks one that differs in a single thing)";
    let blocks = [Block::Caption(caption.to_owned()), Block::Table(grid)];
    blocks.into_iter().filter(|_| !pairs.is_empty()).collect()
}

fn syscalls(point: PointView<'_>) -> Vec<Block> {
    const NAMED: usize = 8;
    fn calls(entry: CellView<'_>) -> Option<&BTreeMap<String, f64>> {
        entry
            .summary
            .usage
            .syscalls
            .and(entry.cell.syscalls.as_ref())
    }
    let mut commonest: Vec<_> = point.cells().filter_map(calls).flatten().collect();
    commonest.retain(|(_, count)| **count >= 0.005);
    commonest.sort_by(|a, b| b.1.total_cmp(a.1));
    let mut names = format::distinct(commonest.into_iter().map(|(name, _)| name));
    names.truncate(NAMED);
    let mut table = Builder::new(point);
    for &name in &names {
        table = table.column(name, |entry| {
            value(
                calls(entry)?.get(name).copied().unwrap_or(0.0),
                Unit::Number,
            )
        });
    }
    let table = table.column("others", |entry| {
        let unnamed = calls(entry)?
            .iter()
            .filter(|(name, _)| !names.contains(name));
        value(
            unnamed.fold(0.0, |sum, (_, count)| sum + count),
            Unit::Number,
        )
    });
    table.under("System calls per request")
}
